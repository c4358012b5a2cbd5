package outbox_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/jobs"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/test/harness"
)

// The tests that fill a window run alone. Under the race detector each takes two
// cores for seconds, and one that is starved of them spends the rest on resends.

func TestASilentConsumerGetsProbesAndThenFullFlow(t *testing.T) {
	testenv.Slow(t)
	const window, backlog = 2048, 2500
	s := newShop(t, outbox.Consumer{ResendAfter: time.Second})
	s.StartSender()
	s.Resend()
	s.SendMany(s.StartSender(), backlog, harness.Numbered)

	harness.Await(t, s.Sender, true, `SELECT probe_time > '-infinity' FROM amends.flows`)
	before := len(s.Net.Seen(harness.IsFrame))
	frames := s.Net.Await(t, before+2, harness.IsFrame)
	ids := map[uuid.UUID]bool{}
	for _, frame := range frames {
		ids[frame.ID] = true
	}
	if len(frames) > window+20 || len(ids) != len(frames) {
		t.Errorf("a silent consumer got %d frames of %d messages", len(frames), len(ids))
	}

	s.StartSeller(nil)

	s.CheckBooks(backlog, 0)
}

func TestUnansweredBytesStayUnderRedissBufferLimit(t *testing.T) {
	s := newShop(t, outbox.Consumer{ResendAfter: time.Hour})
	s.SendMany(s.Outbox(), 16, func(int) message.Message { return harness.Sale.New(harness.Order{Note: strings.Repeat("x", 700<<10)}) })

	for range 3 {
		harness.Must(t, s.Outbox().Flush(t.Context()))
		// The frames stay in flight, however slow the test is.
		harness.Exec(t, s.Sender, `UPDATE amends.outbox SET send_time = now() + interval '1 hour' WHERE attempt > 0`)
	}

	// One flow gets half of 6 MiB, and may overshoot by a frame.
	if sent := len(s.Net.Seen(harness.IsFrame)); sent != 5 {
		t.Errorf("%d frames of 700 KiB are unanswered", sent)
	}
}

func TestATypeThatNoReplicaKnowsHoldsUpNoOtherAndAppliesAfterTheDeploy(t *testing.T) {
	testenv.Slow(t)
	s := newShop(t, outbox.Consumer{MaxFailures: 1})
	stopOld := harness.Start(t, func() harness.Runner {
		in := s.Inbox()
		harness.Must(t, inbox.Handle(in, ping, func(context.Context, message.Tx, inbox.Message[int]) (message.None, error) { return nil, nil }))
		return in
	}())
	out := s.StartSender()
	s.Resend()
	s.SendMany(out, 2200, harness.Numbered)
	harness.Await(t, s.Sender, true, `SELECT probe_time > '-infinity' FROM amends.flows`)

	s.SendMany(out, 100, ping.New)
	harness.Await(t, s.Sender, 100, `SELECT count(*) FROM amends.history`)
	stopOld()
	s.StartSeller(nil)

	s.Drained()
	harness.Expect(t, s.Receiver, 2200, `SELECT count(*) FROM sales`)
}

var ping = message.Define[int, message.None]("Ping")

func TestDrainResendsAndGoesOnUntilNothingIsUnanswered(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]jobs.DrainConfig{"what is due": {}, "everything now": {Now: true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var policy outbox.Consumer
			if config.Now {
				policy.ResendAfter = time.Hour
			}
			s := newShop(t, policy)
			s.SendMany(s.Outbox(), 300, harness.Numbered)
			harness.Must(t, s.Outbox().Flush(t.Context()))
			s.StartSeller(nil)

			harness.Must(t, jobs.Drain(t.Context(), s.Sender, s.Outbox(), config))

			harness.Expect(t, s.Sender, 0, `SELECT count(*) FROM amends.outbox`)
			s.CheckBooks(300, 0)
		})
	}
}

func TestDrainFailsIfTheConsumerStaysSilent(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{})
	s.Send(s.Outbox(), harness.Numbered(1))

	err := jobs.Drain(t.Context(), s.Sender, s.Outbox(), jobs.DrainConfig{Silence: 300 * time.Millisecond})

	if err == nil || !strings.Contains(err.Error(), `"shop" has not answered`) {
		t.Errorf("Drain gives %v", err)
	}
	harness.Expect(t, s.Sender, "pending", `SELECT state FROM amends.outbox`)
}

func TestAnOutboxThatStartedWithNoConsumerServesOneThatAnotherProcessDeclares(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{})
	harness.Exec(t, s.Sender, `DELETE FROM amends.consumers`)
	s.StartSeller(nil)
	s.StartSender()

	other := s.Outbox()
	harness.Must(t, other.Declare(t.Context(), outbox.Consumer{Name: harness.Consumer}))
	s.Send(other, harness.Numbered(1))

	s.Drained()
	s.CheckBooks(1, 0)
}

func TestDeclaringChangesOnlyWhatItNames(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{MaxFailures: 3, SendChannel: "orders"})
	harness.Exec(t, s.Sender, `UPDATE amends.consumers SET paused = true`)
	out := s.Outbox()
	s.Send(out, harness.Numbered(1))

	harness.Must(t, out.Declare(t.Context(), outbox.Consumer{Name: harness.Consumer, RetryAfter: time.Minute}))
	reformat := out.Declare(t.Context(), outbox.Consumer{Name: harness.Consumer, Format: message.Bare, BareType: harness.Sale.Name()})
	harness.Must(t, out.Flush(t.Context()))

	harness.Expect(t, s.Sender, "orders amends.shop.success 3 00:01:00 t cloudevents",
		`SELECT concat_ws(' ', send_channel, reply_channel, max_failures, retry_after, paused, format) FROM amends.consumers`)
	harness.Expect(t, s.Sender, 0, `SELECT attempt FROM amends.outbox`)
	if reformat == nil || !strings.Contains(reformat.Error(), "while messages remain") {
		t.Errorf("a change of format gives %v", reformat)
	}
}
