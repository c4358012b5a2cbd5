package saga_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/saga"
	"github.com/amends/amends/test/harness"
)

// besideACall starts an instance whose branches run beside a call that waits at the gate.
// It returns the count of the call's runs.
func (p pair) besideACall(gate harness.Gate, branches ...step) *atomic.Int32 {
	var runs atomic.Int32
	slow := step{Name: "slow", Timeout: time.Hour, Do: saga.Call(func(_ context.Context, _ saga.Attempt, o *order) error {
		runs.Add(1)
		gate.Pass()
		o.Note = "called"
		return nil
	})}
	p.start(p.serve(steps(step{Name: "all", Parallel: append(branches, slow)})), "A1")
	gate.Await(p.t, 1)
	return &runs
}

func TestABranchTimesOutAndIsRevokedWhileACallRuns(t *testing.T) {
	p, gate := newPair(t, outbox.Consumer{}), harness.NewGate(t)
	unanswered := reserveStep()
	unanswered.Timeout = 300 * time.Millisecond
	runs := p.besideACall(gate, unanswered)

	harness.Await(t, p.db, true, `SELECT revoked FROM amends.outbox`)

	p.stock(nil)
	p.notes("A1", "reserve rejected")
	gate.Open()
	expect(t, "reason", p.reaches("A1", saga.Compensated).Reason, "reserve timed out")
	expect(t, "calls", runs.Load(), 1)
	p.stockDid("A1", "")
}

func TestARejectionStartsCompensationWhileACallRuns(t *testing.T) {
	p, gate := newPair(t, outbox.Consumer{}), harness.NewGate(t)
	p.besideACall(gate, reserveStep())

	p.stock(func(string, inbox.Message[order]) error { return inbox.Reject("sold out") })

	p.reaches("A1", saga.Compensating)
	gate.Open()
	p.reaches("A1", saga.Compensated)
}

func TestVerdictsAndRetriesAreHandledWhileACallRunsAndNoChangeIsLost(t *testing.T) {
	p, gate := newPair(t, outbox.Consumer{}), harness.NewGate(t)
	var tries atomic.Int32
	flaky := step{Name: "flaky", Retry: saga.Retry{Attempts: 3, After: 200 * time.Millisecond}}
	flaky.Do = deed("flaky", func(ctx context.Context, tx message.Tx, _ *order) error {
		switch tries.Add(1) {
		case 1:
			return errors.New("not yet")
		case 2:
			// This loses the transaction, so the failure is recorded in another.
			short, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
			defer cancel()
			return harness.Execute(short, tx, `SELECT pg_sleep(60)`)
		}
		return nil
	})
	runs := p.besideACall(gate, reserveStep(), flaky)

	p.stock(nil)

	p.notes("A1", "reserve done")
	p.notes("A1", "flaky done")
	gate.Open()
	p.reaches("A1", saga.Completed)
	harness.Expect(t, p.db, `{"ID": "A1", "Hold": 7, "Note": "called"}`, `SELECT data::jsonb::text FROM amends.sagas`)
	expect(t, "calls", runs.Load(), 1)
	p.did("A1", "flaky")
}

// lateLocal returns a local branch that puts off work until begin is called.
func lateLocal(work func(*order)) (branch step, begin func()) {
	var begun atomic.Bool
	branch = step{Name: "late", Timeout: time.Hour, Do: saga.Local(func(_ context.Context, _ message.Tx, o *order) error {
		if !begun.Load() {
			return saga.RetryAfter(200 * time.Millisecond)
		}
		work(o)
		return nil
	})}
	return branch, func() { begun.Store(true) }
}

func TestTheLeaseOutlastsALocalStepThatRunsBesideACall(t *testing.T) {
	p, callGate, localGate := newPair(t, outbox.Consumer{}), harness.NewGate(t), harness.NewGate(t)
	late, begin := lateLocal(func(*order) { localGate.Pass() })
	p.besideACall(callGate, late)

	begin()
	localGate.Await(t, 1)

	harness.Expect(t, p.db, true, `SELECT lease_time > now() + interval '50 minutes' FROM amends.sagas`)
	localGate.Open()
	harness.Await(t, p.db, true, `SELECT lease_time < now() + interval '1 minute' FROM amends.sagas`)
	callGate.Open()
	p.reaches("A1", saga.Completed)
}

func TestAnUndoGetsTheResultOfACallThatMetAConflict(t *testing.T) {
	p, gate := newPair(t, outbox.Consumer{}), harness.NewGate(t)
	late, begin := lateLocal(func(o *order) { o.Note = "local" })
	p.besideACall(gate, reserveStep(), late)
	begin()
	p.notes("A1", "late done")
	p.stock(func(string, inbox.Message[order]) error { return inbox.Reject("sold out") })
	p.reaches("A1", saga.Compensating)

	gate.Open()

	p.reaches("A1", saga.Compensated)
	harness.Expect(t, p.db, "called", `SELECT data ->> 'Note' FROM amends.sagas`)
}

func TestCallsThatAddToOneTotalAreEachRepeatedOnceAtMost(t *testing.T) {
	const elements = 12
	s, gate := newSite(t), harness.NewGate(t)
	var runs atomic.Int32
	registered := s.startBasket(basketOf(elements), saga.ForEach(lines, saga.Step[line]{
		Name: "line",
		Do: saga.Call(func(_ context.Context, _ saga.Attempt, l *line) error {
			if runs.Add(1) <= elements {
				gate.Pass()
			}
			l.Data.Total++
			return nil
		}),
	}))
	gate.Await(t, elements)

	gate.Open()

	s.reaches("A1", saga.Completed)
	_, b, err := registered.Lookup(t.Context(), "A1")
	harness.Must(t, err)
	expect(t, "total and calls", [2]int{b.Total, int(runs.Load())}, [2]int{elements, 2*elements - 1})
}

func TestAListThatIsACopyMakesTheSagaStuckBeforeAnyElementRuns(t *testing.T) {
	s := newSite(t)
	filtered := func(b *basket) []order { return slices.Clone(b.Lines[1:]) }
	record := saga.Local(func(ctx context.Context, tx message.Tx, _ *line) error { return do(ctx, tx, "A1", "line") })

	s.startBasket(basketOf(3), saga.ForEach(filtered, saga.Step[line]{Name: "line", Do: record}))

	s.reaches("A1", saga.Stuck)
	s.notes("A1", `step "line": its list function returns a copy`)
	s.did("A1", "")
}
