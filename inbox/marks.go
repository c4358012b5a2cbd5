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
	// markGap is the least time between two writes of a mark.
	markGap = 200 * time.Millisecond
	// maxMarks bounds the sources whose marks wait to be stored.
	maxMarks = 10000
)

// marks stores what each source says is the oldest message that it holds, which
// is as far as purge may go. It writes apart from the handlers' transactions, so
// that those share no row. A mark that is lost only delays a purge.
type marks struct {
	in   *Inbox
	seen loop.Signal

	mu      sync.Mutex
	waiting map[uuid.UUID]time.Time
}

func newMarks(in *Inbox) *marks {
	return &marks{in: in, seen: loop.NewSignal(), waiting: map[uuid.UUID]time.Time{}}
}

func (m *marks) see(f *wire.Frame) {
	if f.Oldest.IsZero() {
		return
	}
	// Whatever the source says, it holds this frame's own message.
	oldest := f.Oldest
	if f.Time.Before(oldest) {
		oldest = f.Time
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.waiting) < maxMarks {
		m.waiting[f.Source] = oldest
		m.seen.Wake()
	}
}

func (m *marks) run(ctx, work context.Context) {
	for live := true; live; {
		live = m.seen.Wait(ctx, time.Hour)
		m.mu.Lock()
		waiting := m.waiting
		m.waiting = map[uuid.UUID]time.Time{}
		m.mu.Unlock()

		for source, oldest := range waiting {
			inlet := inboxsql.SourceKey{Consumer: m.in.config.Consumer, Source: source}
			err := m.in.db.InTx(work, func(tx *pg.Tx) error { return inboxsql.NoteOldest(work, tx, inlet, oldest) })
			if err != nil && work.Err() == nil && !pg.Transient(err) {
				m.in.repeats.Warn("cannot store a source's oldest message, so purge will lag", "error", err)
			}
		}
		loop.Sleep(ctx, markGap)
	}
}
