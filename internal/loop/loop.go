// Package loop holds the small parts that the engine's long-lived goroutines
// are made of.
package loop

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/amends/amends/internal/logutil"
	"github.com/amends/amends/message"
)

const (
	// Pause is the wait before trying a server again.
	Pause = 250 * time.Millisecond
	// DefaultShutdownTimeout is how long work in progress may go on after a
	// shutdown begins.
	DefaultShutdownTimeout = 5 * time.Second
)

// A Signal wakes one goroutine. Wakes that come while it is busy add up to one.
type Signal chan struct{}

// NewSignal returns a Signal that is not yet woken.
func NewSignal() Signal { return make(Signal, 1) }

// Wake never blocks.
func (s Signal) Wake() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Wait waits for a wake or for d to pass, and reports whether ctx is still
// live. A nil Signal is never woken.
func (s Signal) Wait(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-s:
	case <-timer.C:
	}
	return ctx.Err() == nil
}

// Sleep waits for d, and reports whether ctx is still live.
func Sleep(ctx context.Context, d time.Duration) bool { return Signal(nil).Wait(ctx, d) }

// Linger returns the context for work in progress, which ends one timeout after
// ctx does. A timeout that is not positive means DefaultShutdownTimeout.
func Linger(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if timeout <= 0 {
		timeout = DefaultShutdownTimeout
	}
	work, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		Sleep(work, timeout)
		cancel()
	})
	return work, func() {
		stop()
		cancel()
	}
}

// Backoff is the wait after the given number of failures: first, doubling up
// to limit, plus up to a quarter more so that simultaneous retries spread out.
func Backoff(first, limit time.Duration, failures int) time.Duration {
	wait := max(first, time.Microsecond)
	for ; failures > 1 && wait < limit; failures-- {
		wait = min(2*wait, limit)
	}
	return wait + rand.N(wait/4)
}

// Listen keeps a subscription up until ctx ends, and reports its state to outage.
func Listen(ctx context.Context, t message.Transport, ch message.Channel, outage *logutil.Outage, l message.Listener) {
	l.Refused = outage.Refused
	ready := l.Ready
	l.Ready = func() {
		outage.Set(nil)
		if ready != nil {
			ready()
		}
	}
	for {
		if err := t.Subscribe(ctx, ch, l); err != nil && ctx.Err() == nil {
			outage.Set(err)
		}
		if !Sleep(ctx, Pause) {
			return
		}
	}
}
