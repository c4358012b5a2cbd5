package outbox

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/amends/amends/internal/logutil"
	"github.com/amends/amends/internal/loop"
)

// expectedPollDelay is how soon after a Publish whose commit is not reported the next poll comes.
const expectedPollDelay = 5 * time.Millisecond

// Run publishes committed messages, receives replies and runs verdict handlers, until ctx ends.
// It retries through outages of either server. At the end it finishes the work in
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
	stopHook := o.onFailure.Start(work)
	var group sync.WaitGroup
	group.Go(func() { o.guard.Run(ctx) })
	group.Go(func() { o.reportMissingHandlers(ctx) })
	if len(o.handlers) > 0 {
		group.Go(func() { newSettler(o).run(ctx, work) })
	}
	poller := newPoller(o, func(l *link) { l.start(ctx, work, &group) })
	pool := logutil.Pool{Log: o.log, Stats: o.db.Stats}
	for live := true; live; live = o.pollNow.Wait(ctx, poller.gap()) {
		pool.Check()
		o.database.Check(ctx, func(ctx context.Context) error {
			if err := poller.poll(ctx); err != nil {
				return err
			}
			return o.db.CheckDisk(ctx)
		})
		loop.Sleep(ctx, expectedPollDelay) // A stream of events must not keep it polling.
	}
	group.Wait()
	stopHook()

	o.mu.Lock()
	defer o.mu.Unlock()
	o.links = nil
	return nil
}

// Ready returns nil while Run can reach the database and listens for every
// consumer's replies, and otherwise the cause. A copy of a database is not ready.
func (o *Outbox) Ready() error {
	o.mu.RLock()
	defer o.mu.RUnlock()
	if o.links == nil {
		return errors.New("the outbox is not running")
	}
	problems := []error{o.database.Err()}
	for _, l := range o.links {
		problems = append(problems, l.listening.Err())
	}
	return o.guard.Explain(problems...)
}

func (o *Outbox) currentLinks() map[string]*link {
	o.mu.RLock()
	defer o.mu.RUnlock()
	return o.links
}

// pollSoon plans a poll for a transaction that is about to commit.
func (o *Outbox) pollSoon() {
	if o.pollExpected.CompareAndSwap(false, true) {
		time.AfterFunc(expectedPollDelay, func() {
			o.pollExpected.Store(false)
			o.pollNow.Wake()
		})
	}
}
