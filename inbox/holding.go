package inbox

import (
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/wire"
)

// A consumer tells its senders which messages it has held for long, so that they
// are not taken for lost, and how many more it can take.

const (
	// holdingInterval is the time between a lane's notes, and how long a message is held
	// before the first. A sender takes a frame for lost after five seconds.
	holdingInterval = 1500 * time.Millisecond
	// minHoldingInterval is the least time between notes that a repeated frame asks for.
	minHoldingInterval = 100 * time.Millisecond
	// queueTime is how much work a lane asks to have.
	queueTime = 4 * time.Second

	// Replicas that share a stream take frames freely while they hold less than
	// readAheadTime of work. After that they pause before each read, and take few.
	readAheadTime = 100 * time.Millisecond
	readPause     = 10 * time.Millisecond
)

// reportHolding sends notes until ctx ends.
func (l *lane) reportHolding(ctx context.Context) {
	for loop.Sleep(ctx, minHoldingInterval) {
		wait := time.Hour
		if l.holds() {
			wait = holdingInterval
		}
		if l.noteNow.Wait(ctx, wait) {
			l.receiver.reply(ctx, l.holdingNotes())
		}
	}
}

func (l *lane) holds() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.timed = len(l.queue.held) > 0
	return l.timed
}

// holdingNotes returns a note for each source that has repeated a held message, or
// has one that is held for long. A note lists all of that source's messages.
func (l *lane) holdingNotes() (notes []wire.Reply) {
	l.mu.Lock()
	defer l.mu.Unlock()
	due := map[uuid.UUID]bool{}
	for _, d := range l.queue.held {
		if d.repeated || time.Since(d.arrived) >= holdingInterval {
			due[d.frame.Source], d.repeated = true, false
		}
	}
	if len(due) == 0 {
		return nil
	}
	room := (max(l.capacity(queueTime), 2*l.maxConcurrency()) - len(l.queue.held)) / len(due)
	bySource := map[uuid.UUID]*wire.Holding{}
	for _, d := range l.queue.held {
		source := d.frame.Source
		if !due[source] {
			continue
		}
		if bySource[source] == nil || len(bySource[source].IDs) == wire.MaxHolding {
			bySource[source] = &wire.Holding{Room: room}
			notes = append(notes, wire.Reply{Header: d.frame.Header, Holding: bySource[source]})
		}
		bySource[source].IDs = append(bySource[source].IDs, d.frame.ID)
	}
	return notes
}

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
