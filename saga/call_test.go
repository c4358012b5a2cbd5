package saga_test

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/saga"
	"github.com/amends/amends/test/harness"
)

// A gate holds calls until the test opens it, whatever becomes of their contexts.
type gate struct {
	arrivals atomic.Int64
	opened   context.Context
	open     context.CancelFunc
}

func newGate(t *testing.T) *gate {
	g := &gate{}
	g.opened, g.open = context.WithCancel(t.Context())
	return g
}

func (g *gate) pass() {
	g.arrivals.Add(1)
	<-g.opened.Done()
}

func (g *gate) await(t *testing.T, arrivals int64) {
	t.Helper()
	testenv.Eventually(t, "calls reach the gate", func() bool { return g.arrivals.Load() >= arrivals })
}

func TestAChargeWhoseRepliesAreAllLostIsRefundedByItsKey(t *testing.T) {
	s := newSite(t)
	var charges, refunds sync.Map
	s.start(s.serve(steps(step{
		Name: "charge",
		Do: saga.Call(func(_ context.Context, a saga.Attempt, o *order) error {
			charges.Store(a.IdempotencyKey, o.ID)
			return errors.New("no reply")
		}),
		Undo: saga.Call(func(_ context.Context, a saga.Attempt, o *order) error {
			if id, _ := charges.LoadAndDelete(a.Undoes); id != o.ID || a.IdempotencyKey == a.Undoes {
				t.Errorf("the refund of %s has the keys %+v", o.ID, a)
			}
			refunds.Store(o.ID, true)
			return nil
		}),
	})), "a", "b")

	for _, key := range []string{"a", "b"} {
		s.reaches(key, saga.Compensated)
		_, refunded := refunds.Load(key)
		expect(t, key+" is refunded", refunded, true)
	}
	for key := range charges.Range {
		t.Errorf("the charge %v stands", key)
	}
}

func TestACancelInMidStepCompensatesWithALiveContext(t *testing.T) {
	s := newSite(t)
	g := newGate(t)
	live := func(ctx context.Context, _ message.Tx, _ *order) error { return ctx.Err() }
	s.start(s.serve(steps(step{Name: "a", Do: deed("a"), Undo: deed("una", live)}, step{
		Name: "last", Undo: deed("unlast", live),
		Do: saga.Call(func(context.Context, saga.Attempt, *order) error { g.pass(); return nil }),
	})), "k")
	g.await(t, 1)

	harness.Must(t, s.ask((*saga.Engine).Cancel, "k", "changed their mind"))
	g.open()

	expect(t, "reason", s.reaches("k", saga.Compensated).Reason, "cancelled: changed their mind")
	s.did("k", "a unlast una")
	expect(t, "calls", g.arrivals.Load(), 1)
}

func TestAProcessThatWakesAfterATakeoverHasItsWritesRefused(t *testing.T) {
	s := newSite(t).replica(saga.Config{Lease: time.Hour, Calls: 1})
	definition := func(note string, g *gate) saga.Steps[order] {
		return steps(step{Name: "call", Do: saga.Call(func(_ context.Context, _ saga.Attempt, o *order) error {
			o.Note = note
			g.pass()
			return nil
		})}, undoable("z"))
	}
	frozen, successor := newGate(t), newGate(t)
	checkout := s.register(definition("frozen", frozen))
	stopFrozen := harness.Start(t, s.engine)
	s.start(checkout, "k")
	frozen.await(t, 1)
	s.replica(saga.Config{}).serve(definition("successor", successor))

	// It renews nothing for the length of its lease.
	harness.Exec(t, s.db, `UPDATE amends.sagas SET due_time = now(), lease_time = now()`)
	successor.await(t, 1)
	frozen.open()
	stopFrozen()
	successor.open()

	s.reaches("k", saga.Completed)
	_, data, err := checkout.Lookup(t.Context(), "k")
	harness.Must(t, err)
	expect(t, "whose result is kept", data.Note, "successor")
	s.did("k", "z")
}

func TestALongCallRenewsItsLease(t *testing.T) {
	s := newSite(t).replica(saga.Config{Lease: 3 * time.Second})
	g := newGate(t)
	s.start(s.serve(steps(step{Name: "call", Do: saga.Call(func(context.Context, saga.Attempt, *order) error { g.pass(); return nil })})), "k")
	g.await(t, 1)

	harness.Await(t, s.db, true, `SELECT lease_time > update_time + '3.5s' AND due_time > update_time + '3.5s' FROM amends.sagas`)
	g.open()

	s.reaches("k", saga.Completed)
}

func TestCallsAreBoundedAndHoldUpNoOtherStep(t *testing.T) {
	s := newSite(t).replica(saga.Config{Calls: 2})
	g := newGate(t)
	checkout := s.serve(steps(undoable("a"), step{Name: "call", Do: saga.Call(func(context.Context, saga.Attempt, *order) error { g.pass(); return nil })}))
	keys := make([]string, 60)
	for i := range keys {
		keys[i] = strconv.Itoa(i)
	}

	s.start(checkout, keys...)

	harness.Await(t, s.db, len(keys), `SELECT count(*) FROM deeds`)
	g.await(t, 2)
	expect(t, "calls at once", g.arrivals.Load(), 2)
	g.open()
	harness.Await(t, s.db, len(keys), `SELECT count(*) FROM amends.sagas WHERE status = 'completed'`)
	expect(t, "calls", int(g.arrivals.Load()), len(keys))
}

func TestAShutdownIsNoFailure(t *testing.T) {
	s := newSite(t)
	g := newGate(t)
	g.open()
	definition := func(call func(context.Context) error) saga.Steps[order] {
		return steps(step{Name: "call", Retry: saga.Retry{Attempts: 1}, Do: saga.Call(func(ctx context.Context, _ saga.Attempt, _ *order) error {
			g.pass()
			return call(ctx)
		})})
	}
	s.start(s.register(definition(func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() })), "k")

	// The call has five seconds to end, and then its result two to be stored. A
	// shutdown that has used them all leaves the lease to run out, and is not judged.
	testenv.Eventually(t, "a shutdown ends with time left", func() bool {
		calls := g.arrivals.Load()
		stop := harness.Start(t, s.engine)
		g.await(t, calls+1)
		began := time.Now()
		stop()
		return time.Since(began) < 7*time.Second
	})

	harness.Expect(t, s.db, true, `SELECT lease_time IS NULL FROM amends.sagas`)
	s.replica(saga.Config{}).serve(definition(func(context.Context) error { return nil }))
	s.reaches("k", saga.Completed)
}
