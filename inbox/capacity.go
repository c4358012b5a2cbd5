package inbox

import (
	"time"

	"github.com/amends/amends/internal/loop"
)

const (
	// Replicas that share a stream take frames freely while they hold less than
	// readAheadTime of work. After that they pause before each read, and take few.
	readAheadTime = 100 * time.Millisecond
	readPause     = 10 * time.Millisecond
)

// capacity returns how many messages the handler gets through in d, and at least one.
// The caller holds l.mu.
func (l *lane) capacity(d time.Duration) int {
	if rate := l.handler.rate; rate != nil {
		return min(l.handlerCapacity(d), int(max(min(d/rate.interval(), 1<<16), 1)))
	}
	return l.handlerCapacity(d)
}

// handlerCapacity is capacity without the rate limit.
func (l *lane) handlerCapacity(d time.Duration) int {
	if l.runTime == 0 {
		return l.maxConcurrency()
	}
	return l.maxConcurrency() * int(max(min(d/l.runTime, 1<<16), 1))
}

func (l *lane) maxConcurrency() int {
	if l.handler.grows {
		return max(l.handler.concurrency, l.receiver.maxTransactions)
	}
	return l.handler.concurrency
}

// noteRunTime keeps a moving average of the time for one message. The caller holds l.mu.
func (l *lane) noteRunTime(elapsed time.Duration, messages int) {
	each := max(elapsed/time.Duration(messages), time.Nanosecond)
	if l.runTime == 0 {
		l.runTime = each
	}
	l.runTime += (each - l.runTime) / 8
}

// framesWanted is the Room of the inbox's listener. It is based on the lane of the latest frame.
// A busy replica still reads, as the next frame may be a revoke or of another type.
func (r *receiver) framesWanted() int {
	l := r.latest.Load()
	if l == nil {
		return 1
	}
	l.mu.Lock()
	room, waiting := l.capacity(readAheadTime)-len(l.queue.held), len(l.queue.waiting)
	l.mu.Unlock()
	if room > 0 {
		return room
	}
	loop.Sleep(r.stopping, readPause)
	return max(waiting/8, 1)
}

// roomFor returns how many messages of a type this replica should claim, where there is
// no Redis. It leaves the rest to the other replicas.
func (r *receiver) roomFor(messageType string) int {
	l := r.lanes[messageType]
	if l == nil {
		return 0
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return max(l.capacity(readAheadTime)-len(l.queue.held), 0)
}
