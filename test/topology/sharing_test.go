package topology

import (
	"bytes"
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/redispub"
	"github.com/amends/amends/test/harness"
)

// A counter counts the frames that a transport's listeners are given from streams.
// Greetings go over pub/sub, and reach every process. Holding notes, which a slow
// machine causes, answer no frame and are not counted.
type counter struct {
	message.Transport
	frames atomic.Int64
}

func (c *counter) Subscribe(ctx context.Context, ch message.Channel, l message.Listener) error {
	if receive := l.Frame; ch.Mode == message.Streams {
		l.Frame = func(frame []byte) {
			if !bytes.Contains(frame, []byte(`"holding":`)) {
				c.frames.Add(1)
			}
			receive(frame)
		}
	}
	return c.Transport.Subscribe(ctx, ch, l)
}

func TestOnStreamsEachFrameAndEachReplyReachesOneProcess(t *testing.T) {
	t.Parallel()
	s := newSite(t, message.Streams, testenv.Redis(t).URL())
	s.resendAfter = time.Hour
	first, second, senders := &counter{Transport: s.transport}, &counter{Transport: s.transport}, &counter{Transport: s.transport}
	for _, s.transport = range []message.Transport{first, second} {
		s.replica()
	}
	s.transport = senders
	from := s.source()
	for range 3 {
		from.process()
	}
	for first.frames.Load() == 0 || second.frames.Load() == 0 {
		if from.send(20); s.sent > 1000 {
			t.Fatal("one replica gets all the frames")
		}
		s.books()
	}

	// A slow machine can cause a probe, which is one more frame and one more reply.
	sends := harness.Value[int64](t, from.direct, `SELECT sum(attempt) FROM amends.history`)
	if frames, replies := first.frames.Load()+second.frames.Load(), senders.frames.Load(); frames > sends || replies > sends {
		t.Errorf("for %d sends, two replicas heard %d frames and four senders %d replies", sends, frames, replies)
	}
}

// A hoarder takes its turns at a stream, and does nothing with the frames.
type hoarder struct {
	transport message.Transport
	channel   message.Channel
	taken     atomic.Int64
}

func (h *hoarder) Run(ctx context.Context) error {
	return h.transport.Subscribe(ctx, h.channel, message.Listener{Frame: func([]byte) { h.taken.Add(1) }})
}

func TestWhatAStuckReplicaTakesIsDoneByAnother(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := newSite(t, message.Streams, testenv.Redis(t).URL())
	stuck := &hoarder{transport: s.transport, channel: message.Channel{Name: "amends.shop.send", Mode: s.mode, Group: s.consumer}}
	harness.Start(t, stuck)
	from := s.source()
	from.send(10)
	testenv.Eventually(t, "the stuck replica has frames", func() bool { return stuck.taken.Load() > 0 })

	s.replica()
	from.send(10)
	s.books()
}

func TestFlushingOrRestartingRedisLosesNothing(t *testing.T) {
	testenv.Slow(t)
	inEachMode(t, func(t *testing.T, mode message.Mode) {
		server := testenv.Redis(t)
		s := newSite(t, mode, server.URL())
		from := s.trade()
		from.send(10)
		harness.Must(t, admin(t, server).FlushAll(t.Context()).Err())
		from.send(10)
		s.books()

		from.send(10)
		server.Kill()
		from.send(10)
		harness.Must(t, server.Start())
		s.books()
	})
}

func TestSeveralSourcesFeedOneConsumer(t *testing.T) {
	testenv.Slow(t)
	inEachMode(t, func(t *testing.T, mode message.Mode) {
		s := newSite(t, mode, testenv.Redis(t).URL())
		s.replica()
		s.replica()
		// Their rows have the same ids, and their replies share a channel.
		for _, from := range []*sender{s.source(), s.source(), s.source()} {
			from.send(15)
		}
		s.books()
		harness.Expect(t, s.db, 3, `SELECT count(DISTINCT source) FROM amends.inbox`)
	})
}

func TestDeploymentsShareARedisUnderNamespaces(t *testing.T) {
	testenv.Slow(t)
	inEachMode(t, func(t *testing.T, mode message.Mode) {
		url := testenv.Redis(t).URL()
		staging := newSite(t, mode, url, redispub.Namespace("staging"))
		staging.trade()
		newSite(t, mode, url, redispub.Namespace("production")).trade()
		staging.books()
	})
}
