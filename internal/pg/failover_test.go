package pg

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/amends/amends/internal/servers"
	"github.com/amends/amends/internal/testenv"
)

const (
	waitingCommits = `SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'`
	cancelCommits  = `SELECT count(pg_cancel_backend(pid)) FROM pg_stat_activity WHERE wait_event = 'SyncRep'`
)

func openPlain(t *testing.T, url string) *sql.DB {
	t.Helper()
	db, err := sql.Open("postgres", url)
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	return db
}

// onEachPool runs a test on a pool from Open, and on one that a user opened.
func onEachPool(t *testing.T, test func(t *testing.T, open func(url string) *sql.DB)) {
	testenv.Topology(t)
	t.Parallel()
	t.Run("own", func(t *testing.T) { test(t, func(url string) *sql.DB { return open(t, url) }) })
	t.Run("user's", func(t *testing.T) { test(t, func(url string) *sql.DB { return openPlain(t, url) }) })
}

func count(t *testing.T, db *sql.DB, query string) (n int) {
	t.Helper()
	must(t, db.QueryRowContext(t.Context(), query).Scan(&n))
	return n
}

// replicated returns a primary with the table rows, and its synchronous standby.
func replicated(t *testing.T) (primary, standby *servers.Postgres, admin *sql.DB) {
	primary = testenv.Postgres(t)
	standby = testenv.Standby(t, primary)
	must(t, primary.SetSynchronous(t.Context(), true))
	admin = openPlain(t, primary.URL("postgres"))
	_, err := admin.Exec(`CREATE TABLE rows (n integer)`)
	must(t, err)
	return primary, standby, admin
}

func run(ctx context.Context, p *Pool, statement string) error {
	return p.InTx(ctx, "", func(tx *sqlx.Tx) error {
		_, err := tx.ExecContext(ctx, statement)
		return err
	})
}

// runUntilItWaits starts a transaction, and returns once its commit waits for the standby.
func runUntilItWaits(ctx context.Context, t *testing.T, p *Pool, admin *sql.DB, statement string) <-chan error {
	t.Helper()
	result := make(chan error, 1)
	go func() { result <- run(ctx, p, statement) }()
	testenv.Eventually(t, "the commit waits for the standby", func() bool {
		if len(result) > 0 {
			t.Fatalf("the transaction ended without the standby: %v", <-result)
		}
		return count(t, admin, waitingCommits) == 1
	})
	return result
}

func TestACommitOutlivesItsContextAndIsReportedInDoubt(t *testing.T) {
	onEachPool(t, func(t *testing.T, open func(string) *sql.DB) {
		primary, standby, admin := replicated(t)
		p := NewPool(open(primary.URL("postgres")))
		must(t, standby.Stop())
		ctx, cancel := context.WithCancel(t.Context())
		result := runUntilItWaits(ctx, t, p, admin, `INSERT INTO rows VALUES (1)`)
		cancel()
		if err := <-result; !errors.Is(err, ErrInDoubt) {
			t.Errorf("got %v, want it in doubt", err)
		}
		if count(t, admin, waitingCommits) != 1 || count(t, admin, `SELECT count(*) FROM rows`) != 0 {
			t.Error("the commit no longer waits for the standby")
		}

		testenv.Eventually(t, "the stall is noticed", func() bool { return errors.Is(p.CheckWritable(t.Context()), ErrStandbyAway) })
		if err := run(t.Context(), p, `INSERT INTO rows VALUES (2)`); !errors.Is(err, ErrUnreachable) {
			t.Errorf("the next transaction got %v, want it refused", err)
		}
		must(t, standby.Start())
		testenv.Eventually(t, "transactions commit again", func() bool { return run(t.Context(), p, `INSERT INTO rows VALUES (4)`) == nil })
		if sum := count(t, admin, `SELECT sum(n) FROM rows`); sum != 5 {
			t.Errorf("the rows add up to %d, want 5", sum)
		}
	})
}

func TestACancelledWaitIsInDoubtAndReadingItsRowWaitsForTheStandby(t *testing.T) {
	onEachPool(t, func(t *testing.T, open func(string) *sql.DB) {
		primary, standby, admin := replicated(t)
		p := NewPool(open(primary.URL("postgres")))
		must(t, standby.Stop())
		write := runUntilItWaits(t.Context(), t, p, admin, `INSERT INTO rows VALUES (1)`)
		count(t, admin, cancelCommits)
		if err := <-write; !errors.Is(err, ErrInDoubt) {
			t.Errorf("got %v, want it in doubt", err)
		}

		read := runUntilItWaits(t.Context(), t, p, admin, `SELECT FROM rows`)
		must(t, standby.Start())
		must(t, <-read)
		must(t, primary.Crash())
		must(t, standby.Promote(t.Context()))
		if count(t, openPlain(t, standby.URL("postgres")), `SELECT count(*) FROM rows`) != 1 {
			t.Error("the promoted standby lacks the row that was read")
		}
	})
}

func TestReadingWritesNothingWithoutASynchronousStandby(t *testing.T) {
	t.Parallel()
	db, _ := testenv.Database(t)
	tx, err := NewPool(db).Start(t.Context(), "")
	must(t, err)
	defer tx.Rollback()
	must(t, tx.ConfirmReads(t.Context()))
	var wrote bool
	must(t, tx.SQL.Get(&wrote, `SELECT pg_current_xact_id_if_assigned() IS NOT NULL`))
	if wrote {
		t.Error("the transaction has an id")
	}
}

func TestARefusedCommitIsNotInDoubt(t *testing.T) {
	t.Parallel()
	db, _ := testenv.Database(t)
	err := run(t.Context(), NewPool(db), `CREATE TABLE once (n integer UNIQUE DEFERRABLE INITIALLY DEFERRED); INSERT INTO once VALUES (1), (1)`)
	if SQLState(err) != "23505" || errors.Is(err, ErrInDoubt) {
		t.Errorf("got %v, want a plain unique violation", err)
	}
}

func TestAnEndedContextRollsBackAndFreesTheConnection(t *testing.T) {
	t.Parallel()
	db, _ := testenv.Database(t)
	ctx, cancel := context.WithCancel(t.Context())
	err := NewPool(db).InTx(ctx, "", func(tx *sqlx.Tx) error {
		defer cancel()
		_, err := tx.Exec(`CREATE TABLE rows ()`)
		return err
	})
	if !errors.Is(err, context.Canceled) || errors.Is(err, ErrInDoubt) {
		t.Errorf("got %v, want a plain cancellation", err)
	}
	testenv.Eventually(t, "the connection is released", func() bool { return db.Stats().InUse == 0 })
	if count(t, db, `SELECT count(to_regclass('rows'))`) != 0 {
		t.Error("the transaction committed")
	}
}

func TestAFencedPrimaryGetsNoWriteAndThePoolMovesOn(t *testing.T) {
	onEachPool(t, func(t *testing.T, open func(string) *sql.DB) {
		primary, standby, admin := replicated(t)
		_, first, _ := net.SplitHostPort(primary.Addr())
		_, second, _ := net.SplitHostPort(standby.Addr())
		p := NewPool(open(fmt.Sprintf(
			"postgres://postgres@/postgres?host=127.0.0.1,127.0.0.1&port=%s,%s&sslmode=disable&target_session_attrs=read-write", first, second)))
		must(t, run(t.Context(), p, `INSERT INTO rows VALUES (0)`))

		must(t, primary.SetSynchronous(t.Context(), false))
		must(t, primary.Set(t.Context(), "default_transaction_read_only", "on"))
		must(t, standby.Promote(t.Context()))
		for range 20 {
			must(t, run(t.Context(), p, `INSERT INTO rows VALUES (1)`))
		}
		const sum = `SELECT sum(n) FROM rows`
		if fenced, promoted := count(t, admin, sum), count(t, openPlain(t, standby.URL("postgres")), sum); fenced != 0 || promoted != 20 {
			t.Errorf("the old primary got %d writes and the new one %d, want 0 and 20", fenced, promoted)
		}
	})
}

func TestGivingUpOnALockLeavesNoSessionWaiting(t *testing.T) {
	t.Parallel()
	for _, pooled := range []bool{false, true} {
		t.Run(fmt.Sprint("pooled=", pooled), func(t *testing.T) {
			admin, url := testenv.Database(t)
			if pooled {
				url = testenv.PgBouncer(t, url)
			}
			db, err := Open(url, "test", 5*time.Second)
			must(t, err)
			defer db.Close()
			_, err = admin.Exec(`CREATE TABLE rows (n integer)`)
			must(t, err)
			lock, err := admin.Begin()
			must(t, err)
			defer lock.Rollback()
			_, err = lock.Exec(`LOCK rows IN SHARE MODE`)
			must(t, err)

			if err := run(t.Context(), NewPool(db), `INSERT INTO rows VALUES (1)`); err == nil {
				t.Error("the insert passed the lock")
			}
			testenv.Eventually(t, "no session waits", func() bool {
				return count(t, admin, `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'`) == 0
			})
		})
	}
}
