package saga_test

import (
	"context"
	"database/sql"
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/sagasql"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/saga"
	"github.com/amends/amends/sql/schema"
	"github.com/amends/amends/test/harness"
)

type (
	state = saga.State[order]
	on    = []saga.Transition[order]
)

// act is a function for a transition or an entry, which records itself.
func act(deed string) func(context.Context, *turn) error {
	return func(ctx context.Context, t *turn) error { return do(ctx, t.Tx, t.Key, deed) }
}

func hear(deed string) func(context.Context, *turn, order) error {
	return func(ctx context.Context, t *turn, _ order) error { return act(deed)(ctx, t) }
}

func placeThenPay() saga.Machine[order] {
	return saga.Machine[order]{
		Name: "order", Retry: quick,
		Events: []saga.Event{saga.StartOn(placed, orderID), saga.Correlate(paid, orderID)},
		States: []state{
			{Name: "new", On: on{saga.On(placed, hear("placed")).To("open")}},
			{Name: "open", On: on{saga.On(paid, hear("paid")).To("done")}},
			{Name: "done", Status: saga.Completed, Enter: act("done")},
		},
	}
}

func TestAnEventThatComesBeforeItsInstanceIsKeptAndAppliedOnce(t *testing.T) {
	s := newSite(t)
	s.serve(placeThenPay())
	for range 3 {
		s.deliver(paid.New(order{ID: "k"}))
	}
	expect(t, "kept", story(s.reaches("k", saga.Unstarted).Kept), "Paid kept\nPaid kept\nPaid kept")

	s.deliver(placed.New(order{ID: "k"}))

	// A lookup's history may be newer than its status.
	s.reaches("k", saga.Completed)
	instance := s.await("k", "rid of its mail", func(i saga.Instance) bool { return strings.Count(story(i.History), "Paid ignored") == 2 })
	expect(t, "status", instance.Status, saga.Completed)
	s.did("k", "placed paid done")
	harness.Await(t, s.db, true, `SELECT due_time IS NULL AND mail = 0 AND NOT EXISTS (SELECT FROM amends.saga_mail) FROM amends.sagas`)
}

func TestAnEventAndAnUncommittedStartDoNotMissEachOther(t *testing.T) {
	s := newSite(t)
	s.serve(placeThenPay())
	for i, pair := range [][2]message.Type[order, message.None]{{placed, paid}, {paid, placed}} {
		o := order{ID: strconv.Itoa(i)}
		first, second := harness.Begin(t, s.db), harness.Begin(t, s.db)
		harness.Must(t, s.engine.Deliver(t.Context(), first, pair[0].New(o)))
		delivered := make(chan error, 1)
		go func() {
			delivered <- errors.Join(s.engine.Deliver(t.Context(), second, pair[1].New(o)), second.Commit())
		}()
		harness.Await(t, s.db, 1, `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'`)

		harness.Must(t, errors.Join(first.Commit(), <-delivered))

		s.reaches(o.ID, saga.Completed)
		s.did(o.ID, "placed paid done")
	}
}

func TestEventsFromAnInboxStartASagaOnceEvenAfterEveryPurge(t *testing.T) {
	t.Parallel()
	r := harness.New(t, outbox.Consumer{})
	harness.Exec(t, r.Receiver, deedsTable)
	in, out := r.Inbox(), r.Outbox()
	s := site{t: t, db: r.Receiver}.replica(saga.Config{Inbox: in})
	s.serve(placeThenPay())
	harness.Start(t, in)
	harness.Start(t, out)
	r.Send(out, placed.New(order{ID: "k"}), outbox.CorrelationID("cart-9"))
	s.notes("k", "Placed led to open")
	mentions(t, s.ask((*saga.Engine).Cancel, "k", ""), "no state of this machine acts on a cancel")
	r.Send(out, paid.New(order{ID: "k"}))
	expect(t, "correlation id", s.reaches("k", saga.Completed).CorrelationID, "cart-9")
	r.Drained()
	harness.Exec(t, s.db, `DELETE FROM amends.inbox`)
	purged, err := pg.Get(t.Context(), pg.New(s.db, pg.Options{}), func(tx *pg.Tx) (int, error) { return sagasql.PurgeSagas(t.Context(), tx, 0, 10) })
	harness.Must(t, err)
	expect(t, "purged", purged, 1)

	r.Net.Repeat(t, r.Net.Seen(harness.IsFrame)[0])

	instance := s.notes("k", "Placed")
	expect(t, "history", story(instance.History), "Placed ignored: the saga has finished")
	expect(t, "marker", string(instance.Status)+string(instance.Data), "completed")
	s.did("k", "placed paid done")

	r.Send(out, paid.New(order{}))
	harness.Await(t, r.Sender, `rejected invalid key for saga "order": it is empty`, `SELECT state || ' ' || reason FROM amends.outbox`)
}

func TestTwoTimersBothFire(t *testing.T) {
	s := newSite(t)
	s.start(s.serve(saga.Machine[order]{Name: "order", States: []state{
		{
			Name: "waiting",
			Enter: func(_ context.Context, t *turn) error {
				t.SetTimer("hour", t.Now.Add(time.Hour))
				t.SetTimer("minute", t.Now.Add(time.Minute))
				return nil
			},
			On: on{saga.OnTimer("minute", act("minute")), saga.OnTimer("hour", act("hour")).To("done")},
		},
		{Name: "done", Status: saga.Completed},
	}}), "k")
	const dueIn = `SELECT round(extract(epoch FROM due_time - create_time) / 600) FROM amends.sagas`

	s.ring("k", "minute")
	harness.Await(t, s.db, 6, dueIn)
	s.did("k", "minute")
	s.ring("k", "hour")

	s.reaches("k", saga.Completed)
	s.did("k", "minute hour")
}

func TestATimerThatIsSetAgainAsItComesDueDoesNotFire(t *testing.T) {
	s := newSite(t)
	g := newGate(t)
	definition := saga.Machine[order]{Name: "order", Events: []saga.Event{saga.Correlate(paid, orderID)}, States: []state{
		{
			Name:  "waiting",
			Enter: func(_ context.Context, t *turn) error { t.SetTimer("bell", t.Now); return nil },
			On: on{
				saga.OnTimer("bell", act("rang")).To("done"),
				saga.On(paid, func(_ context.Context, t *turn, _ order) error {
					g.pass()
					t.SetTimer("bell", t.Now.Add(time.Hour))
					return nil
				}),
			},
		},
		{Name: "done", Status: saga.Completed},
	}}
	checkout := s.serve(definition)
	s.replica(saga.Config{}).serve(definition)
	s.deliver(paid.New(order{ID: "k"}))
	s.start(checkout, "k")
	g.await(t, 1)
	// Engines claim the due timer's neighbours meanwhile, and so have met it.
	s.start(checkout, "witness")
	s.reaches("witness", saga.Completed)

	g.open()

	harness.Await(t, s.db, true, `SELECT due_time > now() + '50 minutes' FROM amends.sagas WHERE key = 'k'`)
	s.did("k", "")
}

func TestAMachineHearsTheVerdictsOfItsCommands(t *testing.T) {
	p := newPair(t, outbox.Consumer{})
	p.stock(func(_ string, m inbox.Message[order]) error {
		if m.Payload.ID == "refused" {
			return inbox.Reject("sold out")
		}
		return nil
	})
	checkout := p.serve(saga.Machine[order]{Name: "order", Retry: quick, States: []state{
		{
			Name: "reserving",
			Enter: func(_ context.Context, t *turn) error {
				t.Send(map[bool]string{true: "nobody", false: harness.Consumer}[t.Key == "misaddressed"], reserve.New(*t.Data))
				return nil
			},
			On: on{
				saga.OnApplied(reserve, func(_ context.Context, t *turn, a outbox.Applied[order, int]) error {
					if t.Data.Hold = a.Result; t.Key == "returned" {
						t.Goto("releasing")
					}
					return nil
				}).To("kept", "releasing"),
				saga.OnRejected(reserve, func(ctx context.Context, t *turn, r outbox.Rejected[order]) error { return act(r.Reason)(ctx, t) }).To("failed"),
			},
		},
		{Name: "releasing", Status: saga.Compensated, Enter: func(_ context.Context, t *turn) error {
			t.Send(harness.Consumer, release.New(*t.Data))
			t.Publish(placed.New(*t.Data))
			return nil
		}},
		{Name: "kept", Status: saga.Completed},
		{Name: "failed", Status: saga.Compensated},
	}})

	p.start(checkout, "kept", "returned", "refused", "misaddressed")

	p.reaches("kept", saga.Completed)
	p.reaches("returned", saga.Compensated)
	p.stockDid("returned", "reserve release")
	harness.Expect(t, p.db, 1, `SELECT count(*) FROM amends.unrouted`)
	expect(t, "reason", p.reaches("refused", saga.Compensated).Reason, "Reserve rejected: sold out")
	p.did("refused", "sold out")
	mentions(t, errors.New(p.reaches("misaddressed", saga.Stuck).Tasks[0].Error), `undeclared consumer "nobody"`)
}

func TestAnEngineOutlastsARestartOfItsDatabase(t *testing.T) {
	t.Parallel()
	server := testenv.Postgres(t)
	db, err := sql.Open("postgres", server.URL("postgres"))
	harness.Must(t, err)
	t.Cleanup(func() { _ = db.Close() })
	harness.Must(t, schema.Migrate(t.Context(), db))
	harness.Exec(t, db, deedsTable)
	s, g := site{t: t, db: db}.replica(saga.Config{}), newGate(t)
	wait := func(context.Context, message.Tx, *order) error { g.pass(); return nil }
	definition := steps(step{Name: "a", Do: deed("a", wait), Retry: saga.Retry{Attempts: 1}}, undoable("b"))
	s.start(s.serve(definition), "k")
	g.await(t, 1)

	harness.Must(t, server.Crash())
	g.open()
	harness.Must(t, server.Start())

	expect(t, "history", story(s.reaches("k", saga.Completed).History), "started\na done\nb done\ncompleted")
	s.did("k", "a b")
}
