package outbox_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/test/harness"
)

// A track is a running rig whose handler does nothing, or fails a negative order.
type track struct {
	*harness.Harness
	b   *testing.B
	out *outbox.Outbox
}

func newTrack(b *testing.B) track {
	r := harness.New(b, outbox.Consumer{ResendAfter: 5 * time.Second, MaxFailures: 1})
	in := inbox.New(r.Receiver, r.Net.Transport, inbox.Config{Consumer: harness.Consumer})
	harness.Must(b, inbox.Handle(in, harness.Sale, func(_ context.Context, _ message.Tx, m inbox.Message[harness.Order]) (*harness.Receipt, error) {
		if m.Payload.N < 0 {
			return nil, errors.New("this one is meant to go dead")
		}
		return nil, nil
	}))
	harness.Start(b, in)
	out := outbox.New(r.Sender, r.Net.Transport, outbox.Config{})
	harness.Start(b, out)
	r.Resend()
	return track{r, b, out}
}

// lap returns how long n messages take from their Send to being settled.
func (t track) lap(n int, options ...outbox.Option) time.Duration {
	start := time.Now()
	ids := t.SendMany(t.out, n, harness.Numbered, options...)
	// The last as a rule settles last, and is the cheapest to ask about.
	for !harness.Value[bool](t.b, t.Sender, `SELECT EXISTS (SELECT FROM amends.history WHERE message_id = $1)`, ids[n-1]) ||
		harness.Value[int](t.b, t.Sender, `SELECT count(*) FROM amends.history WHERE settle_time >= $1`, start) < n {
		time.Sleep(5 * time.Millisecond)
	}
	return time.Since(start)
}

// BenchmarkOthersBesideADeadKey times laps of 2,000 messages in turn on a clear
// outbox and on one that has 100,000 rows of the same type behind a dead one.
// It also reports how long those rows took to be put aside, which happens once.
func BenchmarkOthersBesideADeadKey(b *testing.B) {
	const behind, lap = 100_000, 2000
	free, jammed := newTrack(b), newTrack(b)
	jammed.Send(jammed.out, harness.Numbered(-1), outbox.Key("stuck"))
	harness.Await(b, jammed.Sender, "dead", `SELECT state FROM amends.outbox`)
	jammed.SendMany(jammed.out, behind, harness.Numbered, outbox.Key("stuck"))
	start := time.Now()
	for harness.Value[int](b, jammed.Sender, parkedRows) < behind {
		time.Sleep(250 * time.Millisecond)
	}
	parking := time.Since(start)
	free.lap(lap)
	jammed.lap(lap)

	var alone, beside time.Duration
	for b.Loop() {
		alone += free.lap(lap)
		beside += jammed.lap(lap)
	}
	b.ReportMetric(float64(b.N*lap)/alone.Seconds(), "alone-msg/s")
	b.ReportMetric(float64(b.N*lap)/beside.Seconds(), "beside-msg/s")
	b.ReportMetric(beside.Seconds()/alone.Seconds(), "slowdown")
	b.ReportMetric(parking.Seconds(), "parking-s")
}

// BenchmarkOneKey measures the rate of a single key, where each message waits
// for the verdict of the one before.
func BenchmarkOneKey(b *testing.B) {
	const lap = 200
	t := newTrack(b)
	for b.Loop() {
		t.lap(lap, outbox.Key("only"))
	}
	b.ReportMetric(float64(b.N*lap)/b.Elapsed().Seconds(), "msg/s")
}
