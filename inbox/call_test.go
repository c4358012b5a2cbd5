package inbox_test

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
	"github.com/amends/amends/test/harness"
)

var charge = message.Define[int, string]("Charge")

const verdicts = `SELECT string_agg(concat_ws(' ', payload, verdict, result, reason), ',' ORDER BY id) FROM amends.history`

// cashier starts a replica that sells, and charges by a call.
func (s shop) cashier(call func(context.Context, inbox.Message[int]) (string, error), options ...inbox.Option) (stop func()) {
	s.t.Helper()
	in := s.Inbox()
	harness.HandleSales(s.t, in, nil)
	harness.Must(s.t, inbox.HandleCall(in, charge, call, options...))
	return harness.Start(s.t, in)
}

func (s shop) payer() *outbox.Outbox {
	s.t.Helper()
	out := s.Outbox()
	harness.Must(s.t, outbox.OnRejected(out, charge, func(context.Context, message.Tx, outbox.Rejected[int]) error { return nil }))
	harness.Start(s.t, out)
	return out
}

func TestASlowCallHoldsNoTransactionNorOtherTypeAndOnlyAnUnbegunOneIsRevoked(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{})
	g := harness.NewGate(t)
	s.cashier(func(context.Context, inbox.Message[int]) (string, error) {
		g.Pass()
		return "paid", nil
	}, inbox.Concurrency(1))
	s.Resend()
	out := s.payer()
	begun := s.Send(out, charge.New(1))
	g.Await(t, 1)
	queued := s.Send(out, charge.New(2))
	s.Net.Await(t, 1, harness.FramesOf(queued))
	harness.Await(t, s.Receiver, 0, `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND state = 'idle in transaction'`)

	s.Revoke(out, begun, queued)
	s.Send(out, harness.Numbered(3))
	harness.Await(t, s.Sender, `2 rejected revoked by the sender,{"N":3} applied {"N":3}`, verdicts)
	g.Open()

	s.Drained()
	harness.Expect(t, s.Sender, `1 applied "paid",2 rejected revoked by the sender,{"N":3} applied {"N":3}`, verdicts)
	if calls := len(g.Reached); calls != 1 {
		t.Errorf("there were %d calls", calls)
	}
}

func TestARevokeOfACallThatTimedOutRunsItToAVerdictUnderTheSameKey(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{MaxFailures: 1, ResendAfter: time.Hour})
	// A timeout that meets a slow ping counts as an outage, and the call is made again.
	var keys []string
	stop := s.cashier(func(ctx context.Context, m inbox.Message[int]) (string, error) {
		if keys = append(keys, m.IdempotencyKey()); m.Attempt == 1 {
			<-ctx.Done()
			return "", inbox.Reject("no answer, which proves nothing")
		}
		return "paid", nil
	}, inbox.Timeout(3*time.Second), inbox.Concurrency(1))
	out := s.payer()
	id := s.Send(out, charge.New(1))
	harness.Await(t, s.Sender, true, `SELECT state = 'dead' AND error LIKE '%timed out%' FROM amends.outbox`)

	s.Revoke(out, id)
	s.Drained()
	stop()
	// This replica's rejection races no short timeout.
	var other string
	stop = s.cashier(func(_ context.Context, m inbox.Message[int]) (string, error) {
		other = m.IdempotencyKey()
		return "", inbox.Reject("declined")
	})
	s.Send(out, charge.New(2))

	harness.Await(t, s.Sender, `1 applied "paid",2 rejected declined`, verdicts)
	stop()
	if len(keys) < 2 || slices.Min(keys) != slices.Max(keys) || keys[0] == other {
		t.Errorf("the keys are %s, and for another message %s", keys, other)
	}
}

func TestACallIsTakenOverOnceACrashedReplicasLeaseEnds(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{ResendAfter: 50 * time.Millisecond})
	var calls atomic.Int32
	for range 2 {
		s.cashier(func(context.Context, inbox.Message[int]) (string, error) {
			calls.Add(1)
			return "paid", nil
		})
	}
	id := s.Send(s.Outbox(), charge.New(1))
	harness.Exec(t, s.Receiver, `
		INSERT INTO amends.inbox (message_id, source, consumer, type, message_time, lease_time)
		VALUES ($1, $2, 'shop', 'Charge', now(), now() + interval '1 hour')`,
		id, harness.Value[string](t, s.Sender, `SELECT source FROM amends.identity`))
	s.Resend()
	s.Revoke(s.payer(), id)
	s.Net.Await(t, 3, harness.IsFrame)
	if replies := s.Net.Seen(harness.IsReply); len(replies) > 0 || calls.Load() > 0 {
		t.Fatalf("under the lease there were %d calls and the replies %v", calls.Load(), replies)
	}

	harness.Exec(t, s.Receiver, `UPDATE amends.inbox SET lease_time = now()`)

	harness.Await(t, s.Sender, `1 applied "paid"`, verdicts)
	if calls.Load() != 1 {
		t.Errorf("there were %d calls", calls.Load())
	}
}

// A brittle payload's decoder panics, or tries to give a verdict.
type brittle struct{}

func (*brittle) UnmarshalJSON(data []byte) error {
	switch string(data) {
	case `"panic"`:
		panic("boom")
	case `"reject"`:
		return inbox.Reject("not a decoder's to say")
	}
	return nil
}

func TestAPayloadWhoseDecodingPanicsFailsAloneInEveryFormOfHandler(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{MaxFailures: 1})
	named := message.Define[brittle, message.None]
	in := s.Inbox()
	harness.Must(t, errors.Join(
		inbox.Handle(in, named("one"), func(context.Context, message.Tx, inbox.Message[brittle]) (message.None, error) { return nil, nil }),
		inbox.HandleCall(in, named("call"), func(context.Context, inbox.Message[brittle]) (message.None, error) { return nil, nil }),
		inbox.HandleBatch(in, named("batch"), func(context.Context, message.Tx, []inbox.Message[brittle]) ([]inbox.Outcome[message.None], error) {
			return nil, nil
		}),
	))
	harness.Start(t, in)

	s.SendMany(s.StartSender(), 30, func(i int) message.Message {
		return message.Message{Type: []string{"one", "call", "batch"}[i%3], Payload: map[int]string{5: "panic", 6: "reject"}[i/3]}
	})

	harness.Await(t, s.Sender, "6 dead", `SELECT count(*) || ' ' || string_agg(DISTINCT state, ' ') FROM amends.outbox`)
	harness.Expect(t, s.Sender, 3, `SELECT count(*) FROM amends.outbox WHERE error LIKE '%panicked: boom'`)
	// No call is marked as begun, so all six can still be revoked.
	harness.Expect(t, s.Receiver, 24, `SELECT count(*) FROM amends.inbox`)
}
