package loop

import (
	"context"

	"github.com/amends/amends/internal/logutil"
)

// hookQueue is how many events may wait for a hook. More are dropped.
const hookQueue = 4096

// A Hook passes events to a user's function on a goroutine of its own, so that a
// function which is slow or panics stops no other work. A nil Hook does nothing.
type Hook[E any] struct {
	name    string
	call    func(context.Context, E)
	events  chan E
	repeats *logutil.Repeats
}

// NewHook returns a Hook that the log knows by name, or nil if call is nil.
func NewHook[E any](name string, call func(context.Context, E), repeats *logutil.Repeats) *Hook[E] {
	if call == nil {
		return nil
	}
	return &Hook[E]{name: name, call: call, events: make(chan E, hookQueue), repeats: repeats}
}

// Notify queues an event. It never blocks.
func (h *Hook[E]) Notify(event E) {
	if h == nil {
		return
	}
	select {
	case h.events <- event:
	default:
		h.repeats.Warn("a hook is too slow, so it misses events", "hook", h.name)
	}
}

// Start passes events to the function, one at a time. stop waits until the queue is
// empty, or until ctx has ended and the current call has returned.
func (h *Hook[E]) Start(ctx context.Context) (stop func()) {
	if h == nil {
		return func() {}
	}
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for ctx.Err() == nil {
			select {
			case event := <-h.events:
				h.deliver(ctx, event)
			case <-stopping:
				if len(h.events) == 0 {
					return
				}
			}
		}
	}()
	return func() {
		close(stopping)
		<-stopped
	}
}

func (h *Hook[E]) deliver(ctx context.Context, event E) {
	defer func() {
		if cause := recover(); cause != nil {
			h.repeats.Warn("a hook panicked", "hook", h.name, "cause", cause)
		}
	}()
	h.call(ctx, event)
}
