package saga_test

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/amends/amends/message"
	"github.com/amends/amends/saga"
	"github.com/amends/amends/test/harness"
)

func TestAnEventFromAStepReachesItsOwnInstanceOrAnother(t *testing.T) {
	s := newSite(t)
	tell := func(ctx context.Context, tx message.Tx, o *order) error {
		return s.engine.Deliver(ctx, tx, paid.New(order{ID: map[string]string{"a": "b", "b": "a", "self": "self"}[o.ID]}))
	}
	definition := steps(step{Name: "tell", Do: saga.Local(tell)}, step{Name: "wait", Do: saga.Await[order](paid, nil)})
	definition.Events = []saga.Event{saga.Correlate(paid, orderID)}
	s.start(s.register(definition), "a", "b", "self")

	harness.Start(t, s.engine)

	for _, key := range []string{"a", "b", "self"} {
		s.reaches(key, saga.Completed)
	}
	harness.Expect(t, s.db, 0, `SELECT count(*) FROM amends.saga_mail`)
}

func TestACancelFromAStepIsHeededOrRefused(t *testing.T) {
	s := newSite(t)
	cancel := func(ctx context.Context, tx message.Tx, o *order) error {
		if o.ID == "victim" {
			return nil
		}
		err := s.engine.Cancel(ctx, tx, "order", "victim", "")
		if errors.Is(err, saga.ErrTooLate) {
			return do(ctx, tx, o.ID, "refused")
		}
		return err
	}
	checkout := s.register(steps(step{Name: "only", Do: saga.Local(cancel)}))
	s.start(checkout, "victim")
	s.start(checkout, "canceller")

	harness.Start(t, s.engine)

	s.reaches("canceller", saga.Completed)
	if s.await("victim", "finished", func(i saga.Instance) bool { return i.Status.Finished() }).Status == saga.Completed {
		s.did("canceller", "refused")
	}
}

func TestAStepThatKeepsMeetingAnOutageHoldsUpNoOther(t *testing.T) {
	s := newSite(t)
	checkout := s.register(steps(step{Name: "a", Do: deed("a", func(ctx context.Context, tx message.Tx, o *order) (err error) {
		if o.ID == "foreign" {
			// As a foreign table does while its server is away.
			_, err = tx.ExecContext(ctx, `DO $$ BEGIN RAISE SQLSTATE '08001'; END $$`)
		}
		return err
	})}))
	s.start(checkout, "foreign")
	s.start(checkout, "other")

	harness.Start(t, s.engine)

	s.reaches("other", saga.Completed)
	s.did("other", "a")
}

func TestAnOutageThatEveryInstanceMeetsCountsAgainstNone(t *testing.T) {
	s, g := newSite(t), newGate(t)
	g.open()
	s.start(s.serve(steps(step{Name: "a", Do: deed("a", func(ctx context.Context, tx message.Tx, _ *order) error {
		g.pass()
		_, err := tx.ExecContext(ctx, `DO $$ BEGIN RAISE SQLSTATE '53100'; END $$`)
		return err
	})})), "a", "b")

	g.await(t, 12)

	harness.Expect(t, s.db, 0, `SELECT count(*) FROM amends.saga_history`)
}

func TestEventsKeepTheirOrderBehindOneThatIsSkipped(t *testing.T) {
	s := newSite(t)
	record := func(ctx context.Context, t *turn, o order) error {
		if o.Note == "bad" {
			return saga.Reject("no")
		}
		return do(ctx, t.Tx, o.ID, o.Note)
	}
	s.serve(saga.Machine[order]{
		Name:   "order",
		Events: []saga.Event{saga.StartOn(placed, orderID), saga.Correlate(paid, orderID)},
		States: []saga.State[order]{
			{Name: "open", On: []saga.Transition[order]{saga.On(placed, record), saga.On(paid, record).To("closed")}},
			{Name: "closed", Status: saga.Completed},
		},
	})
	s.deliver(placed.New(order{ID: "k", Note: "bad"}))
	s.deliver(placed.New(order{ID: "k", Note: "second"}))
	s.deliver(paid.New(order{ID: "k", Note: "third"}))
	s.reaches("k", saga.Stuck)

	harness.Must(t, s.ask((*saga.Engine).Skip, "k", ""))

	s.reaches("k", saga.Completed)
	s.did("k", "second third")
}

func TestInstancesThatWaitForACallAreNotRewrittenForEachFreeSlot(t *testing.T) {
	s := newSite(t).replica(saga.Config{Calls: 1, Concurrency: 1})
	keys := make([]string, 30)
	for i := range keys {
		keys[i] = strconv.Itoa(i)
	}
	s.start(s.register(steps(step{Name: "call", Do: saga.Call(func(context.Context, saga.Attempt, *order) error { return nil })})), keys...)

	harness.Start(t, s.engine)

	harness.Await(t, s.db, len(keys), `SELECT count(*) FROM amends.sagas WHERE status = 'completed'`)
	// Each is put in line, leased and finished, and may lose a race for the slot.
	harness.Expect(t, s.db, true, `SELECT avg(turn) < 6 FROM amends.sagas`)
}

func TestTheTimeoutOfAWaitIsNotThatOfItsCompensation(t *testing.T) {
	s := newSite(t)
	limit := saga.Local(func(ctx context.Context, tx message.Tx, o *order) error {
		deadline, _ := ctx.Deadline()
		return do(ctx, tx, o.ID, time.Until(deadline).Round(time.Hour).String())
	})
	definition := steps(
		step{Name: "wait", Do: saga.Await[order](paid, nil), Timeout: 72 * time.Hour, Undo: limit},
		step{Name: "fail", Do: saga.Local(refuse)})
	definition.Events = []saga.Event{saga.Correlate(paid, orderID)}
	s.start(s.serve(definition), "k")

	s.deliver(paid.New(order{ID: "k"}))

	s.reaches("k", saga.Compensated)
	s.did("k", "0s")
}

func TestProgressThatMakesNoSenseStopsOnlyItsOwnInstance(t *testing.T) {
	s := newSite(t)
	s.start(s.register(steps(undoable("a"))), "edited", "sound")
	const id = "0a000000-0000-0000-0000-000000000001"
	// A verdict comes for a command that no task has sent.
	harness.Exec(t, s.db, `UPDATE amends.sagas SET mail = 1, progress = $1 WHERE key = 'edited'`, `{"begun":true,"commands":[{"id":"`+id+`"}]}`)
	harness.Exec(t, s.db, `INSERT INTO amends.saga_mail (saga, kind, name, message_id, revoked)
		SELECT id, 'rejected', 'Reserve', $1, false FROM amends.sagas WHERE key = 'edited'`, id)

	harness.Start(t, s.engine)

	s.reaches("sound", saga.Completed)
	s.reaches("edited", saga.Stuck)
	s.notes("edited", "makes no sense")
}
