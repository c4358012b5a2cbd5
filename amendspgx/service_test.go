package amendspgx_test

import (
	"context"
	"database/sql"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/amends/amends"
	"github.com/amends/amends/amendspgx"
	"github.com/amends/amends/inbox"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/redispub"
	"github.com/amends/amends/saga"
	"github.com/amends/amends/test/harness"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var (
	book   = message.Define[string, string]("Book")
	booked = message.Define[string, message.None]("Booked")
	paid   = message.Define[string, message.None]("Paid")
)

const (
	createNotes = `CREATE TABLE notes (id serial, note text, tenant text DEFAULT current_setting('app.tenant', true))`
	allNotes    = `SELECT coalesce(string_agg(note, ', ' ORDER BY note), '') FROM notes`
)

// openPool returns a pool of pgxpool's smallest default size.
func openPool(t *testing.T, url string, mode pgx.QueryExecMode) (*pgxpool.Pool, *sql.DB) {
	config, err := pgxpool.ParseConfig(url)
	harness.Must(t, err)
	config.MaxConns, config.ConnConfig.DefaultQueryExecMode = 4, mode
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	harness.Must(t, err)
	t.Cleanup(pool.Close)
	db := amendspgx.OpenDB(pool)
	t.Cleanup(func() { _ = db.Close() })
	return pool, db
}

func note(ctx context.Context, tx message.Tx, text string) error {
	_, err := amendspgx.Tx(tx).Exec(ctx, `INSERT INTO notes (note) VALUES ($1)`, text)
	return err
}

// setTenant passes a header on to SQL, as for row-level security.
func setTenant(ctx context.Context, tx message.Tx, _ message.Work, next func(context.Context) error) error {
	if tx == nil { // A call has none.
		return next(ctx)
	}
	if _, err := amendspgx.Tx(tx).Exec(ctx, `SELECT set_config('app.tenant', $1, true)`, message.Header(ctx, "tenant")); err != nil {
		return err
	}
	return next(ctx)
}

// inEachQueryMode runs a test on a client that sends to itself, and is not running yet.
func inEachQueryMode(t *testing.T, test func(*testing.T, *amends.Client, *pgxpool.Pool, *sql.DB)) {
	for name, mode := range map[string]pgx.QueryExecMode{
		"by default":       pgx.QueryExecModeCacheStatement,
		"behind PgBouncer": pgx.QueryExecModeExec,
		"simple protocol":  pgx.QueryExecModeSimpleProtocol,
		"with no Redis":    pgx.QueryExecModeCacheStatement,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, url := testenv.Database(t)
			if mode == pgx.QueryExecModeExec {
				testenv.Topology(t)
				url = testenv.PgBouncer(t, url)
			}
			pool, db := openPool(t, url, mode)
			// Neither this nor Prepared may do harm.
			db.SetMaxIdleConns(50)
			harness.Must(t, amends.Migrate(t.Context(), db))
			harness.Exec(t, db, createNotes)
			var transport message.Transport
			if name != "with no Redis" {
				redis, err := redispub.Open(testenv.Redis(t).URL())
				harness.Must(t, err)
				t.Cleanup(func() { _ = redis.Close() })
				transport = redis
			}
			client, err := amends.New(db, amends.Config{
				Name: "hotel", Transport: transport, Logger: testenv.Logger(t), Prepared: true, ManualSagaEvents: true, Purge: "1s",
				Middleware: setTenant,
				Consumers:  []outbox.Consumer{{Name: "hotel", Events: []string{booked.Name()}, ResendAfter: 200 * time.Millisecond}},
			})
			harness.Must(t, err)
			test(t, client, pool, db)
		})
	}
}

func TestAServiceRunsOnOnePool(t *testing.T) {
	inEachQueryMode(t, func(t *testing.T, client *amends.Client, pool *pgxpool.Pool, db *sql.DB) {
		handleMessages(t, client)
		trip, invoice := registerSagas(t, client)

		inTx := func(work func(outbox.Tx) error) error {
			return pgx.BeginFunc(t.Context(), pool, func(tx pgx.Tx) error { return work(amendspgx.Wrap(tx)) })
		}
		harness.Must(t, inTx(func(tx outbox.Tx) error {
			sendMessages(t, client, tx)
			_, tripErr := trip.Start(t.Context(), tx, "trip-1", "suite")
			_, paidErr := invoice.Start(t.Context(), tx, "invoice-1", "")
			_, cancelledErr := invoice.Start(t.Context(), tx, "invoice-2", "")
			return errors.Join(tripErr, paidErr, cancelledErr,
				client.Sagas.Deliver(t.Context(), tx, paid.New("invoice-1")),
				client.Sagas.Cancel(t.Context(), tx, "invoice", "invoice-2", "a mistake"))
		}))
		changedMyMind := errors.New("changed my mind")
		if err := inTx(func(tx outbox.Tx) error {
			_, err := client.Send(t.Context(), tx, "hotel", book.New("rolled back"))
			harness.Must(t, err)
			return changedMyMind
		}); !errors.Is(err, changedMyMind) {
			t.Fatal(err)
		}
		stop := harness.Start(t, client)

		harness.Await(t, db, 0, `SELECT count(*) FROM amends.outbox`)
		harness.Await(t, db, "applied a, applied b, book a, book b, book heard, book suite, event x, "+
			"invoice cancelled, invoice paid, listener applied, rejected a, rejected full, revoked late, step suite", allNotes)
		harness.Expect(t, db, "book a", `SELECT note FROM notes WHERE note IN ('book a', 'book b') ORDER BY id LIMIT 1`)
		harness.Expect(t, db, "applied a, book a", allNotes+` WHERE tenant = 'acme' AND note IN ('book a', 'applied a')`)
		if ended, _, err := trip.Wait(t.Context(), "trip-1"); err != nil || ended.Status != saga.Completed {
			t.Errorf("the trip ended as %+v: %v", ended, err)
		}
		harness.Must(t, client.Ready())
		stop()
		testenv.Eventually(t, "the pool has every connection back", func() bool { return pool.Stat().AcquiredConns() == 0 })
	})
}

func TestCallsWaitsAndSchedulesRunOnThePool(t *testing.T) {
	inEachQueryMode(t, func(t *testing.T, client *amends.Client, pool *pgxpool.Pool, db *sql.DB) {
		var postponed atomic.Bool
		harness.Must(t, inbox.HandleCall(client.Inbox, book, func(_ context.Context, m inbox.Message[string]) (string, error) {
			switch {
			case m.Payload == "broken":
				return "", errors.New("the hotel is closed")
			case postponed.CompareAndSwap(false, true):
				return "", inbox.RetryAfter(100 * time.Millisecond)
			}
			return "got " + m.Payload, nil
		}, inbox.RateLimit(20, time.Second), inbox.Retry(inbox.RetryPolicy{Attempts: 2, After: 100 * time.Millisecond})))
		harness.Must(t, inbox.Handle(client.Inbox, paid, func(ctx context.Context, tx message.Tx, m inbox.Message[string]) (message.None, error) {
			return nil, note(ctx, tx, m.Payload)
		}))
		harness.Must(t, client.Schedule(t.Context(), amends.Schedule{Name: "rent", Cron: "1s", Consumer: "hotel", Message: paid.New("tick")}))
		harness.Start(t, client)
		sendAndWait := func(room string) (string, error) {
			var id uuid.UUID
			harness.Must(t, pgx.BeginFunc(t.Context(), pool, func(tx pgx.Tx) (err error) {
				id, err = client.Send(t.Context(), amendspgx.Wrap(tx), "hotel", book.New(room))
				return err
			}))
			return outbox.Wait(t.Context(), client.Outbox, book, "hotel", id)
		}

		if result, err := sendAndWait("suite"); err != nil || result != "got suite" {
			t.Errorf("got %q, %v", result, err)
		}
		if _, err := sendAndWait("broken"); !errors.Is(err, outbox.ErrDead) {
			t.Errorf("got %v, want ErrDead", err)
		}
		harness.Await(t, db, true, `SELECT count(*) > 1 FROM notes WHERE note = 'tick'`)
	})
}

func handleMessages(t *testing.T, client *amends.Client) {
	harness.Must(t, errors.Join(
		inbox.Handle(client.Inbox, book, func(ctx context.Context, tx message.Tx, m inbox.Message[string]) (string, error) {
			first, err := m.Claim(ctx, tx, m.Payload)
			if err = errors.Join(err, note(ctx, tx, "book "+m.Payload)); err != nil {
				return "", err
			}
			if !first || m.Payload == "full" {
				return "", inbox.Reject("no room")
			}
			return m.Payload, nil
		}),
		inbox.HandleBatch(client.Inbox, booked, func(ctx context.Context, tx message.Tx, batch []inbox.Message[string]) ([]inbox.Outcome[message.None], error) {
			outcomes := make([]inbox.Outcome[message.None], len(batch))
			for _, m := range batch {
				if err := note(ctx, tx, "event "+m.Payload); err != nil {
					return nil, err
				}
			}
			return outcomes, nil
		}),
		outbox.OnApplied(client.Outbox, book, func(ctx context.Context, tx message.Tx, a outbox.Applied[string, string]) error {
			return note(ctx, tx, "applied "+a.Result)
		}),
		outbox.OnRejected(client.Outbox, book, func(ctx context.Context, tx message.Tx, r outbox.Rejected[string]) error {
			if r.Revoked {
				return note(ctx, tx, "revoked "+r.Payload)
			}
			return note(ctx, tx, "rejected "+r.Payload)
		}),
		outbox.Listen(client.Outbox, "desk", func(ctx context.Context, tx message.Tx, d outbox.Decision) error {
			return note(ctx, tx, "listener "+string(d.Verdict))
		}),
	))
}

func registerSagas(t *testing.T, client *amends.Client) (trip, invoice *saga.Saga[string]) {
	same := func(s string) string { return s }
	trip, err := saga.Register(t.Context(), client.Sagas, saga.Steps[string]{Name: "trip", Steps: []saga.Step[string]{
		{Name: "book", Do: saga.Remote[string]("hotel", book, same, nil)},
		{Name: "note", Do: saga.Local(func(ctx context.Context, tx message.Tx, room *string) error { return note(ctx, tx, "step "+*room) })},
	}})
	harness.Must(t, err)
	invoice, err = saga.Register(t.Context(), client.Sagas, saga.Machine[string]{
		Name: "invoice", Events: []saga.Event{saga.Correlate(paid, same)},
		States: []saga.State[string]{
			{Name: "open", On: []saga.Transition[string]{
				saga.On(paid, func(ctx context.Context, turn *saga.Turn[string], _ string) error {
					return note(ctx, turn.Tx, "invoice paid")
				}).To("closed"),
				saga.OnCancel(func(ctx context.Context, turn *saga.Turn[string]) error {
					return note(ctx, turn.Tx, "invoice cancelled")
				}).To("closed"),
			}},
			{Name: "closed", Status: saga.Completed},
		},
	})
	harness.Must(t, err)
	return trip, invoice
}

func sendMessages(t *testing.T, client *amends.Client, tx outbox.Tx) {
	send := func(room string, options ...outbox.Option) uuid.UUID {
		id, err := client.Send(message.WithHeader(t.Context(), "tenant", "acme"), tx, "hotel", book.New(room), options...)
		harness.Must(t, err)
		return id
	}
	first := send("a", outbox.Key("guest"), outbox.IdempotencyKey("request-1"))
	for _, room := range []string{"full", "b", "a"} {
		send(room, outbox.Key("guest"))
	}
	if again := send("a", outbox.Key("guest"), outbox.IdempotencyKey("request-1")); again != first {
		t.Errorf("a repeat got the id %s, and the first %s", again, first)
	}
	send("heard", outbox.ReplyTo("desk", "1"), outbox.Deadline(time.Now().Add(time.Hour)))
	harness.Must(t, client.Revoke(t.Context(), tx, send("late", outbox.NotBefore(time.Now().Add(time.Hour)))))
	_, err := client.Publish(t.Context(), tx, booked.New("x"))
	harness.Must(t, err)

	// These leave the transaction usable.
	if _, err := client.Send(t.Context(), tx, "nobody", book.New("a")); !errors.Is(err, outbox.ErrUndeclared) {
		t.Errorf("got %v, want ErrUndeclared", err)
	}
	if err := client.Revoke(t.Context(), tx, uuid.New()); !errors.Is(err, outbox.ErrNotFound) {
		t.Errorf("got %v, want ErrNotFound", err)
	}
}
