package saga

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/attempt"
	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/report"
	"github.com/amends/amends/internal/store"
	"github.com/amends/amends/saga/internal/core"
)

const (
	// Nobody tells the engine of a caller's commit, so it looks after firstLook,
	// and then at doubling gaps up to pollGap.
	firstLook = time.Millisecond
	pollGap   = 100 * time.Millisecond
	// floorLag is how far a claim between two polls looks back.
	floorLag = 250 * time.Millisecond
	// stagger is how long a round that is not full runs before another starts beside it. Many
	// small transactions cost more than they save.
	stagger = 20 * time.Millisecond
	// choreGap is how often the engine says that it is there, and looks for dead commands.
	choreGap = time.Second
)

// A dispatcher is one run of an Engine. It starts rounds, and owns their
// goroutines and those of their calls.
type dispatcher struct {
	*Engine
	group sync.WaitGroup
	// stopping is closed once no more calls should begin.
	stopping <-chan struct{}
	// patience is the longest that a job may hold a transaction.
	patience time.Duration

	// Only claim touches these, and source is set before any round needs it.
	source uuid.UUID
	first  int // which definition is asked first; they take turns
	// floor lets claims step over the index entries of recent moves. Every
	// pollGap, one claim looks from the very start.
	floor, polled time.Time

	mu sync.Mutex
	// alone is how many instances still get a round each, after a shared one
	// failed. So trouble is only ever laid on an instance that ran alone.
	alone int
}

func newDispatcher(e *Engine) *dispatcher {
	d := &dispatcher{Engine: e, patience: attempt.DefaultTimeout}
	for _, s := range e.served {
		for _, step := range s.Steps {
			if step.Do.Kind == core.Local {
				d.patience = max(d.patience, step.Timeout)
			}
			if step.Undo.Kind == core.Local {
				d.patience = max(d.patience, step.UndoTimeout)
			}
		}
	}
	return d
}

func (d *dispatcher) run(ctx, work context.Context) {
	d.stopping = ctx.Done()
	defer d.group.Wait()
	d.group.Go(func() {
		pool := report.Pool{Log: d.log, Stats: d.db.Stats}
		for live := true; live; live = loop.Sleep(ctx, choreGap) {
			pool.Check()
			d.database.Check(ctx, d.chores)
		}
	})

	rounds := make(chan struct{}, d.config.Concurrency)
	for gap := firstLook; ; {
		select {
		case rounds <- struct{}{}:
		case <-ctx.Done():
			return
		}
		found, ended := make(chan int, 1), loop.NewSignal()
		d.group.Go(func() {
			defer func() { <-rounds }()
			defer ended.Wake()
			d.playDue(work, found)
		})
		if n := <-found; n > 0 {
			if gap = firstLook; n < maxJobs {
				ended.Wait(ctx, stagger)
			}
			continue
		}
		select {
		case <-d.expected:
			gap = firstLook
			loop.Sleep(ctx, firstLook)
		case <-time.After(gap):
			gap = min(2*gap, pollGap)
		case <-ctx.Done():
			return
		}
	}
}

// takeSlot reports whether a call of s may begin. Whoever gets a slot frees it.
func (d *dispatcher) takeSlot(s *served) bool {
	select {
	case <-d.stopping:
		return false
	default:
	}
	select {
	case s.slots <- struct{}{}:
		return true
	default:
		return false
	}
}

func (d *dispatcher) chores(ctx context.Context) error {
	versions := make([]store.SagaVersion, len(d.served))
	for i, s := range d.served {
		versions[i] = s.version()
	}
	err := d.db.InTx(ctx, func(tx *store.Tx) error { return tx.NoteServing(ctx, versions) })
	if err == nil {
		err = d.db.InTx(ctx, func(tx *store.Tx) error {
			// A round locks an instance and then its command, and this the reverse.
			tx.LimitLockWait(attempt.SharedLockWait)
			return d.giveUpDead(ctx, tx)
		})
	}
	if store.Contended(err) {
		return nil
	}
	return err
}

// playDue plays a round with whatever is due, and tells found, as soon as it
// knows, how much that is.
func (d *dispatcher) playDue(ctx context.Context, found chan<- int) {
	defer close(found)
	r := &round{dispatcher: d}
	err := r.play(ctx, func(tx *store.Tx) ([]store.Saga, error) {
		rows, err := d.claim(ctx, tx)
		found <- len(rows)
		return rows, err
	})
	switch {
	case err == nil || ctx.Err() != nil || len(r.rows) == 0 && store.Transient(err):
		return
	case r.culprit != nil:
		// Its failure has cost the transaction, and so needs one of its own.
		err = (&round{dispatcher: d, known: r.culprit}).playAgain(ctx, r.culprit.row)
	case len(r.rows) > 1:
		d.mu.Lock()
		defer d.mu.Unlock()
		d.alone = len(r.rows)
		return
	}
	switch {
	case err == nil:
	case len(r.rows) == 0:
		d.repeats.Warn("cannot advance sagas; retrying", "error", err)
	case len(r.rows) == 1:
		d.postpone(ctx, &r.rows[0], err)
	}
}

// postpone sends an instance whose round has failed to the back of the line. What
// looks like an outage may be that instance's alone, as with a foreign table.
func (d *dispatcher) postpone(ctx context.Context, row *store.Saga, cause error) {
	err := d.db.InTx(ctx, func(tx *store.Tx) error { return tx.PostponeSaga(ctx, row.ID, row.Turn, loop.Pause) })
	switch {
	case err != nil:
		// It is still first in line, and trying at once would spin.
		loop.Sleep(ctx, loop.Pause)
	case !store.Contended(cause):
		d.repeats.Warn("cannot advance a saga; retrying", "saga", row.Name, "key", row.Key, "correlation_id", row.CorrelationID, "error", cause)
	}
}

// claim locks due instances. One dispatcher makes one claim at a time.
func (d *dispatcher) claim(ctx context.Context, tx *store.Tx) ([]store.Saga, error) {
	queues, floor, limit := d.nextClaim()
	rows, err := tx.LockDueSagas(ctx, queues, floor, limit)
	if err != nil || len(rows) == 0 {
		return nil, err
	}
	if d.source == uuid.Nil {
		if d.source, err = tx.Source(ctx); err != nil {
			return nil, err
		}
	}
	if floor.IsZero() {
		d.floor = rows[0].Now.Add(-floorLag)
		for i := range rows {
			if rows[i].DueTime.Before(d.floor) {
				d.floor = rows[i].DueTime
			}
		}
	}
	return rows, nil
}

func (d *dispatcher) nextClaim() (queues []store.SagaQueue, floor time.Time, limit int) {
	d.first = (d.first + 1) % max(len(d.served), 1)
	for _, s := range slices.Concat(d.served[d.first:], d.served[:d.first]) {
		// Any more than there are slots for would only lose their places in line.
		if free := cap(s.slots) - len(s.slots); free > 0 {
			queues = append(queues, store.SagaQueue{SagaVersion: s.version(), Starved: true, Limit: free})
		}
		queues = append(queues, store.SagaQueue{SagaVersion: s.version(), Limit: maxJobs})
	}
	if time.Since(d.polled) >= pollGap {
		d.floor, d.polled = time.Time{}, time.Now()
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	if d.alone > 0 {
		d.alone--
		return queues, d.floor, 1
	}
	return queues, d.floor, maxJobs
}
