package outbox

import (
	"context"
	"database/sql"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/internal/pg"
)

const (
	// listLimit is how many of a handler's due verdicts are listed at a time.
	listLimit = 256
	// maxDefaultConcurrency is a handler's default on a large or unbounded pool.
	maxDefaultConcurrency = 8
)

// defaultConcurrency gives each of n handlers at most a quarter of a bounded pool,
// and all of them together about half. So slow handlers leave connections free.
func defaultConcurrency(pool sql.DBStats, n int) int {
	size := pool.MaxOpenConnections
	if size <= 0 {
		return maxDefaultConcurrency
	}
	return max(min(maxDefaultConcurrency, size/4, (size/2+n-1)/n), 1)
}

// A settler starts the handlers of the verdicts that are stored in the outbox.
// Each handler has its own lane, so a slow one delays no other. Only the goroutine
// of run uses the lanes.
type settler struct {
	out      *Outbox
	started  time.Time
	lanes    map[*handler]*lane
	finished chan finishedRun
}

// A lane is one handler's verdicts.
type lane struct {
	handler     *handler
	concurrency int
	// queue holds the listed verdicts that have not started, oldest first.
	queue   []outboxsql.DueVerdict
	running map[orderKey]uuid.UUID
	// stale means that a new listing may find more, and full that the last listing
	// reached its limit. truncated means that some due verdicts are not in the queue.
	stale, full, truncated bool
	// floor is a time before which the handler has no verdict.
	floor time.Time
}

// An orderKey is equal for verdicts that must not run at the same time: those of
// one consumer and key.
type orderKey struct {
	consumer, key string
	id            uuid.UUID // of a message that has no key
}

func orderKeyOf(v outboxsql.DueVerdict) orderKey {
	if v.Key == "" {
		return orderKey{consumer: v.Consumer, id: v.ID}
	}
	return orderKey{consumer: v.Consumer, key: v.Key}
}

type finishedRun struct {
	lane *lane
	key  orderKey
	// handled means that the verdict has settled or was postponed.
	handled bool
	err     error
}

func newSettler(o *Outbox) *settler {
	s := &settler{out: o, started: time.Now(), lanes: map[*handler]*lane{}, finished: make(chan finishedRun)}
	for _, h := range o.handlers {
		s.lanes[h] = &lane{handler: h, concurrency: h.concurrency, running: map[orderKey]uuid.UUID{}, stale: true}
	}
	for _, l := range s.lanes {
		if l.concurrency <= 0 {
			l.concurrency = defaultConcurrency(o.db.Stats(), len(s.lanes))
		}
	}
	return s
}

// run starts handlers until ctx ends, and then waits for those that are running.
// They go on under work.
func (s *settler) run(ctx, work context.Context) {
	for ctx.Err() == nil {
		if err := s.list(ctx); err != nil {
			s.out.warn(ctx, "cannot list verdicts; retrying", err)
			loop.Sleep(ctx, loop.Pause)
		}
		for _, l := range s.lanes {
			s.start(ctx, work, l)
			if l.full && l.blockedByKeys() && l.idle() {
				s.out.unsettled.Wake()
			}
		}
		select {
		case r := <-s.finished:
			s.finish(ctx, r)
		case <-s.out.unsettled:
			fromStart := s.out.relist.Swap(false)
			for _, l := range s.lanes {
				l.stale = true
				if fromStart {
					l.floor = time.Time{}
				}
			}
		case <-ctx.Done():
		}
	}
	for _, l := range s.lanes {
		for len(l.running) > 0 {
			s.finish(ctx, <-s.finished)
		}
	}
}

// list refills, with one query, the lanes that have room and nothing to start.
func (s *settler) list(ctx context.Context) error {
	var keys []outboxsql.HandlerKey
	var busy []outboxsql.BusyKey
	var committed time.Time
	if t := s.out.pollFloor.Load(); t != nil {
		committed = *t
	}
	floor := committed
	for key, h := range s.out.handlers {
		if l := s.lanes[h]; l.stale && l.idle() {
			keys, floor = append(keys, key), earlier(floor, l.floor)
			busy = append(busy, l.busyKeys(key.Name)...)
		}
	}
	if len(keys) == 0 {
		return nil
	}
	due, err := pg.Get(ctx, s.out.db, func(tx *pg.Tx) ([]outboxsql.DueVerdict, error) {
		return outboxsql.DueVerdicts(ctx, tx, keys, busy, floor, listLimit, time.Since(s.started))
	})
	if err != nil {
		return err
	}
	for _, key := range keys {
		l := s.lanes[s.out.handlers[key]]
		l.stale, l.full = false, false
		if !l.blockedByKeys() {
			l.queue, l.truncated, l.floor = nil, false, committed
		}
	}
	// A listener's applied and rejected verdicts are listed separately.
	slices.SortStableFunc(due, func(a, b outboxsql.DueVerdict) int { return a.DueTime.Compare(b.DueTime) })
	listed := map[*lane]int{}
	for _, v := range due {
		l := s.lanes[s.out.handlers[v.Handler]]
		listed[l]++
		l.floor = earlier(l.floor, v.DueTime)
		if listed[l] >= listLimit {
			l.full, l.truncated = true, true
		}
		if l.running[orderKeyOf(v)] != v.ID {
			l.queue = append(l.queue, v)
		}
	}
	return nil
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

// idle reports whether the lane has room, and nothing in its queue may start.
func (l *lane) idle() bool { return len(l.running) < l.concurrency && l.next() < 0 }

// blockedByKeys reports whether an idle lane's queue is taken up by the verdicts of running
// keys. Its next listing then looks past those keys, and adds to the queue.
func (l *lane) blockedByKeys() bool { return l.truncated && len(l.queue) > 0 }

// busyKeys returns the keys that an idle lane's next listing must leave out.
func (l *lane) busyKeys(handler string) (busy []outboxsql.BusyKey) {
	if !l.blockedByKeys() {
		return nil
	}
	for k := range l.running {
		if k.key != "" {
			busy = append(busy, outboxsql.BusyKey{Handler: handler, Consumer: k.consumer, Key: k.key})
		}
	}
	return busy
}

// next returns the place in the queue of the first verdict that may start, or -1.
func (l *lane) next() int {
	return slices.IndexFunc(l.queue, func(v outboxsql.DueVerdict) bool {
		_, busy := l.running[orderKeyOf(v)]
		return !busy
	})
}

// start starts as many of a lane's verdicts as it has room for.
func (s *settler) start(ctx, work context.Context, l *lane) {
	for len(l.running) < l.concurrency && ctx.Err() == nil {
		i := l.next()
		if i < 0 {
			return
		}
		v := l.queue[i]
		l.queue = slices.Delete(l.queue, i, i+1)
		l.running[orderKeyOf(v)] = v.ID
		go func() {
			handled, err := verdictRun{s.out, l.handler, v}.run(ctx, work)
			s.finished <- finishedRun{l, orderKeyOf(v), handled, err}
		}()
	}
}

func (s *settler) finish(ctx context.Context, r finishedRun) {
	l := r.lane
	delete(l.running, r.key)
	hasKey := func(v outboxsql.DueVerdict) bool { return orderKeyOf(v) == r.key }
	switch {
	case r.err != nil:
		// The poll asks for a new listing, so an outage is not retried in a tight loop.
		s.out.warn(ctx, "cannot settle a verdict; retrying", r.err)
		l.queue = nil
	case !r.handled:
		// Another process has the verdict. The later ones of its key must not overtake it.
		l.queue = slices.DeleteFunc(l.queue, hasKey)
	case l.truncated && !slices.ContainsFunc(l.queue, hasKey):
		l.stale = true
	}
}
