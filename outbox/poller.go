package outbox

import (
	"context"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/local"
	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/internal/pg"
)

const (
	// pollGap bounds the wait of a row that this process was not told of.
	pollGap = 90 * time.Millisecond
	// scanGap is the least time between two scans that nothing has asked for.
	scanGap = time.Second
	// refreshGap is how often the consumers are read even if no poll saw a change.
	// That also checks that the database can take writes.
	refreshGap = time.Second
	// sweepLimit bounds the rows that one transaction expires or marks dead.
	sweepLimit = 2000
	// resendGrace is how long a row may be overdue before the outbox does the resend job's work.
	resendGrace = 2 * time.Second
)

// A poller finds the work in the database, and hands it to the links and the settler.
//
// A poll reads only what has become due since its floor, so its cost does not grow
// with dead rows. A scan reads from the very start, and finds whatever polls miss.
type poller struct {
	out *Outbox
	// startLink runs a new link.
	startLink func(*link)
	handlers  []string

	floor pg.PollFloor
	pace  pg.ScanPace
	// version is that of the consumers when they were last read, at refreshed.
	version   int64
	refreshed time.Time
	declared  map[string]bool
	// stored means that the OnApplied handlers are stored.
	stored bool
}

func newPoller(o *Outbox, startLink func(*link)) *poller {
	p := &poller{out: o, startLink: startLink}
	for key := range o.handlers {
		if !slices.Contains(p.handlers, key.Name) {
			p.handlers = append(p.handlers, key.Name)
		}
	}
	return p
}

// gap returns the time until the next poll. A database that has no consumers can have no
// messages to send, so then it is enough to look for a consumer.
func (p *poller) gap() time.Duration {
	if len(p.declared) == 0 && !p.refreshed.IsZero() {
		return refreshGap
	}
	return pollGap
}

// poll makes one poll, and whatever else is due.
func (p *poller) poll(ctx context.Context) error {
	err := p.findWork(ctx)
	if err != nil {
		// Only a whole round can show that the error is over.
		p.refreshed, p.pace = time.Time{}, pg.ScanPace{}
	}
	return err
}

func (p *poller) findWork(ctx context.Context) error {
	o := p.out
	if !p.stored {
		if err := o.storeAppliedHandlers(ctx); err != nil {
			return err
		}
		p.stored = true
	}
	polled, err := outboxsql.Poll(ctx, o.db, p.floor.Time(), p.handlers)
	if err != nil {
		return err
	}

	// The resend job marks rows by changing their consumer.
	changed := polled.Consumers != p.version
	if changed || time.Since(p.refreshed) >= refreshGap {
		if err := p.refresh(ctx, changed); err != nil {
			return err
		}
		p.version = polled.Consumers
	}
	for _, l := range o.currentLinks() {
		l.schedule.polled(polled.Clock.Time)
	}
	if err := p.assign(ctx, polled.Work, false); err != nil {
		return err
	}
	p.floor.Advance(polled.Clock)
	o.pollFloor.Store(new(p.floor.Time()))

	incomplete := slices.ContainsFunc(polled.Work, func(w outboxsql.Work) bool { return w.Kind == outboxsql.TooMany })
	if !changed && !incomplete && !p.pace.Due() {
		return nil
	}
	work, pages, err := outboxsql.Scan(ctx, o.db, resendGrace)
	if err != nil {
		return err
	}
	p.pace.Done(pages, scanGap)
	return p.assign(ctx, work, true)
}

// assign hands work on, or does it. fromStart means that a scan found it.
func (p *poller) assign(ctx context.Context, work []outboxsql.Work, fromStart bool) (err error) {
	o, links := p.out, p.out.currentLinks()
	var overdue []string
	for _, w := range work {
		switch l := links[w.Consumer]; {
		case w.Kind == outboxsql.Verdicts:
			if fromStart {
				o.relist.Store(true)
			}
			o.unsettled.Wake()
		case w.Kind == outboxsql.Deadlines:
			err = p.expire(ctx)
		case w.Kind == outboxsql.OverdueRows:
			overdue = append(overdue, w.Consumer)
		case w.Kind == outboxsql.TooMany:
		case l != nil:
			l.schedule.found(w)
		case !p.declared[w.Consumer]:
			err = o.markDead(ctx, w.Flow, func(tx *pg.Tx) (map[uuid.UUID]outboxsql.Failure, error) {
				return outboxsql.MarkUndeclaredDead(ctx, tx, w.Flow, sweepLimit)
			})
		}
		if err != nil {
			return err
		}
	}
	if len(overdue) == 0 {
		return nil
	}
	o.repeats.Warn("messages are overdue and no resend job has marked them, so this outbox resends them itself",
		"consumers", slices.Compact(overdue))
	return o.db.InTx(ctx, func(tx *pg.Tx) error { return outboxsql.MarkOverdue(ctx, tx, time.Time{}) })
}

// expire revokes the rows whose deadlines have passed.
func (p *poller) expire(ctx context.Context) error {
	expired, err := pg.Get(ctx, p.out.db, func(tx *pg.Tx) (int, error) { return outboxsql.Expire(ctx, tx, sweepLimit) })
	if expired == sweepLimit {
		p.pace = pg.ScanPace{} // The scan finds the rest.
	}
	if expired > 0 {
		p.out.pollNow.Wake()
	}
	return err
}

// refresh reads the consumers, and makes the links match them.
func (p *poller) refresh(ctx context.Context, changed bool) error {
	source, consumers, err := p.out.readConsumers(ctx)
	if err != nil {
		return err
	}
	p.refreshed = time.Now()

	o := p.out
	p.declared = make(map[string]bool, len(consumers))
	old, links := o.currentLinks(), make(map[string]*link, len(consumers))
	for _, c := range consumers {
		p.declared[c.Name] = true
		if !local.Reaches(o.transport, c.Name, c.Mode) {
			continue
		}
		l := old[c.Name]
		if l != nil && l.relay.source == source && l.relay.consumer().Path == c.Path {
			if was := l.relay.policy.Swap(&c); changed && *was != c {
				l.schedule.resumeAll()
			}
			links[c.Name] = l
			continue
		}
		relay, err := newRelay(o, source, c)
		if err != nil {
			o.repeats.Warn("a consumer's messages cannot be sent", "consumer", c.Name, "error", err)
			continue
		}
		links[c.Name] = newLink(relay)
		p.startLink(links[c.Name])
		p.pace = pg.ScanPace{} // The new link knows of no rows yet.
	}
	for name, l := range old {
		if links[name] != l {
			l.stop()
		}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.links = links
	return nil
}

func (o *Outbox) readConsumers(ctx context.Context) (source uuid.UUID, consumers []outboxsql.Consumer, err error) {
	err = o.db.InTx(ctx, func(tx *pg.Tx) error {
		tx.SkipStandby() // Each claim waits for it.
		if source, err = outboxsql.Source(ctx, tx); err != nil {
			return err
		}
		consumers, err = outboxsql.Consumers(ctx, tx)
		return err
	})
	return source, consumers, err
}
