package inbox

import (
	"time"

	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/wire"
)

const (
	// Replicas that share a stream take frames freely while they hold less than
	// readAheadTime of work. After that they pause before each read, and at first take few.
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

// streamReads follows a listener's reads, to tell how long its stream has had a backlog.
type streamReads struct {
	// wanted is the size of the latest read, and received how many frames it has brought.
	wanted, received int
	// taken counts the frames since a read last emptied the stream.
	taken int
}

// framesWanted is the Room of the inbox's listener. It is based on the lane of the latest frame.
//
// A busy replica still reads, and takes more each time until the stream is empty. A revoke or a
// frame of another type would otherwise wait there behind the backlog.
func (r *receiver) framesWanted() int {
	reads := &r.reads
	reads.taken += reads.received
	if reads.received < reads.wanted {
		reads.taken = 0
	}
	reads.wanted, reads.received = 1, 0

	l := r.latest.Load()
	if l == nil {
		return reads.wanted
	}
	l.mu.Lock()
	room := l.capacity(readAheadTime) - len(l.queue.held)
	l.mu.Unlock()
	if room <= 0 {
		loop.Sleep(r.stopping, readPause)
	}
	backlogShare := (reads.taken - l.maxConcurrency()) / 8
	reads.wanted = min(max(room, backlogShare, 1), wire.ReadFrames)
	return reads.wanted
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
