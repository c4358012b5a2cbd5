package servers_test

import (
	"testing"

	"github.com/amends/amends/internal/testenv"
)

func TestAPrimaryAndItsStandbySwapRoles(t *testing.T) {
	t.Parallel()
	testenv.Topology(t)
	ctx := t.Context()
	first := testenv.Postgres(t)
	second := testenv.Standby(t, first)
	must(t, first.SetSynchronous(ctx, true))

	must(t, second.Stop())
	db := open(t, first.URL("postgres"))
	committed := make(chan error, 1)
	go func() {
		_, err := db.Exec(`CREATE TABLE kept AS SELECT 7 AS n`)
		committed <- err
	}()
	testenv.Eventually(t, "the commit waits for the standby", func() (waits bool) {
		must(t, db.QueryRow(`SELECT EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep')`).Scan(&waits))
		return waits
	})
	must(t, second.Start())
	must(t, <-committed)

	must(t, first.Crash())
	must(t, second.Promote(ctx))
	_, err := open(t, second.URL("postgres")).Exec(`INSERT INTO kept VALUES (8)`)
	must(t, err)

	must(t, first.Follow(ctx, second))
	must(t, second.SetSynchronous(ctx, true))
	var sum int
	var standby bool
	must(t, open(t, first.URL("postgres")).QueryRow(`SELECT sum(n), pg_is_in_recovery() FROM kept`).Scan(&sum, &standby))
	if sum != 15 || !standby {
		t.Errorf("the old primary has the sum %d, and is a standby: %t; want 15 and true", sum, standby)
	}
}
