package outbox

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/logutil"
	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/internal/pg"
)

const (
	// pollGap bounds the wait of a row that this process was not told of.
	pollGap = 90 * time.Millisecond
	// reviewGap is how often a poll also looks for passed deadlines and overdue
	// rows, while it finds none.
	reviewGap = 250 * time.Millisecond
	// rosterAge is how long a change to a consumer by another process can go unseen.
	rosterAge = time.Second
	// sweepLimit bounds the rows that one poll expires or strands.
	sweepLimit = 2000
	// neglectGrace is how long a row may be overdue before the resend job is missed.
	neglectGrace = 2 * time.Second
)

// A roster is the part of the database's state that seldom changes.
type roster struct {
	read time.Time
	// reviewed is when a poll last found no deadline passed and no row overdue.
	reviewed  time.Time
	source    uuid.UUID
	consumers []outboxsql.Consumer
	routes    []outboxsql.Flow
}

func (r *roster) has(consumer string) bool {
	return slices.ContainsFunc(r.consumers, func(c outboxsql.Consumer) bool { return c.Name == consumer })
}

// A sighting is the work that one poll found.
type sighting struct {
	heads   []outboxsql.Head
	floor   pg.Floor
	arrears []outboxsql.Arrear
}

// Run publishes committed messages, hears replies and settles, until ctx ends.
// It rides out outages of either server. At the end it finishes the work in
// progress, within the ShutdownTimeout, and returns nil.
func (o *Outbox) Run(ctx context.Context) error {
	o.mu.Lock()
	running := o.links != nil
	if !running {
		o.sealed, o.links = true, map[string]*link{}
	}
	o.mu.Unlock()
	if running {
		return errors.New("the outbox is already running")
	}

	o.database.Reset()
	work, cancel := loop.Linger(ctx, o.shutdownTimeout)
	defer cancel()
	var group sync.WaitGroup
	group.Go(func() { o.guard.Run(ctx) })
	if len(o.handlers) > 0 {
		group.Go(func() { newSettler(o).run(ctx, work) })
	}
	var r roster
	var nudged time.Time // when the settler was last told to look
	var busy bool        // whether the last poll found rows to send, as the next likely will
	var stored bool      // whether the OnApplied handlers are stored
	pool := logutil.Pool{Log: o.log, Stats: o.db.Stats}
	for ctx.Err() == nil {
		pool.Check()
		o.database.Check(ctx, func(ctx context.Context) error {
			if !stored {
				if err := o.storeAppliedHandlers(ctx); err != nil {
					return err
				}
				stored = true
			}
			if !busy && o.idle(ctx, &r) {
				return o.db.CheckDisk(ctx)
			}
			if time.Since(nudged) >= settleGap {
				nudged = time.Now()
				o.unsettled.Wake()
			}
			seen, err := o.poll(ctx, &r)
			if busy = len(seen.heads) > 0; err != nil {
				// Only a whole poll can show that the trouble is over.
				r.read = time.Time{}
				return err
			}
			o.relink(&r, func(l *link) { l.start(ctx, work, &group) })
			o.assign(seen)
			return o.db.CheckDisk(ctx)
		})
		select {
		case <-o.declared:
			r.read = time.Time{}
		case <-time.After(pollGap):
		case <-ctx.Done():
		}
	}
	group.Wait()

	o.mu.Lock()
	defer o.mu.Unlock()
	o.links = nil
	return nil
}

// Ready returns nil while Run can reach the database and listens for every
// consumer's replies, and otherwise what is amiss. A copy of a database is not ready.
func (o *Outbox) Ready() error {
	o.mu.RLock()
	defer o.mu.RUnlock()
	if o.links == nil {
		return errors.New("the outbox is not running")
	}
	problems := []error{o.database.Err()}
	for _, l := range o.links {
		problems = append(problems, l.transport.Err())
	}
	return o.guard.Explain(problems...)
}

// idle reports that a poll would find nothing, at a fraction of a poll's cost.
// Any trouble is left for the poll to meet and report.
func (o *Outbox) idle(ctx context.Context, r *roster) bool {
	if time.Since(r.read) >= rosterAge {
		return false
	}
	busy, err := outboxsql.HasWork(ctx, o.db)
	return err == nil && !busy
}

// poll looks for work from the very start of the outbox, and refreshes r if it
// is old.
func (o *Outbox) poll(ctx context.Context, r *roster) (seen sighting, err error) {
	err = o.db.InTx(ctx, func(tx *pg.Tx) (err error) {
		if time.Since(r.reviewed) >= reviewGap {
			if seen.arrears, err = r.review(ctx, tx); err != nil {
				return err
			}
		}
		if seen.heads, seen.floor, err = outboxsql.Heads(ctx, tx); err != nil {
			return err
		}
		// The roster is read after the heads, so a consumer that it lacks was
		// not merely declared a moment ago.
		stranger := func(h outboxsql.Head) bool { return !r.has(h.Consumer) }
		if time.Since(r.read) < rosterAge && !slices.ContainsFunc(seen.heads, stranger) {
			return nil
		}
		if err = o.readRoster(ctx, tx, r); err != nil {
			return err
		}
		for _, head := range seen.heads {
			if err == nil && stranger(head) {
				_, err = outboxsql.MarkUndeclaredDead(ctx, tx, head.Flow, "its consumer is not declared", sweepLimit)
			}
		}
		return err
	})
	return seen, err
}

// review revokes the rows whose deadlines have passed, and returns the flows that
// are in arrears.
func (r *roster) review(ctx context.Context, tx *pg.Tx) ([]outboxsql.Arrear, error) {
	expired, err := outboxsql.Expire(ctx, tx, sweepLimit)
	if err != nil {
		return nil, err
	}
	arrears, err := outboxsql.Arrears(ctx, tx, maxPatience, crowd)
	if err == nil && expired+len(arrears) == 0 {
		r.reviewed = time.Now()
	}
	return arrears, err
}

func (o *Outbox) readRoster(ctx context.Context, tx *pg.Tx, r *roster) (err error) {
	fresh := roster{read: time.Now(), reviewed: r.reviewed}
	if fresh.source, err = outboxsql.Source(ctx, tx); err != nil {
		return err
	}
	if fresh.consumers, err = outboxsql.Consumers(ctx, tx); err != nil {
		return err
	}
	if fresh.routes, err = outboxsql.Routes(ctx, tx); err != nil {
		return err
	}
	*r = fresh

	neglected, err := outboxsql.Neglected(ctx, tx, neglectGrace)
	if len(neglected) > 0 {
		o.repeats.Warn("messages are overdue and no resend job has run: start `worker run`, or schedule `worker resend`",
			"consumers", neglected)
	}
	return err
}

// relink makes the links match the roster, and calls start for each new one.
func (o *Outbox) relink(r *roster, start func(*link)) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.routes = r.routes
	old := o.links
	o.links = make(map[string]*link, len(r.consumers))
	for _, c := range r.consumers {
		l := old[c.Name]
		if l != nil && l.source == r.source && l.consumer().Path == c.Path {
			l.policy.Store(&c)
			delete(old, c.Name)
		} else {
			relay, err := newRelay(o, r.source, c)
			if err != nil {
				o.repeats.Warn("a consumer's messages cannot be sent", "consumer", c.Name, "error", err)
				continue
			}
			l = newLink(relay)
			start(l)
		}
		o.links[c.Name] = l
	}
	for _, l := range old {
		l.stop()
	}
}

// assign hands what a poll found to the links.
func (o *Outbox) assign(seen sighting) {
	o.mu.RLock()
	defer o.mu.RUnlock()
	for name, l := range o.links {
		l.agenda.sighted(name, seen)
	}
}
