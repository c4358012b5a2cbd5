package inbox

import (
	"context"
	"sync"
	"time"

	"github.com/amends/amends/internal/loop"
)

const (
	// Replies are published at once, until busyReplies have come in one gatherTime. They
	// are then gathered for that long, as a round trip to Redis costs more than a handler may.
	gatherTime  = 5 * time.Millisecond
	busyReplies = 4
)

// A replyBuffer lets the replies of many small transactions share a round trip.
type replyBuffer struct {
	mu      sync.Mutex
	waiting [][]byte
	// gathering means that a caller of gather is about to take the waiting replies.
	gathering   bool
	periodStart time.Time
	calls       int
}

// gather returns the replies that the caller should publish: its own, with any that come
// while it waits. It returns none if another caller is to publish them.
func (b *replyBuffer) gather(ctx context.Context, replies [][]byte) [][]byte {
	b.mu.Lock()
	if time.Since(b.periodStart) >= gatherTime {
		b.periodStart, b.calls = time.Now(), 0
	}
	b.calls++
	if b.gathering {
		b.waiting = append(b.waiting, replies...)
		b.mu.Unlock()
		return nil
	}
	if b.calls <= busyReplies {
		b.mu.Unlock()
		return replies
	}
	b.gathering, b.waiting = true, replies
	b.mu.Unlock()

	loop.Sleep(ctx, gatherTime)
	b.mu.Lock()
	defer b.mu.Unlock()
	replies, b.waiting, b.gathering = b.waiting, nil, false
	b.periodStart = time.Now()
	if len(replies) <= busyReplies {
		b.calls = 0
	} else {
		b.calls = busyReplies
	}
	return replies
}
