package main

import "testing"

func TestRunWithoutARedisURLNamesBothRemedies(t *testing.T) {
	t.Parallel()
	d := operator{t: t}
	d.fails("run", "AMENDS_REDIS_URL: not set")
	d.fails("run", "--no-redis")
}
