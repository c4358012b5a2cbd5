package saga_test

import (
	"context"
	"database/sql"
	"slices"
	"testing"
	"time"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/saga"
	"github.com/amends/amends/test/harness"
)

// deploy registers a definition as a new process would.
func (s site) deploy(definition saga.Definition[order]) error {
	_, err := saga.Register(s.t.Context(), s.replica(saga.Config{}).engine, definition)
	return err
}

func TestAStepAddedUnderTheSameVersionIsRefusedThoughNoInstanceIsUnfinished(t *testing.T) {
	s := newSite(t)
	old := s.serve(steps(undoable("a"), undoable("z")))

	mentions(t, s.deploy(steps(undoable("a"), undoable("new"), undoable("z"))), "give the change a new version")

	s.start(old, "k")
	s.reaches("k", saga.Completed)
	s.did("k", "a z")
	harness.Must(t, s.deploy(steps(undoable("a"), undoable("z"))))
}

func machineOf(first on, others ...state) saga.Machine[order] {
	states := []state{{Name: "open", On: first}, {Name: "closed", Status: saga.Completed}}
	return saga.Machine[order]{Name: "order", States: append(states, others...)}
}

func TestAChangeThatTheDiagramDoesNotShowIsRefused(t *testing.T) {
	s := newSite(t)
	closes, tick := saga.OnCancel[order](nil).To("closed"), saga.OnTimeout[order](time.Hour, nil)
	s.start(s.register(machineOf(on{closes, tick})), "k")

	// Both are drawn as an arrow from the state to itself, but this one enters it again.
	mentions(t, s.deploy(machineOf(on{closes, tick.To("open")})), "give the change a new version")
}

func TestOrderAndLabelsAreNoPartOfAShape(t *testing.T) {
	s := newSite(t)
	first := machineOf(on{saga.OnCancel[order](nil).To("failed"), saga.OnTimeout[order](time.Hour, nil).To("closed")},
		state{Name: "failed", Status: saga.Compensated})
	s.start(s.register(first), "k")
	harness.Exec(t, s.db, `UPDATE amends.saga_definitions SET graph = replace(graph::text, 'timeout', 'after a while')::jsonb`)

	slices.Reverse(first.States[0].On)
	slices.Reverse(first.States[1:])

	harness.Must(t, s.deploy(first))
}

func TestAVersionOfTheFirstReleaseIsComparedByItsGraph(t *testing.T) {
	s := newSite(t)
	call := saga.Call(func(context.Context, saga.Attempt, *order) error { return nil })
	s.register(steps(step{Name: "a", Do: deed("a")}))
	harness.Exec(t, s.db, `UPDATE amends.saga_definitions SET shape = NULL`)

	mentions(t, s.deploy(steps(step{Name: "a", Do: call})), "give the change a new version")
	harness.Must(t, s.deploy(steps(step{Name: "a", Do: deed("a")})))
	harness.Expect(t, s.db, true, `SELECT shape IS NOT NULL FROM amends.saga_definitions`)

	// A process of the first release replaces the graph, and leaves the shape.
	harness.Exec(t, s.db, `UPDATE amends.saga_definitions SET graph = replace(graph::text, '"a"', '"b"')::jsonb`)
	mentions(t, s.deploy(steps(step{Name: "a", Do: deed("a")})), "give the change a new version")
}

func TestAFailedRegisterChangesNothing(t *testing.T) {
	p := newPair(t, outbox.Consumer{})
	in := p.Inbox()
	s := p.replica(saga.Config{Outbox: p.out, Inbox: in})
	ignore := func(context.Context, message.Tx, inbox.Message[order]) (message.None, error) { return nil, nil }
	harness.Must(t, inbox.Handle(in, paid, ignore))

	_, err := saga.Register(t.Context(), s.engine, placeThenPay())

	mentions(t, err, "there is one already")
	harness.Expect(t, s.db, 0, `SELECT count(*) FROM amends.saga_definitions`)
	harness.Must(t, inbox.Handle(in, placed, ignore))
	s.register(steps(reserveStep()))
}

func TestAnOldReplicaKeepsTheFieldsThatItDoesNotKnow(t *testing.T) {
	type newOrder struct {
		order
		Coupon string
	}
	p := newPair(t, outbox.Consumer{})
	p.stock(nil)
	old := steps(
		step{Name: "local", Do: saga.Local(func(_ context.Context, _ message.Tx, o *order) error { o.Note = ""; return nil })},
		step{Name: "call", Do: saga.Call(func(context.Context, saga.Attempt, *order) error { return nil })},
		step{Name: "remote", Do: reserveStep().Do})
	p.serve(old)
	deployed, err := saga.Register(t.Context(), saga.New(p.db, saga.Config{Outbox: p.Outbox()}), saga.Steps[newOrder]{
		Name: "order", Steps: []saga.Step[newOrder]{
			{Name: "local", Do: saga.Local(func(context.Context, message.Tx, *newOrder) error { return nil })},
			{Name: "call", Do: saga.Call(func(context.Context, saga.Attempt, *newOrder) error { return nil })},
			{Name: "remote", Do: saga.Remote(harness.Consumer, reserve, func(o newOrder) order { return o.order }, nil)},
		},
	})
	harness.Must(t, err)

	harness.InTx(t, p.db, func(tx *sql.Tx) error {
		_, err := deployed.Start(t.Context(), tx, "k", newOrder{order{ID: "k", Note: "cleared by the first step"}, "TEN"})
		return err
	})

	p.reaches("k", saga.Completed)
	_, data, err := deployed.Lookup(t.Context(), "k")
	harness.Must(t, err)
	expect(t, "data", data, newOrder{order{ID: "k", Hold: 7}, "TEN"})
}
