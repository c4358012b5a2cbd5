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
)

// reportHolding sends notes until ctx ends.
func (l *lane) reportHolding(ctx context.Context) {
	for loop.Sleep(ctx, minHoldingInterval) {
		wait := time.Hour
		if l.holds() {
			wait = holdingInterval
		}
		// A consumer whose database is away says nothing, so that its senders see that work has stopped.
		if l.noteNow.Wait(ctx, wait) && l.inbox.database.Err() == nil {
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
