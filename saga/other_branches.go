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
func (d *dispatcher) advanceOtherBranches(ctx context.Context, l *lease) {
	for held := true; held && l.changed.Wait(d.accepting, maxPollInterval); held = l.holdsAny() {
		due, err := l.othersDue(ctx, d.engine)
		if due {
			err = d.moveLeased(ctx, l)
		}
		if err == nil || d.stopping() {
			continue
		}
		if !pg.Transient(err) {
			d.engine.repeats.Warn("cannot advance a saga beside its calls; retrying", "error", err)
		}
		loop.Sleep(d.accepting, loop.Pause)
	}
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

// moveLeased runs one round under the lease, within the engine's limit on workers.
func (d *dispatcher) moveLeased(ctx context.Context, l *lease) error {
	select {
	case d.workers <- struct{}{}:
		defer func() { <-d.workers }()
	case <-d.accepting.Done():
		return d.accepting.Err()
	}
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
	r := &round{dispatcher: d, jobsLeft: maxJobs, leased: true}
	r, err = d.recordFailure(ctx, r, r.executeAt(ctx, &l.row))
	if err == nil {
		d.continueLease(ctx, l, r.move)
	}
	return err
}
