package saga

import (
	"context"
	"time"

	"github.com/amends/amends/internal/attempt"
	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/sagasql"
)

// advanceOtherBranches moves an instance for as long as its calls hold the lease. No worker
// can claim it meanwhile, so its other branches would miss their verdicts, timeouts and retries.
func (d *dispatcher) advanceOtherBranches(ctx context.Context, l *lease, sagaName string) {
	for l.holdsAny() && l.changed.Wait(d.accepting, l.untilNextCheck()) {
		due, err := l.othersDue(ctx, d.engine)
		r := &round{dispatcher: d, jobsLeft: maxJobs, leased: true, leavesLocal: true}
		if due {
			err = d.moveLeased(ctx, l, r)
		}
		if err == nil && r.move != nil && r.move.localLeft {
			err = d.runLocalStep(ctx, l, sagaName)
		}
		if err == nil || d.stopping() {
			continue
		}
		if !pg.Transient(err) {
			d.engine.repeats.Warn("cannot advance a saga beside its calls; retrying", "saga", sagaName, "error", err)
		}
		loop.Sleep(d.accepting, loop.Pause)
	}
}

// untilNextCheck returns how long to wait before othersDue. The longer an instance has
// not moved, the less often its mail is looked for.
func (l *lease) untilNextCheck() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	wait := min(max(time.Since(l.moved)/4, maxPollInterval), longestCheckInterval)
	if !l.others.due.IsZero() {
		wait = min(wait, time.Until(l.others.due))
	}
	return wait
}

// othersDue reports whether a branch that is not in a call has something to act on.
func (l *lease) othersDue(ctx context.Context, e *Engine) (bool, error) {
	l.mu.Lock()
	row, others := l.row, l.others
	l.mu.Unlock()
	switch {
	case !others.due.IsZero() && !others.due.After(time.Now()):
		return true, nil
	case !others.awaitMail:
		return false, nil
	}
	return pg.Get(ctx, e.db, func(tx *pg.Tx) (bool, error) {
		tx.SkipStandby()
		return sagasql.HasMoreMail(ctx, tx, row.ID, row.Mail)
	})
}

// runLocalStep runs a round that may have a local step, and so counts as a worker. If there
// is no room for one soon, it leaves the step to the next check.
func (d *dispatcher) runLocalStep(ctx context.Context, l *lease, sagaName string) error {
	select {
	case d.workers <- struct{}{}:
		defer func() { <-d.workers }()
	case <-time.After(longestCheckInterval):
		return nil
	case <-d.accepting.Done():
		return nil
	}
	leave, entered := d.claimer.enter(sagaName)
	if !entered {
		return nil
	}
	defer leave()
	return d.moveLeased(ctx, l, &round{dispatcher: d, jobsLeft: maxJobs, leased: true})
}

// moveLeased runs a round under the lease.
func (d *dispatcher) moveLeased(ctx context.Context, l *lease, r *round) error {
	leave, err := attempt.Share(d.accepting)
	if err != nil {
		return err
	}
	defer leave()
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.calling) == 0 {
		return nil
	}

	// The calls cannot renew the lease during the round, and the row's lock goes if a step loses
	// its connection. So the lease must outlast the step, or an undo could overtake a call.
	if !r.leavesLocal {
		err := d.engine.db.InTx(ctx, func(tx *pg.Tx) error {
			_, err := sagasql.RenewLease(ctx, tx, l.row.ID, l.row.Turn, maxRoundTime+d.longestJob+d.engine.config.Lease)
			return err
		})
		if err != nil {
			return err
		}
	}
	r, err = d.recordFailure(ctx, r, r.executeAt(ctx, &l.row))
	if err == nil {
		d.continueLease(ctx, l, r.move)
	}
	return err
}
