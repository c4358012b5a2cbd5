package testenv

import (
	"testing"

	"github.com/amends/amends/internal/servers"
)

// Standby returns a streaming standby of primary, which the test may break.
// Commits wait for it only after [servers.Postgres.SetSynchronous].
func Standby(t testing.TB, primary *servers.Postgres) *servers.Postgres {
	t.Helper()
	Topology(t)
	standby, err := primary.StartStandby(t.Context())
	check(t, err)
	t.Cleanup(func() { check(t, standby.Close()) })
	return standby
}
