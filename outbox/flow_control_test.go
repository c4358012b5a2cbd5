package outbox_test

import (
	"context"
	"encoding/json"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/test/harness"
)

// A consumer whose handlers wait at a gate stands for one that is slow: whatever
// happens while the gate is shut did not wait for the backlog.

func TestARevokeAndADeadlineGoBeforeTheBacklogOfASlowConsumer(t *testing.T) {
	s := newShop(t, outbox.Consumer{ResendAfter: 5 * time.Second})
	g := harness.NewGate(t)
	s.StartSeller(func(context.Context, message.Tx, inbox.Message[harness.Order]) error {
		g.Pass()
		return nil
	}, inbox.Concurrency(2), inbox.Timeout(time.Hour))
	defer g.Open()
	s.Resend()
	out := s.StartSender()
	ids := s.SendMany(out, 2500, harness.Numbered)
	g.Await(t, 2)
	harness.Await(t, s.Sender, 2048, `SELECT count(*) FROM amends.outbox WHERE attempt > 0`)
	idsWhere := func(condition string) uuid.UUID {
		return harness.Value[uuid.UUID](t, s.Sender, `SELECT message_id FROM amends.outbox WHERE `+condition+` ORDER BY id DESC LIMIT 1`)
	}

	s.Revoke(out, idsWhere(`attempt > 0`), idsWhere(`attempt = 0`))
	s.Send(out, harness.Numbered(len(ids)), outbox.Deadline(time.Now().Add(time.Second)))

	harness.Await(t, s.Sender, "deadline passed,revoked by the sender,revoked by the sender",
		`SELECT string_agg(reason, ',' ORDER BY reason) FROM restocks`)
	harness.Expect(t, s.Receiver, 0, `SELECT count(*) FROM sales`)
}

func TestMessagesThatASlowConsumerHoldsAreNotSentAgain(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	const count = 40
	s := newShop(t, outbox.Consumer{ResendAfter: 5 * time.Second})
	s.Pair()
	g := harness.NewGate(t)
	s.StartSeller(func(context.Context, message.Tx, inbox.Message[harness.Order]) error {
		g.Pass()
		return nil
	}, inbox.Concurrency(2), inbox.Timeout(time.Hour))
	s.Resend()
	out := s.StartSender()
	s.SendMany(out, count, harness.Numbered)

	harness.Await(t, s.Sender, true, `SELECT min(send_time - create_time) > '8 seconds' FROM amends.outbox`)
	// The consumer has asked for no more than it holds, so a new message waits.
	late := s.Send(out, harness.Numbered(count))
	harness.Await(t, s.Sender, true, `SELECT window_frames < $1 AND window_time > (SELECT max(create_time) FROM amends.outbox) FROM amends.flows`, count)
	if frames := s.Net.Seen(harness.FramesOf(late)); len(frames) > 0 {
		t.Error("a message was sent to a consumer that has no room")
	}
	g.Open()

	s.CheckBooks(count+1, 0)
	if frames := len(s.Net.Seen(harness.IsFrame)); frames >= 2*count {
		t.Errorf("%d messages took %d frames", count, frames)
	}
}

func TestAFrameThatIsLostBesideASlowMessageIsSentAgain(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{})
	s.Pair()
	g := harness.NewGate(t)
	s.StartSeller(func(_ context.Context, _ message.Tx, m inbox.Message[harness.Order]) error {
		if m.Payload.N == 0 {
			g.Pass()
		}
		return nil
	}, inbox.Timeout(time.Hour))
	s.Net.Lose(func(p harness.Packet) bool {
		return p.Attempt == 1 && strings.Contains(string(p.Bytes), `"data":{"N":1}`)
	})
	s.Resend()

	s.SendMany(s.StartSender(), 2, harness.Numbered)

	harness.Await(t, s.Receiver, "1", `SELECT string_agg(n::text, ',') FROM sales`)
	g.Open()
	s.CheckBooks(2, 0)
}

func TestAPeerThatSaysOnlyVerdictsGetsNoMoreThanItsWindow(t *testing.T) {
	s := newShop(t, outbox.Consumer{ResendAfter: time.Second})
	s.Resend()
	s.SendMany(s.StartSender(), 2200, harness.Numbered)
	frames := s.Net.Await(t, 2048, harness.IsFrame)

	// It answers one frame after another, for longer than they take to become overdue.
	answered := 0
	testenv.Eventually(t, "the frames are marked as overdue", func() bool {
		var reply map[string]any
		harness.Must(t, json.Unmarshal(frames[answered].Bytes, &reply))
		delete(reply, "type")
		reply["verdict"] = "applied"
		encoded, err := json.Marshal(reply)
		harness.Must(t, err)
		harness.Must(t, s.Net.Publish(t.Context(), message.Channel{Name: "amends.shop.success"}, [][]byte{encoded}))
		answered++
		return answered > 40 && harness.Value[bool](t, s.Sender, `SELECT isfinite(resend_before) FROM amends.consumers`)
	})
	harness.Await(t, s.Sender, answered, `SELECT count(*) FROM amends.history`)

	// A stall of the test lets a probe through each second.
	if sent := len(s.Net.Seen(harness.IsFrame)); sent > 2048+answered+60 {
		t.Errorf("%d verdicts brought %d frames", answered, sent)
	}
}

func TestSlowReplicasShareAStream(t *testing.T) {
	t.Parallel()
	const replicas, concurrency = 4, 4
	s := newShop(t, outbox.Consumer{Mode: message.Streams, ResendAfter: time.Hour})
	s.Pair()
	g := harness.NewGate(t)
	var started [replicas]atomic.Int32
	for i := range replicas {
		in := inbox.New(s.Receiver, s.Net, inbox.Config{Consumer: harness.Consumer, Mode: message.Streams, Logger: testenv.Logger(t)})
		harness.HandleSales(t, in, func(context.Context, message.Tx, inbox.Message[harness.Order]) error {
			started[i].Add(1)
			g.Pass()
			return nil
		}, inbox.Concurrency(concurrency), inbox.Timeout(time.Hour))
		harness.Start(t, in)
	}

	s.SendMany(s.StartSender(), 100, harness.Numbered)

	g.Await(t, replicas*concurrency)
	g.Open()
	s.CheckBooks(100, 0)
	for i := range started {
		if n := started[i].Load(); n > 60 {
			t.Errorf("one replica of %d ran %d of 100 messages", replicas, n)
		}
	}
}

func TestLargeMessagesOfTypesThatAreNotDeployedHoldUpNoOther(t *testing.T) {
	s := newShop(t, outbox.Consumer{ResendAfter: time.Hour})
	s.StartSeller(nil)
	out := s.StartSender()
	s.SendMany(out, 18, func(i int) message.Message {
		return message.Message{Type: []string{"Photo", "Scan", "Film"}[i%3], Payload: strings.Repeat("x", 1<<20-2)}
	})
	harness.Await(t, s.Sender, 3, `SELECT count(DISTINCT type) FROM amends.outbox WHERE attempt > 0`)
	// The frames stay in flight, however slow the test is.
	harness.Exec(t, s.Sender, `UPDATE amends.outbox SET send_time = now() + interval '1 hour' WHERE attempt > 0`)

	s.SendMany(out, 100, harness.Numbered)

	harness.Await(t, s.Receiver, 100, `SELECT count(*) FROM sales`)
}

func TestOldRefusalsInTheBareFormatHoldUpNoNewMessage(t *testing.T) {
	policy := barePolicy
	policy.ResendAfter = 5 * time.Second
	s := newShop(t, policy)
	harness.Exec(t, s.Sender, `
		INSERT INTO amends.outbox (consumer, type, payload, size, attempt, send_time)
		SELECT 'shop', 'ProductMessage', '{"Amount":0}', 12, 1, now() - interval '1 hour' FROM generate_series(1, 7000)`)
	in := inbox.New(s.Receiver, s.Net, inbox.Config{
		Consumer: harness.Consumer, SendChannel: policy.SendChannel, ReplyChannel: policy.ReplyChannel, Format: message.Bare,
		Logger: testenv.Logger(t),
	})
	harness.Must(t, inbox.HandleBatch(in, productMessage,
		func(_ context.Context, _ message.Tx, batch []inbox.Message[product]) ([]inbox.Outcome[message.None], error) {
			said := make([]inbox.Outcome[message.None], len(batch))
			for i, m := range batch {
				if m.Payload.Amount == 0 {
					said[i].Err = inbox.Reject("nothing to sell")
				}
			}
			return said, nil
		}))
	harness.Start(t, in)
	s.Resend()
	out := s.StartSender()
	s.Net.Await(t, 1, func(harness.Packet) bool { return true })

	s.SendMany(out, 100, func(int) message.Message { return productMessage.New(product{"Kettle", 1}) })

	harness.Await(t, s.Sender, 100, `SELECT count(*) FROM amends.history`)
	// They did not wait for the refusals to have their turns.
	harness.Expect(t, s.Sender, true, `SELECT count(*) FILTER (WHERE attempt = 1) > 2000 FROM amends.outbox`)
}

func TestWithNoResendJobTheOutboxResendsALostFrameItself(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{ResendAfter: 50 * time.Millisecond})
	s.Pair()
	s.Net.Lose(func(p harness.Packet) bool { return harness.IsFrame(p) && p.Attempt == 1 })
	s.StartSeller(nil)
	var log testenv.Log
	out := outbox.New(s.Sender, s.Net, outbox.Config{Logger: log.Logger()})
	harness.Start(t, out)

	s.Send(out, harness.Numbered(1))

	s.CheckBooks(1, 0)
	if !log.Has("resends them itself") {
		t.Errorf("the log does not say that no job runs:\n%s", &log)
	}
}

func TestARowThatCommitsLongAfterItsInsertIsSent(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{ResendAfter: time.Hour})
	s.Pair()
	s.StartSeller(nil)
	out := s.StartSender()
	slow := harness.Begin(t, s.Sender)
	_, err := slow.ExecContext(t.Context(), `SELECT amends.send('shop', 'Sale', '{"N":1}')`)
	harness.Must(t, err)
	// This one is in the outbox at once, and polls pass it for a second.
	s.Send(out, harness.Numbered(2), outbox.NotBefore(time.Now().Add(time.Second)))
	s.CheckBooks(1, 0)

	harness.Must(t, slow.Commit())

	s.CheckBooks(2, 0)
}
