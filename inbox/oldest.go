package inbox

import (
	"context"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/inboxsql"
	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/wire"
)

const (
	// The time between two writes grows from the first to the second of these. Every
	// message reads the row, and under a held snapshot it reads each old version too.
	minWriteInterval, maxWriteInterval = 200 * time.Millisecond, 30 * time.Second
	// maxWaitingSources bounds the sources whose reports wait to be stored.
	maxWaitingSources = 10000
)

// An oldestRecorder stores the time of the oldest message that each source reports holding.
// The purge may not pass that time. It writes outside the handlers' transactions, so that
// those share no row. A report that is lost only delays a purge.
type oldestRecorder struct {
	in   *Inbox
	seen loop.Signal

	mu      sync.Mutex
	waiting map[uuid.UUID]time.Time
}

func newOldestRecorder(in *Inbox) *oldestRecorder {
	return &oldestRecorder{in: in, seen: loop.NewSignal(), waiting: map[uuid.UUID]time.Time{}}
}

func (o *oldestRecorder) note(f *wire.Frame) {
	if f.Oldest.IsZero() {
		return
	}
	// Whatever the source says, it holds this frame's own message.
	oldest := f.Oldest
	if f.Time.Before(oldest) {
		oldest = f.Time
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.waiting) < maxWaitingSources {
		o.waiting[f.Source] = oldest
		o.seen.Wake()
	}
}

func (o *oldestRecorder) run(ctx, work context.Context) {
	started := time.Now()
	for live := true; live; {
		live = o.seen.Wait(ctx, time.Hour)
		o.mu.Lock()
		waiting := o.waiting
		o.waiting = map[uuid.UUID]time.Time{}
		o.mu.Unlock()

		for source, oldest := range waiting {
			key := inboxsql.SourceKey{Consumer: o.in.config.Consumer, Source: source}
			err := o.in.db.InTx(work, func(tx *pg.Tx) error { return inboxsql.NoteOldest(work, tx, key, oldest) })
			if err != nil && work.Err() == nil && !pg.Transient(err) {
				o.in.repeats.Warn("cannot store a source's oldest message, so purge will lag", "error", err)
			}
		}
		loop.Sleep(ctx, min(max(time.Since(started)/10, minWriteInterval), maxWriteInterval))
	}
}
