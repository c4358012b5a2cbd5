package outbox_test

import (
	"context"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/test/harness"
)

func TestSeveralSendersAndSlowReplicasRepeatFewFramesAndRevokeFirst(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for _, mode := range []message.Mode{message.PubSub, message.Streams} {
		t.Run(string(mode), func(t *testing.T) {
			t.Parallel()
			s := newShop(t, outbox.Consumer{Mode: mode, ResendAfter: 5 * time.Second})
			s.Pair()
			for range 2 {
				in := inbox.New(s.Receiver, s.Net, inbox.Config{Consumer: harness.Consumer, Mode: mode, Logger: testenv.Logger(t)})
				harness.HandleSales(t, in, func(ctx context.Context, _ message.Tx, _ inbox.Message[harness.Order]) error {
					loop.Sleep(ctx, 2*time.Second)
					return ctx.Err()
				})
				harness.Start(t, in)
			}
			s.Resend()
			s.StartSender()
			s.StartSender()
			out := s.StartSender()
			harness.Exec(t, s.Sender, `SELECT count(amends.send('shop', 'Sale', json_build_object('N', n))) FROM generate_series(1, 10000) n`)

			// By then the first window would have been overdue twice.
			harness.Await(t, s.Sender, true, `SELECT coalesce(max(settle_time - create_time) > '12 seconds', false) FROM amends.history`)
			last := harness.Value[uuid.UUID](t, s.Sender, `SELECT message_id FROM amends.outbox ORDER BY id DESC LIMIT 1`)
			start := time.Now()
			s.Revoke(out, last)
			harness.Await(t, s.Sender, 1, `SELECT count(*) FROM restocks`)
			t.Log("the revoke took", time.Since(start))

			verdicts := harness.Value[int](t, s.Sender, `SELECT count(*) FROM amends.history`)
			frames := len(s.Net.Seen(harness.IsFrame))
			t.Log(frames, "frames for", verdicts, "verdicts")
			if verdicts > 2048 {
				t.Errorf("the revoke waited for %d verdicts", verdicts)
			}
			// A stall of the machine lets a share of resends through.
			if frames >= 2*(2048+verdicts) {
				t.Errorf("%d verdicts took %d frames, of which one window is still in flight", verdicts, frames)
			}
		})
	}
}

// The handler finishes messages about as fast as a busy replica's smallest reads bring them.
func TestABacklogDoesNotStayInAStreamAheadOfARevoke(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{Mode: message.Streams, ResendAfter: time.Hour})
	s.Pair()
	in := inbox.New(s.Receiver, s.Net, inbox.Config{Consumer: harness.Consumer, Mode: message.Streams, Logger: testenv.Logger(t)})
	harness.HandleSales(t, in, func(ctx context.Context, _ message.Tx, _ inbox.Message[harness.Order]) error {
		loop.Sleep(ctx, 150*time.Millisecond)
		return ctx.Err()
	}, inbox.Concurrency(16))
	harness.Start(t, in)
	out := s.StartSender()
	harness.Exec(t, s.Sender, `SELECT count(amends.send('shop', 'Sale', json_build_object('N', n))) FROM generate_series(1, 3000) n`)
	s.Net.Await(t, 2048, harness.IsFrame)
	sales := func() int { return harness.Value[int](t, s.Receiver, `SELECT count(*) FROM sales`) }
	before := sales()

	s.Revoke(out, harness.Value[uuid.UUID](t, s.Sender, `SELECT message_id FROM amends.outbox ORDER BY id DESC LIMIT 1`))

	harness.Await(t, s.Sender, 1, `SELECT count(*) FROM restocks`)
	// Behind the first window, it would wait for about 2,000.
	if n := sales() - before; n > 1700 {
		t.Errorf("the revoke waited for %d sales", n)
	}
}
