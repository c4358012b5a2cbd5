package saga_test

import (
	"database/sql"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/saga"
	"github.com/amends/amends/test/harness"
)

func TestACompensationUsesItsActionsResultAndTheCorrelationID(t *testing.T) {
	p := newPair(t, outbox.Consumer{})
	p.stock(nil)
	checkout := p.serve(steps(reserveStep(), step{Name: "pay", Do: deed("pay", refuse)}))

	harness.InTx(t, p.db, func(tx *sql.Tx) error {
		_, err := checkout.Start(message.WithCorrelationID(t.Context(), "cart-5"), tx, "a", order{ID: "a"})
		return err
	})

	expect(t, "history", story(p.reaches("a", saga.Compensated).History), `started
Reserve sent to shop
reserve done
pay rejected: no
turned round: pay was rejected: no
Release sent to shop
undo reserve done
compensated`)
	p.did("a", "")
	p.stockDid("a", "reserve release")
	harness.Expect(t, p.Receiver, "cart-5 cart-5", `SELECT string_agg(correlation_id, ' ') FROM amends.inbox`)
}

func TestASlowRemoteActionThatOutlivesItsTimeoutHasNoNetEffect(t *testing.T) {
	p := newPair(t, outbox.Consumer{})
	p.Pair()
	slow := reserveStep()
	slow.Timeout = 50 * time.Millisecond
	checkout := p.serve(steps(undoable("note"), slow))

	// Only the revoke gets through, however late a frame from before it is published.
	p.Net.Lose(func(packet harness.Packet) bool { return harness.IsFrame(packet) && !packet.Revoked })
	p.start(checkout, "early")
	late := p.Net.Await(t, 1, harness.IsFrame)[0]
	p.notes("early", "Reserve revoked")
	p.did("early", "note")
	p.stock(nil)
	p.reaches("early", saga.Compensated)
	replies := len(p.Net.Seen(harness.IsReply))
	p.Net.Repeat(t, late)
	p.Net.Await(t, replies+1, harness.IsReply)
	p.did("early", "note unnote")
	p.stockDid("early", "")
}

// applyUnheard has the stock service apply a reservation, whose verdict the saga
// hears only after it has timed out and revoked.
func (p pair) applyUnheard(checkout *saga.Saga[order]) {
	p.t.Helper()
	p.Net.Lose(harness.IsReply)
	p.stock(nil)
	p.start(checkout, "a")
	harness.Await(p.t, p.Receiver, "reserve", deedsQuery, "a")
	p.ring("a", "timeout")
	p.notes("a", "Reserve revoked")
	p.Net.Lose(nil)
}

// ring brings a timer of a waiting instance forward to now.
func (s site) ring(key, timer string) {
	s.t.Helper()
	s.await(key, "timed", func(i saga.Instance) bool { return !i.Timers[timer].IsZero() })
	harness.Exec(s.t, s.db, `
		UPDATE amends.sagas SET due_time = now(), progress = jsonb_set(progress::jsonb, ARRAY['timers', $2], to_jsonb(now()))
		WHERE key = $1`, key, timer)
}

func TestARemoteActionThatWasAppliedBeforeItsRevokeIsCompensated(t *testing.T) {
	p := newPair(t, outbox.Consumer{})
	slow := reserveStep()
	slow.Timeout = time.Hour

	p.applyUnheard(p.serve(steps(slow, undoable("ship"))))

	expect(t, "reason", p.reaches("a", saga.Compensated).Reason, "reserve timed out")
	p.stockDid("a", "reserve release")
	p.did("a", "")
}

func TestAPivotThatTimesOutAndTurnsOutAppliedGoesForward(t *testing.T) {
	p := newPair(t, outbox.Consumer{})
	pivot := step{Name: "reserve", Do: reserveStep().Do, Timeout: time.Hour, Pivot: true}

	p.applyUnheard(p.serve(steps(undoable("note"), pivot, step{Name: "ship", Do: deed("ship")})))

	if err := p.ask((*saga.Engine).Cancel, "a", ""); !errors.Is(err, saga.ErrTooLate) {
		t.Errorf("cancel after the pivot: %v", err)
	}
	p.reaches("a", saga.Completed)
	p.did("a", "note ship")
}

func TestACommandThatGoesDeadTurnsTheSagaRound(t *testing.T) {
	p := newPair(t, outbox.Consumer{MaxFailures: 2})
	p.stock(func(string, inbox.Message[order]) error { return errors.New("the shelf is on fire") })

	p.start(p.serve(steps(undoable("note"), reserveStep())), "a")

	if history := story(p.reaches("a", saga.Compensated).History); !strings.Contains(history, "Reserve failed: the shelf is on fire") {
		t.Errorf("the history lacks the cause:\n%s", history)
	}
	p.did("a", "note unnote")
	p.stockDid("a", "")
	p.Drained()
}

func TestRetryingARejectedCompensationSendsANewMessage(t *testing.T) {
	p := newPair(t, outbox.Consumer{})
	var open atomic.Bool
	p.stock(func(deed string, _ inbox.Message[order]) error {
		if deed == "release" && !open.Load() {
			return inbox.Reject("stocktaking")
		}
		return nil
	})
	p.start(p.serve(steps(undoable("note"), reserveStep(), step{Name: "pay", Do: deed("pay", refuse)})), "a")
	expect(t, "failures", story(p.reaches("a", saga.Stuck).UndoFailures), "undo reserve rejected: stocktaking")
	p.did("a", "note unnote")

	open.Store(true)
	harness.Must(t, p.ask((*saga.Engine).Retry, "a", ""))

	p.reaches("a", saga.Compensated)
	p.stockDid("a", "reserve release")
	harness.Expect(t, p.Receiver, "applied rejected", `SELECT string_agg(verdict, ' ' ORDER BY verdict) FROM amends.inbox WHERE type = 'Release'`)
}

func TestARevokeGivesWayToWhoeverHoldsItsCommand(t *testing.T) {
	p := newPair(t, outbox.Consumer{})
	p.start(p.serve(steps(reserveStep())), "k")
	p.notes("k", "Reserve sent")
	// As the outbox does before it hands a verdict to the instance.
	holder := harness.Begin(t, p.db)
	_, err := holder.ExecContext(t.Context(), `SELECT FROM amends.outbox FOR UPDATE`)
	harness.Must(t, err)

	harness.Must(t, p.ask((*saga.Engine).Cancel, "k", ""))

	harness.Await(t, p.db, true, `SELECT due_time > m.create_time + '100ms' FROM amends.sagas, amends.saga_mail m`)
	harness.Must(t, holder.Commit())
	p.stock(nil)
	p.reaches("k", saga.Compensated)
}
