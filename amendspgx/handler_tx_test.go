package amendspgx_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/jmoiron/sqlx"

	"github.com/amends/amends"
	"github.com/amends/amends/amendspgx"
	"github.com/amends/amends/amendstest"
	"github.com/amends/amends/inbox"
	"github.com/amends/amends/internal/attempt"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/saga"
	"github.com/amends/amends/saga/sagatest"
	"github.com/amends/amends/test/harness"
)

// notesDatabase is set up as a user's test would do it.
func notesDatabase(t *testing.T) *sql.DB {
	_, server := testenv.Database(t)
	_, db := openPool(t, amendstest.DatabaseURL(t, server), pgx.QueryExecModeCacheStatement)
	harness.Exec(t, db, createNotes)
	return db
}

// deliver runs handle after it has written the note "first".
func deliver(t *testing.T, db *sql.DB, handle func(context.Context, pgx.Tx) error, options ...inbox.Option) amendstest.Reply {
	return amendstest.NewConsumer(t, db, "hotel", func(in *inbox.Inbox) error {
		return inbox.Handle(in, book, func(ctx context.Context, tx message.Tx, _ inbox.Message[string]) (string, error) {
			if err := note(ctx, tx, "first"); err != nil {
				return "", err
			}
			return "", handle(ctx, amendspgx.Tx(tx))
		}, options...)
	}).Deliver(book.New("a"))
}

func TestWhatAHandlerDoesWithItsTransaction(t *testing.T) {
	t.Parallel()
	const failsLate = `SELECT 1 / (3 - n) FROM generate_series(1, 3) n`
	db := notesDatabase(t)
	for name, c := range map[string]struct {
		handle       func(context.Context, pgx.Tx) error
		notes, fault string
	}{
		"commits": {fault: "cannot end its transaction", handle: func(ctx context.Context, tx pgx.Tx) error { return tx.Commit(ctx) }},
		"defers a rollback": {notes: "first", handle: func(ctx context.Context, tx pgx.Tx) error {
			defer func() { _ = tx.Rollback(ctx) }()
			return nil
		}},
		"nests": {notes: "first, kept", handle: func(ctx context.Context, tx pgx.Tx) error {
			_ = pgx.BeginFunc(ctx, tx, func(tx pgx.Tx) error {
				_, err := tx.Exec(ctx, `INSERT INTO notes (note) VALUES ('undone'); SELECT 1/0`)
				return err
			})
			return pgx.BeginFunc(ctx, tx, func(tx pgx.Tx) error {
				_, err := tx.Exec(ctx, `INSERT INTO notes (note) VALUES ('kept')`)
				return err
			})
		}},
		"copies, batches and collects": {notes: "2 first copied, copied, first", handle: func(ctx context.Context, tx pgx.Tx) error {
			_, copyErr := tx.CopyFrom(ctx, pgx.Identifier{"notes"}, []string{"note"}, pgx.CopyFromRows([][]any{{"copied"}}))
			var batch pgx.Batch
			batch.Queue(`SELECT count(*) FROM notes`)
			batch.Queue(`SELECT note FROM notes ORDER BY id`)
			results := tx.SendBatch(ctx, &batch)
			var count int
			countErr := results.QueryRow().Scan(&count)
			rows, _ := results.Query()
			notes, notesErr := pgx.CollectRows(rows, pgx.RowToStructByName[struct{ Note string }])
			if err := errors.Join(copyErr, countErr, notesErr, results.Close()); err != nil {
				return err
			}
			_, err := tx.Exec(ctx, `INSERT INTO notes (note) VALUES ($1)`, fmt.Sprint(count, " ", notes[0].Note, " ", notes[1].Note))
			return err
		}},
		"finds no row": {fault: pgx.ErrNoRows.Error(), handle: func(ctx context.Context, tx pgx.Tx) error {
			return tx.QueryRow(ctx, `SELECT 1 WHERE false`).Scan(new(int))
		}},
		"leaves rows open": {notes: "first", handle: func(ctx context.Context, tx pgx.Tx) error {
			_, err := tx.Query(ctx, `SELECT generate_series(1, 10000)`)
			return err
		}},
		"writes with rows open": {fault: "close its rows first", handle: func(ctx context.Context, tx pgx.Tx) error {
			_, _ = tx.Query(ctx, `SELECT 1`)
			_, err := tx.Exec(ctx, `SELECT 1`)
			return err
		}},
		"hides an error": {fault: "division by zero", handle: func(ctx context.Context, tx pgx.Tx) error {
			_, _ = tx.Exec(ctx, failsLate)
			return nil
		}},
		"never reads an error": {fault: "division by zero", handle: func(ctx context.Context, tx pgx.Tx) error {
			_ = tx.QueryRow(ctx, failsLate)
			return nil
		}},
		"never reads a batch": {fault: "division by zero", handle: func(ctx context.Context, tx pgx.Tx) error {
			var batch pgx.Batch
			batch.Queue(failsLate)
			tx.SendBatch(ctx, &batch)
			return nil
		}},
		"cancels a statement": {fault: "deadline exceeded", handle: func(ctx context.Context, tx pgx.Tx) error {
			ctx, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
			defer cancel()
			_, err := tx.Exec(ctx, `SELECT pg_sleep(600)`)
			return err
		}},
	} {
		t.Run(name, func(t *testing.T) {
			harness.Exec(t, db, `DELETE FROM notes`)
			reply := deliver(t, db, c.handle)
			if applied := reply.Verdict == message.Applied; applied != (c.fault == "") || !strings.Contains(reply.Error, c.fault) {
				t.Errorf("got %+v, want the fault %q", reply, c.fault)
			}
			harness.Expect(t, db, c.notes, allNotes)
		})
	}
}

func TestAnAbandonedHandlerLosesItsTransaction(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for name, statement := range map[string]func(pgx.Tx) error{
		"in a statement": func(tx pgx.Tx) error {
			_, err := tx.Exec(context.Background(), `SELECT pg_sleep(600)`)
			return err
		},
		"reading rows": func(tx pgx.Tx) error {
			rows, _ := tx.Query(context.Background(), `SELECT generate_series(1, 1e12)`)
			for rows.Next() {
				time.Sleep(time.Millisecond)
			}
			return rows.Err()
		},
		"writing on": func(tx pgx.Tx) (err error) {
			for ; err == nil; time.Sleep(time.Millisecond) {
				_, err = tx.Exec(context.Background(), `INSERT INTO notes (note) VALUES ('late')`)
			}
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := notesDatabase(t)
			ended := make(chan error, 1)

			reply := deliver(t, db, func(_ context.Context, tx pgx.Tx) error {
				ended <- statement(tx)
				return nil
			}, inbox.Timeout(2*time.Second))

			if err := <-ended; err == nil || reply.Verdict != "" || reply.Error == "" {
				t.Errorf("the handler got %v, and the reply is %+v", err, reply)
			}
			// The lock waits until the handler's transaction is gone.
			harness.Exec(t, db, `DO $$ BEGIN LOCK notes; END $$`)
			harness.Expect(t, db, "", allNotes)
		})
	}
}

func TestATransactionKeptPastItsHandlerIsClosed(t *testing.T) {
	t.Parallel()
	kept := make(chan pgx.Tx, 1)
	deliver(t, notesDatabase(t), func(_ context.Context, tx pgx.Tx) error {
		kept <- tx
		return nil
	})
	if _, err := (<-kept).Exec(t.Context(), `SELECT 1`); !errors.Is(err, pgx.ErrTxClosed) {
		t.Errorf("got %v, want ErrTxClosed", err)
	}
}

func TestALostConnectionIsNotTheHandlersFault(t *testing.T) {
	t.Parallel()
	db := notesDatabase(t)
	engine := pg.New(db, pg.Options{})
	runner := attempt.Runner{DB: engine, Log: testenv.Logger(t), Timeout: time.Minute, Several: true}
	for _, hide := range []bool{false, true} {
		err := engine.InTx(t.Context(), func(tx *pg.Tx) error {
			return runner.Run(t.Context(), tx, func(ctx context.Context, tx message.Tx) error {
				_, err := amendspgx.Tx(tx).Exec(ctx, `SELECT pg_terminate_backend(pg_backend_pid())`)
				if hide {
					return nil
				}
				return err
			})
		})
		if !errors.Is(err, attempt.ErrInterrupted) {
			t.Errorf("hidden %t: got %v, want an interruption", hide, err)
		}
	}
}

func TestACommitOutlivesItsContextAndAFailedOneIsNotInDoubt(t *testing.T) {
	t.Parallel()
	db := notesDatabase(t)
	harness.Exec(t, db, `
		CREATE FUNCTION wait() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END';
		CREATE CONSTRAINT TRIGGER wait AFTER INSERT ON notes INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION wait()`)
	pool := pg.NewPool(db)
	err := pool.InTx(t.Context(), "", func(tx *sqlx.Tx) error {
		_, _ = tx.Exec(`SELECT 1/0`)
		return nil
	})
	if err == nil || amends.IsOutage(err) {
		t.Errorf("a commit after a failed statement returned %v", err)
	}

	blocker := harness.Begin(t, db)
	_, err = blocker.Exec(`SELECT pg_advisory_xact_lock(1)`)
	harness.Must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	committed := make(chan error)
	go func() { committed <- pool.InTx(ctx, "", func(tx *sqlx.Tx) error { return note(ctx, tx, "slow") }) }()
	harness.Await(t, db, 1, `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'`)
	cancel()
	if err := <-committed; !errors.Is(err, amends.ErrInDoubt) {
		t.Errorf("got %v, want ErrInDoubt", err)
	}
	harness.Must(t, blocker.Rollback())
	harness.Await(t, db, "slow", allNotes)
}

func TestAnotherDriverIsNamedAsTheCause(t *testing.T) {
	t.Parallel()
	libpq, url := harness.Database(t)
	pool, _ := openPool(t, url, pgx.QueryExecModeCacheStatement)
	plain := stdlib.OpenDBFromPool(pool)
	defer plain.Close()
	for _, db := range []*sql.DB{libpq, plain} {
		if reply := deliver(t, db, nil); !strings.Contains(reply.Error, "amendspgx.OpenDB") {
			t.Errorf("got %+v", reply)
		}
	}
}

func TestSagatestGivesStepsAPgxTransaction(t *testing.T) {
	t.Parallel()
	db := notesDatabase(t)
	var completed int
	_, err := sagatest.Explore(t.Context(), sagatest.Config{DB: db, Faults: 1}, func(*sagatest.World) sagatest.Scenario[string] {
		return sagatest.Scenario[string]{
			Key: "trip-1",
			Saga: saga.Steps[string]{Name: "trip", Steps: []saga.Step[string]{
				{Name: "note", Do: saga.Local(func(ctx context.Context, tx message.Tx, _ *string) error { return note(ctx, tx, "step") })},
			}},
			Invariant: func(ctx context.Context, tx message.Tx, end sagatest.End[string]) error {
				var notes, want string
				if end.Status == saga.Completed {
					want = "step"
					completed++
				}
				if err := amendspgx.Tx(tx).QueryRow(ctx, allNotes).Scan(&notes); err != nil || notes != want {
					return fmt.Errorf("the notes are %q: %w", notes, err)
				}
				return nil
			},
		}
	})
	if err != nil || completed == 0 {
		t.Errorf("%d runs completed: %v", completed, err)
	}
}
