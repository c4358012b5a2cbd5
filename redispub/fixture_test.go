package redispub_test

import (
	"bytes"
	"context"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/amends/amends/internal/servers"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/redispub"
)

const (
	// shortTimeout is for tests that have to sit one out. A live server must
	// answer a ping in three quarters of it, even on a busy machine.
	shortTimeout = 5 * time.Second
	waitTimeout  = time.Minute
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A fixture is a test with a Redis of its own and a channel on it.
type fixture struct {
	*testing.T
	redis   *servers.Redis
	channel message.Channel
}

func newFixture(t *testing.T, mode message.Mode) *fixture {
	t.Helper()
	return &fixture{T: t, redis: testenv.Redis(t), channel: message.Channel{Name: "channel.Send", Mode: mode, Group: "sell"}}
}

func (r *fixture) open(opts ...redispub.Option) *redispub.Transport {
	r.Helper()
	return r.openURL(r.redis.URL(), opts...)
}

func (r *fixture) openURL(url string, opts ...redispub.Option) *redispub.Transport {
	r.Helper()
	transport, err := redispub.Open(url, append([]redispub.Option{redispub.Timeout(waitTimeout)}, opts...)...)
	r.must(err)
	r.Cleanup(func() { r.must(transport.Close()) })
	return transport
}

// A subscription is a call of Subscribe in progress. Its listener blocks until
// the test takes the frame.
type subscription struct {
	*fixture
	cancel context.CancelFunc
	ready  chan struct{}
	frames chan []byte
	ended  chan error
	// refused gets the cause of each refusal.
	refused chan error
}

func (r *fixture) subscribe(transport message.Transport, ch message.Channel) *subscription {
	ctx, cancel := context.WithCancel(r.Context())
	s := &subscription{fixture: r, cancel: cancel, ready: make(chan struct{}), frames: make(chan []byte), ended: make(chan error, 1)}
	s.refused = make(chan error, 16)
	go func() {
		s.ended <- transport.Subscribe(ctx, ch, message.Listener{
			Ready:   func() { close(s.ready) },
			Refused: func(cause error) { s.refused <- cause },
			Frame: func(frame []byte) {
				select {
				case s.frames <- frame:
				case <-ctx.Done():
				}
			},
		})
	}()
	return s
}

// listen subscribes and waits until the subscription is ready.
func (r *fixture) listen(transport message.Transport, ch message.Channel) *subscription {
	r.Helper()
	s := r.subscribe(transport, ch)
	next(s, s.ready)
	return s
}

func next[T any](s *subscription, from <-chan T) (value T) {
	s.Helper()
	select {
	case value = <-from:
	case err := <-s.ended:
		s.Fatalf("the subscription ended: %v", err)
	case <-time.After(waitTimeout):
		s.Fatal("the subscription is silent")
	}
	return value
}

// expect takes all the frames before it compares any, as a listener may keep them.
func (s *subscription) expect(want ...[]byte) {
	s.Helper()
	got := make([][]byte, len(want))
	for i := range got {
		got[i] = next(s, s.frames)
	}
	for i := range got {
		if !bytes.Equal(got[i], want[i]) {
			s.Fatalf("frame %d is %.40q, want %.40q", i, got[i], want[i])
		}
	}
}

// result waits for Subscribe to return.
func (s *subscription) result() (err error) {
	s.Helper()
	select {
	case err = <-s.ended:
	case <-time.After(waitTimeout):
		s.Fatal("Subscribe has not returned")
	}
	return err
}

func (r *fixture) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *fixture) mustFail(err error, want string) {
	r.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		r.Fatalf("got error %v, want one that says %q", err, want)
	}
}
