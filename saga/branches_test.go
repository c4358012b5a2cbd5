package saga_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/sagasql"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/saga"
	"github.com/amends/amends/test/harness"
)

// A basket is an order with a line for each branch.
type basket struct {
	Lines []order
	Total int
}

type line = saga.Element[basket, order]

func lines(b *basket) []order { return b.Lines }

func basketOf(n int) (b basket) {
	for i := range n {
		b.Lines = append(b.Lines, order{ID: fmt.Sprintf("line-%d-of-a-basket-that-is-large", i)})
	}
	return b
}

func reserveLines(limit int) saga.Step[basket] {
	value := func(l line) order { return *l.Value }
	return saga.ForEach(lines, saga.Step[line]{
		Name: "line", Limit: limit,
		Do:   saga.Remote(harness.Consumer, reserve, value, func(l *line, hold int) { l.Value.Hold = hold }),
		Undo: saga.Remote(harness.Consumer, release, value, nil),
	})
}

// startBasket runs the engine, and starts the instance A1.
func (s site) startBasket(b basket, list ...saga.Step[basket]) *saga.Saga[basket] {
	s.t.Helper()
	registered, err := saga.Register(s.t.Context(), s.engine, saga.Steps[basket]{Name: "order", Steps: list, Retry: quick})
	harness.Must(s.t, err)
	harness.Start(s.t, s.engine)
	harness.InTx(s.t, s.db, func(tx *sql.Tx) error {
		_, err := registered.Start(s.t.Context(), tx, "A1", b)
		return err
	})
	return registered
}

func TestCallsRunTogetherUpToTheLimitAndLoseNoChange(t *testing.T) {
	s := newSite(t)
	var mu sync.Mutex
	running, most, keys, full := 0, 0, map[string]bool{}, make(chan struct{})
	open := sync.OnceFunc(func() { close(full) })
	registered := s.startBasket(basketOf(7), saga.ForEach(lines, saga.Step[line]{
		Name: "line", Limit: 3,
		Do: saga.Call(func(ctx context.Context, a saga.Attempt, l *line) error {
			mu.Lock()
			running++
			most, keys[a.IdempotencyKey] = max(most, running), true
			if running == 3 {
				open()
			}
			mu.Unlock()
			select {
			case <-full:
			case <-ctx.Done():
			}
			l.Value.Hold = l.Index + 1
			l.Data.Total += l.Value.Hold
			mu.Lock()
			defer mu.Unlock()
			running--
			return ctx.Err()
		}),
	}))
	s.reaches("A1", saga.Completed)
	_, b, err := registered.Lookup(t.Context(), "A1")
	harness.Must(t, err)
	mu.Lock()
	defer mu.Unlock()
	expect(t, "most at once, keys and total", [3]int{most, len(keys), b.Total}, [3]int{3, 7, 28})
	for i, l := range b.Lines {
		expect(t, "hold", l.Hold, i+1)
	}
}

func TestARejectedElementCompensatesExactlyThoseThatTookEffect(t *testing.T) {
	testenv.Slow(t)
	p := newPair(t, outbox.Consumer{})
	b := basketOf(60)
	p.stock(func(_ string, m inbox.Message[order]) error {
		if m.Payload.ID == b.Lines[45].ID {
			return inbox.Reject("sold out")
		}
		return nil
	})
	never := saga.Step[basket]{Name: "never", If: func(basket) bool { return false }}
	never.Do = saga.Call(func(context.Context, saga.Attempt, *basket) error { panic("it was to be skipped") })
	p.startBasket(b, saga.Step[basket]{Name: "all", Parallel: []saga.Step[basket]{never, reserveLines(8)}})
	harness.Start(t, p.out)
	p.Resend()

	instance := p.reaches("A1", saga.Compensated)
	expect(t, "reason", instance.Reason, "line[45] was rejected: sold out")
	p.notes("A1", "never skipped")
	p.stockDid(b.Lines[0].ID, "reserve release")
	p.stockDid(b.Lines[45].ID, "")
	harness.Expect(t, p.Receiver, 0, `
		SELECT count(*) FROM (SELECT FROM deeds GROUP BY key HAVING string_agg(deed, ' ' ORDER BY position) <> 'reserve release') wrong`)
}

func TestTheFirstReleaseCannotMoveAPatchedInstance(t *testing.T) {
	p := newPair(t, outbox.Consumer{})
	p.startBasket(basketOf(60), reserveLines(60))
	harness.Await(t, p.db, 60, `SELECT count(*) FROM amends.outbox`)
	harness.Exec(t, p.db, `UPDATE amends.sagas SET due_time = now()`)
	harness.Await(t, p.db, true, `SELECT EXISTS (SELECT FROM amends.saga_patches)`)
	_, err := p.db.ExecContext(t.Context(), `UPDATE amends.sagas SET turn = turn + 1`)
	mentions(t, err, "patched_saga_needs_a_newer_release")
}

func TestAPatchedInstanceIsReadWholeAndLeavesNoPatch(t *testing.T) {
	testenv.Slow(t)
	p := newPair(t, outbox.Consumer{})
	registered := p.startBasket(basketOf(60), reserveLines(60))
	harness.Await(t, p.db, 60, `SELECT count(*) FROM amends.outbox`)

	// Each move adds a patch, until the instance is written in full and starts again.
	const patches = `SELECT count(*) FROM amends.saga_patches`
	harness.Await(t, p.db, true, `SELECT due_time = 'infinity' FROM amends.sagas`)
	for stored := harness.Value[int](t, p.db, patches); stored < 64; stored++ {
		harness.Exec(t, p.db, `UPDATE amends.sagas SET due_time = now()`)
		harness.Await(t, p.db, stored+1, patches)
	}
	instance, _, err := registered.Lookup(t.Context(), "A1")
	harness.Must(t, err)
	expect(t, "tasks with a command", len(slices.DeleteFunc(instance.Tasks, func(t saga.Task) bool { return t.Message == uuid.Nil })), 60)
	harness.Exec(t, p.db, `UPDATE amends.sagas SET due_time = now()`)
	harness.Await(t, p.db, 0, patches)

	p.stock(func(string, inbox.Message[order]) error { return nil })
	harness.Start(t, p.out)
	p.reaches("A1", saga.Completed)
	harness.Expect(t, p.Receiver, 60, `SELECT count(*) FROM deeds`)
	harness.Expect(t, p.db, 0, patches)
}

func TestARegistrationRefusesAPivotThatMayNotRunAlone(t *testing.T) {
	t.Parallel()
	pivot := step{Name: "pay", Do: deed("pay"), Pivot: true}
	conditional := pivot
	conditional.If = func(order) bool { return true }
	for _, wrong := range []step{conditional, {Name: "all", Parallel: []step{pivot}}, {Name: "all", Pivot: true, Parallel: []step{undoable("a")}}} {
		_, err := saga.Check(steps(wrong))
		mentions(t, err, "the pivot must be a single step")
	}
	_, err := saga.Check(steps(pivot, step{Name: "all", Parallel: []step{undoable("a")}}))
	mentions(t, err, "would never run")
}

func sendReserve(_ context.Context, t *turn) error {
	t.Send(harness.Consumer, reserve.New(*t.Data))
	return nil
}

func TestAMachineInALoopIsStuckAndACancelGoesAheadOfItsMail(t *testing.T) {
	p := newPair(t, outbox.Consumer{})
	p.stock(nil)
	twice := func(ctx context.Context, t *turn) error { return errors.Join(sendReserve(ctx, t), sendReserve(ctx, t)) }
	p.start(p.serve(saga.Machine[order]{Name: "order", MaxChain: 6, States: []saga.State[order]{
		{Name: "booking", Enter: twice, On: []saga.Transition[order]{
			saga.OnApplied[order](reserve, nil).To("booking"), saga.OnCancel[order](nil).To("cancelled"),
		}},
		{Name: "cancelled", Status: saga.Compensated},
	}}), "A1")
	if cause := p.reaches("A1", saga.Stuck).Tasks[0].Error; !strings.Contains(cause, "MaxChain is 6") {
		t.Errorf("it is stuck with %q", cause)
	}
	harness.Must(t, p.ask((*saga.Engine).Cancel, "A1", ""))
	p.reaches("A1", saga.Compensated)
	harness.Expect(t, p.Receiver, 10, `SELECT count(*) FROM deeds`)
}

func TestAMachineStaysMovesOnAndTellsItsCommandsApart(t *testing.T) {
	p := newPair(t, outbox.Consumer{})
	p.stock(nil)
	send := func(_ context.Context, t *turn) error {
		t.SendLabeled("a", harness.Consumer, reserve.New(*t.Data))
		t.SendLabeled("b", harness.Consumer, reserve.New(*t.Data))
		return nil
	}
	collect := func(_ context.Context, t *turn, _ outbox.Applied[order, int]) error {
		if t.Data.Note += t.Label; len(t.Data.Note) < 2 {
			t.Stay()
		}
		return nil
	}
	registered := p.serve(saga.Machine[order]{Name: "order", States: []saga.State[order]{
		{Name: "booking", Enter: send, On: []saga.Transition[order]{saga.OnApplied(reserve, collect).To("checking")}},
		{Name: "checking", Next: []string{"done"}, Enter: func(_ context.Context, t *turn) error { t.Goto("done"); return nil }},
		{Name: "done", Status: saga.Completed},
	}})
	p.start(registered, "A1")
	p.reaches("A1", saga.Completed)
	p.stockDid("A1", "reserve reserve")
	if _, o, _ := registered.Lookup(t.Context(), "A1"); !slices.Contains([]string{"ab", "ba"}, o.Note) {
		t.Errorf("it heard the labels %q", o.Note)
	}
}

func TestASkipThatLeavesNothingToMoveAMachineIsRefused(t *testing.T) {
	p := newPair(t, outbox.Consumer{})
	p.stock(func(string, inbox.Message[order]) error { return inbox.Reject("no") })
	p.start(p.serve(saga.Machine[order]{Name: "order", States: []saga.State[order]{
		{Name: "booking", Enter: sendReserve, On: []saga.Transition[order]{saga.OnApplied[order](reserve, nil).To("done")}},
		{Name: "done", Status: saga.Completed},
	}}), "A1")
	p.reaches("A1", saga.Stuck)
	mentions(t, p.ask((*saga.Engine).Skip, "A1", ""), "nothing could move it")
}

func TestAMachineThatCanNeverMoveIsStuckUntilARetryEntersItsState(t *testing.T) {
	s := newSite(t)
	secondTime := func(_ context.Context, t *turn) error {
		if t.Data.Hold++; t.Data.Hold == 2 {
			t.Goto("done")
		}
		return nil
	}
	s.start(s.serve(saga.Machine[order]{Name: "order", States: []saga.State[order]{
		{Name: "waiting", Enter: secondTime, Next: []string{"done"}}, {Name: "done", Status: saga.Completed},
	}}), "A1")
	s.notes("A1", "nothing can move it")
	harness.Must(t, s.ask((*saga.Engine).Retry, "A1", ""))
	s.reaches("A1", saga.Completed)
}

func TestADeadRevokeMakesItsSagaStuckAndARetryEndsWithTheHandlersError(t *testing.T) {
	p := newPair(t, outbox.Consumer{})
	p.start(p.site.serve(steps(reserveStep())), "A1")
	harness.Await(t, p.db, 1, `SELECT count(*) FROM amends.outbox`)
	harness.Exec(t, p.db, `UPDATE amends.outbox SET state = 'dead', error = 'disk full'`)
	p.notes("A1", "went dead")
	harness.Exec(t, p.db, `UPDATE amends.outbox SET state = 'dead', error = 'inbox broken'`)
	p.reaches("A1", saga.Stuck)
	p.notes("A1", "its revoke went dead, so its outcome is unknown: inbox broken")
	mentions(t, p.ask((*saga.Engine).Skip, "A1", ""), "only the consumer can tell")

	p.stock(nil)
	harness.Start(t, p.out)
	p.Resend()
	harness.Must(t, p.ask((*saga.Engine).Retry, "A1", ""))
	expect(t, "reason", p.reaches("A1", saga.Compensated).Reason, "reserve was rejected: it went dead: disk full")
}

func TestEventsForAKeyThatNeverStartsArePurgedAfterTheRetention(t *testing.T) {
	s := newSite(t)
	definition := steps(step{Name: "wait", Do: saga.Await[order](paid, nil)})
	definition.Events = []saga.Event{saga.Correlate(paid, orderID)}
	s.register(definition)
	s.deliver(paid.New(order{ID: "old"}))
	s.deliver(paid.New(order{ID: "recent"}))
	harness.Exec(t, s.db, `UPDATE amends.sagas SET create_time = now() - interval '2h'; UPDATE amends.saga_mail SET create_time = now() - interval '2h'`)
	s.deliver(paid.New(order{ID: "recent"}))
	purged, err := pg.Get(t.Context(), pg.New(s.db, pg.Options{}), func(tx *pg.Tx) (int, error) { return sagasql.PurgeUnstarted(t.Context(), tx, time.Hour, 10) })
	harness.Must(t, err)
	expect(t, "purged", purged, 1)
	harness.Expect(t, s.db, "recent 2", `SELECT string_agg(key, '') || ' ' || (SELECT count(*) FROM amends.saga_mail) FROM amends.sagas`)
}
