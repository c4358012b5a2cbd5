package saga

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/amends/amends/internal/attempt"
	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/sagasql"
)

// A worker moves due instances, one at a time.
type worker struct {
	*dispatcher
	// found is told whether the worker's first claim found an instance.
	found chan<- bool
	// quit frees the worker's place in dispatcher.workers.
	quit    func()
	hasQuit bool
}

// work runs a worker until no instance is due.
func (d *dispatcher) work(ctx context.Context, found chan<- bool) {
	w := &worker{dispatcher: d, found: found}
	w.quit = sync.OnceFunc(func() {
		w.hasQuit = true
		<-d.workers
	})
	defer w.quit()
	defer w.report(false)
	for more := true; more && !w.hasQuit; {
		more = w.moveNext(ctx)
	}
}

func (w *worker) report(found bool) {
	if w.found != nil {
		w.found <- found
		w.found = nil
	}
}

// moveNext moves one due instance, and reports whether there was one.
func (w *worker) moveNext(ctx context.Context) bool {
	leave, err := attempt.Share(w.accepting)
	if err != nil {
		return false
	}
	var c *claim
	suspect := false
	r := &round{dispatcher: w.dispatcher, jobsLeft: maxJobs}
	err = r.execute(ctx, func(tx *pg.Tx) (_ *sagasql.Saga, err error) {
		if err := w.loadSource(ctx, tx); err != nil {
			return nil, err
		}
		c, err = w.claimer.claim(ctx, tx)
		if c == nil {
			return nil, err
		}
		w.report(true)
		suspect = w.mayHaveCrashed(c.row)
		if suspect {
			return nil, nil
		}
		return c.row, nil
	})
	r, err = w.recordFailure(ctx, r, err)
	leave()
	if c == nil {
		if err != nil && ctx.Err() == nil && !pg.Transient(err) {
			w.engine.repeats.Warn("cannot advance sagas; retrying", "error", err)
		}
		return false
	}
	defer c.release()
	defer c.leave()

	if err == nil && suspect {
		err = w.moveGuarded(ctx, c)
	} else if err == nil {
		w.startCalls(ctx, r.move)
	}
	if err != nil && !w.stopping() {
		w.postpone(ctx, c.row, err)
	}
	return true
}

// recordFailure handles a round that ended with err. If a job's failure rolled back the
// transaction, it records that failure in a new round, and returns the new round.
func (d *dispatcher) recordFailure(ctx context.Context, r *round, err error) (*round, error) {
	known, lost := errors.AsType[*failure](err)
	if !lost {
		return r, err
	}
	again := &round{dispatcher: d, jobsLeft: r.jobsLeft, guarded: r.guarded, leased: r.leased, leavesLocal: r.leavesLocal, known: known}
	return again, again.executeAt(ctx, r.move.row)
}

// mayHaveCrashed reports whether a process may have died while it ran a due
// instance: its call's lease has run out, or it was due before this engine started.
func (w *worker) mayHaveCrashed(row *sagasql.Saga) bool {
	return !row.LeaseTime.IsZero() || row.Now.Sub(row.DueTime) > time.Since(w.started)
}

// workName names an instance in the log and in its run mark.
func workName(row *sagasql.Saga) string { return fmt.Sprintf("saga %q for %q", row.Name, row.Key) }

// moveGuarded stores a run mark and then runs an instance's next job or call. It makes the
// instance stuck if the job keeps crashing its process.
func (w *worker) moveGuarded(ctx context.Context, c *claim) error {
	// The claim's row lock has been released, so a slow process may have renewed its lease.
	lock := func(ctx context.Context, tx *pg.Tx) (*sagasql.Saga, error) {
		row, err := sagasql.LockSagaAt(ctx, tx, c.row.ID, c.row.Turn)
		if row == nil || row.LeaseTime.After(row.Now) {
			return nil, err
		}
		return row, nil
	}
	execute := func(r *round) error {
		return r.execute(ctx, func(tx *pg.Tx) (*sagasql.Saga, error) { return lock(ctx, tx) })
	}

	var moveErr error
	err := attempt.Guard{DB: w.engine.db, Log: w.engine.log}.Run(w.accepting, attempt.Work{
		Name: workName(c.row), Try: c.row.Turn,
		Lock: func(ctx context.Context, tx *pg.Tx) (bool, error) {
			row, err := lock(ctx, tx)
			return row != nil, err
		},
		Run: func() {
			r := &round{dispatcher: w.dispatcher, jobsLeft: 1, guarded: true}
			r, moveErr = w.recordFailure(ctx, r, execute(r))
			if moveErr == nil && r.move != nil && len(r.move.calls) > 0 {
				// A call holds no transaction, so another worker can take this one's place.
				c.leave()
				w.quit()
				w.callGuarded(ctx, r.move)
			}
		},
	})
	switch {
	case err == nil:
		return moveErr
	case errors.Is(err, attempt.ErrGone):
		return nil
	case !errors.Is(err, attempt.ErrKillsProcess):
		return err
	}

	r := &round{dispatcher: w.dispatcher, crash: err}
	if err = execute(r); err == nil {
		w.startCalls(ctx, r.move)
	}
	return err
}

// postpone moves an instance whose round has failed to the back of the queue. It does so after
// an outage too, because the outage may affect only that instance, as with a foreign table.
func (w *worker) postpone(ctx context.Context, row *sagasql.Saga, cause error) {
	err := w.engine.db.InTx(ctx, func(tx *pg.Tx) error { return sagasql.PostponeSaga(ctx, tx, row.ID, row.Turn, loop.Pause) })
	switch {
	case err != nil:
		// It is still first in the queue, and trying at once would spin.
		loop.Sleep(w.accepting, loop.Pause)
	case !pg.Contended(cause):
		w.engine.repeats.Warn("cannot advance a saga; retrying", "saga", row.Name, "key", row.Key, "correlation_id", row.CorrelationID, "error", cause)
	}
}
