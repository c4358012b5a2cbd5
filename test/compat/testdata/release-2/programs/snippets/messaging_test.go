// Package snippets holds the Go snippets that the second release's docs add, each
// with the code that it needs to run. The recipe for GORM is in test/orm.
package snippets

import (
	"context"
	"errors"
	"os"
	"sync"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jmoiron/sqlx"

	"github.com/amends/amends"
	"github.com/amends/amends/amendspgx"
	"github.com/amends/amends/amendstest"
	"github.com/amends/amends/inbox"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/saga"
)

type Order struct {
	ID    string
	Seats []int
}

var (
	Sale        = message.Define[Order, string]("ProductMessage")
	Charge      = message.Define[Order, string]("Charge")
	BuildReport = message.Define[string, message.None]("BuildReport")

	order = Order{ID: "order-1", Seats: []int{0, 0}}
)

// newClient returns a client on pgx that needs no Redis, and a context that limits the test.
func newClient(t *testing.T, name string) (context.Context, *amends.Client, *pgxpool.Pool) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	t.Cleanup(cancel)
	pool, err := pgxpool.New(ctx, amendstest.DatabaseURL(t, os.Getenv("AMENDS_DATABASE_URL"))+"&pool_max_conns=25")
	check(t, err)
	t.Cleanup(pool.Close)
	db := amendspgx.OpenDB(pool)
	check(t, amends.Migrate(ctx, db))
	client, err := amends.New(db, amends.Config{Name: name})
	check(t, err)
	return ctx, client, pool
}

// run runs the client until the test ends.
func run(t *testing.T, client *amends.Client) {
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		if err := client.Run(t.Context()); err != nil {
			t.Error(err)
		}
	})
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestHeadersIdempotencyKeysAndWaiting(t *testing.T) {
	ctx, client, pool := newClient(t, "sell")
	out := client.Outbox
	check(t, inbox.Handle(client.Inbox, Sale, func(ctx context.Context, tx message.Tx, _ inbox.Message[Order]) (sold string, err error) {
		err = amendspgx.Tx(tx).QueryRow(ctx, `SELECT 'sold for ' || $1`, message.Header(ctx, "tenant")).Scan(&sold)
		return sold, err
	}))
	run(t, client)
	ctx = message.WithHeader(ctx, "tenant", "acme")
	send := func(order Order) (id uuid.UUID, err error) {
		err = pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) (err error) {
			id, err = client.Send(ctx, amendspgx.Wrap(tx), "sell", Sale.New(order), outbox.IdempotencyKey("k1"))
			return err
		})
		return id, err
	}

	id, err := send(order)
	check(t, err)
	if again, err := send(order); again != id {
		t.Errorf("the repeat of %s returned %s, %v", id, again, err)
	}
	if _, err := send(Order{ID: "another"}); !errors.Is(err, outbox.ErrKeyReused) {
		t.Errorf("another order under the same key returned %v", err)
	}

	result, err := outbox.Wait(ctx, out, Sale, "sell", id)
	if result != "sold for acme" {
		t.Errorf("Wait returned %q, %v", result, err)
	}
}

func TestRetriesAndRateLimits(t *testing.T) {
	ctx, client, _ := newClient(t, "wallet")
	in := client.Inbox
	charge := func(_ context.Context, m inbox.Message[Order]) (string, error) {
		if m.Attempt == 1 {
			return "", inbox.RetryAfter(10 * time.Millisecond)
		}
		return "", inbox.Dead(errors.New("the account is closed"))
	}

	err := inbox.HandleCall(in, Charge, charge,
		inbox.RateLimit(10, time.Second), inbox.Retry(inbox.RetryPolicy{Attempts: 5, After: time.Minute}))
	check(t, err)
	run(t, client)
	var id uuid.UUID
	check(t, client.InTx(ctx, func(tx *sqlx.Tx) (err error) {
		id, err = client.Send(ctx, tx, "wallet", Charge.New(order))
		return err
	}))

	if _, err := outbox.Wait(ctx, client.Outbox, Charge, "wallet", id); !errors.Is(err, outbox.ErrDead) {
		t.Errorf("Wait returned %v", err)
	}
}

func TestRecurringMessages(t *testing.T) {
	ctx, client, pool := newClient(t, "reports")

	err := client.Schedule(ctx, amends.Schedule{
		Name: "nightly-report", Cron: "TZ=Europe/Paris 0 3 * * *",
		Consumer: "reports", Message: BuildReport.New("sales"),
	})
	check(t, err)

	var next string
	check(t, pool.QueryRow(ctx, `SELECT (next_time AT TIME ZONE 'Europe/Paris')::time::text FROM amends.schedules`).Scan(&next))
	if next != "03:00:00" {
		t.Errorf("the next run is at %s", next)
	}
}

func TestParallelSteps(t *testing.T) {
	ctx, client, _ := newClient(t, "trips")
	type seat = saga.Element[Order, int]
	steps := saga.Steps[Order]{Name: "trip", Steps: []saga.Step[Order]{{Name: "book", Parallel: []saga.Step[Order]{
		{
			Name: "car", If: func(Order) bool { return false },
			Do: saga.Local(func(context.Context, message.Tx, *Order) error { return saga.Reject("no cars") }),
		},
		saga.ForEach(func(o *Order) []int { return o.Seats }, saga.Step[seat]{
			Name: "seat", Limit: 4,
			Do: saga.Local(func(_ context.Context, _ message.Tx, s *seat) error { *s.Value = 10 + s.Index; return nil }),
		}),
	}}}}
	trips, err := saga.Register(ctx, client.Sagas, steps)
	check(t, err)
	run(t, client)
	check(t, client.InTx(ctx, func(tx *sqlx.Tx) error {
		_, err := trips.Start(ctx, tx, order.ID, order)
		return err
	}))

	summary, booked, err := trips.Wait(ctx, order.ID)
	check(t, err)
	if summary.Status != saga.Completed || booked.Seats[0] != 10 || booked.Seats[1] != 11 {
		t.Errorf("the trip ended %s, as %+v", summary.Status, booked)
	}
}
