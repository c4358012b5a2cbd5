package main

import (
	"sync/atomic"
	"testing"
)

func TestAnErrorShowsANameAsItWasTyped(t *testing.T) {
	t.Parallel()
	d := newOperator(t)
	d.trips(new(atomic.Bool), "a")
	for _, command := range []string{
		"trace", "messages show", "messages list --consumer", "messages list --state",
		"sagas list --name", "sagas show trip", "sagas retry trip", "sagas cancel trip", "sagas graph",
		"consumers pause", "schedules pause", "handlers remove",
	} {
		d.fails(command+` 12"plate`, `"12"plate"`)
	}
	d.fails(`messages list --header 12"plate=1`, `"12"plate"`)
}
