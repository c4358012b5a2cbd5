package scenario

import (
	"database/sql"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/test/harness"
)

func TestAnOutboxIsIdleUnlessARowNeedsIt(t *testing.T) {
	t.Parallel()
	const later = `due_time = now() + interval '1 hour'`
	needs := map[string]bool{
		later:                              false,
		`state = 'dead'`:                   false,
		`parked_behind = message_id`:       false,
		later + `, deadline = 'infinity'`:  false,
		`state = 'pending'`:                true,
		`send_time = now()`:                true,
		`state = 'applied'`:                true,
		`state = 'rejected'`:               true,
		later + `, deadline = now()`:       true,
		`state = 'dead', deadline = now()`: true,

		`state = 'dead', deadline = now(), revoked = true`: false,
	}
	for _, driver := range []string{"postgres", "pgx"} {
		db, url := harness.Database(t)
		pool, err := sql.Open(driver, url)
		harness.Must(t, err)
		defer pool.Close()
		engine := pg.New(pool, pg.Options{})
		// The row in question comes after a flow that has nothing due.
		harness.Exec(t, db, `INSERT INTO amends.outbox (consumer, type, payload, due_time) VALUES ('a', 'A', '1', 'infinity')`)
		harness.Exec(t, db, `INSERT INTO amends.outbox (consumer, type, payload) VALUES ('b', 'B', '1')`)

		for change, want := range needs {
			harness.Exec(t, db, `UPDATE amends.outbox
				SET (state, due_time, send_time, parked_behind, deadline, revoked) = ('pending', now(), NULL, NULL, NULL, false)
				WHERE type = 'B'`)
			harness.Exec(t, db, `UPDATE amends.outbox SET `+change+` WHERE type = 'B'`)

			if got, err := outboxsql.HasWork(t.Context(), engine); got != want || err != nil {
				t.Errorf("with %s and %s, HasWork gives %v, %v", driver, change, got, err)
			}
		}
	}
}

func TestAnIdleOutboxDoesNotReadTheRowsThatWait(t *testing.T) {
	t.Parallel()
	db, _ := harness.Database(t)
	harness.Exec(t, db, `VACUUM ANALYZE amends.outbox`)
	tx := harness.Begin(t, db)
	ask := func(query string) (n int) {
		harness.Must(t, tx.QueryRowContext(t.Context(), query).Scan(&n))
		return n
	}
	const (
		work = `SELECT amends.has_work()::integer`
		read = `SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = 'outbox_default'`
	)
	ask(work) // The plan is made for an empty table.
	harness.Exec(t, db, `
		INSERT INTO amends.outbox (consumer, type, payload, state, due_time, deadline)
		SELECT 'shop', 'Sale', '1', state, 'infinity', 'infinity' FROM unnest('{pending,dead}'::text[]) state, generate_series(1, 2000)`)

	before := ask(read)
	if found, rows := ask(work), ask(read)-before; found != 0 || rows == 0 || rows > 5 {
		t.Errorf("has_work gives %d, and reads %d rows", found, rows)
	}
}
