package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/jobsql"
	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/pg"
)

const (
	// leaseTerm is how long the lease of a killed run delays the next run.
	leaseTerm     = 5 * time.Second
	renewInterval = 250 * time.Millisecond
)

var errLeaseHeld = errors.New("another run holds the job's lease")

// A lease keeps the runs that crontab starts from piling up. No result depends on it,
// as overlapping runs are safe.
type lease struct {
	db     *pg.DB
	job    string
	holder uuid.UUID
}

// runAlone calls work under the job's lease. If another run is at work, it logs that
// and returns nil.
func runAlone(ctx context.Context, db *pg.DB, job string, log *slog.Logger, work func(context.Context) error) error {
	err := lease{db, job, uuid.New()}.run(ctx, work)
	if errors.Is(err, errLeaseHeld) {
		cmp.Or(log, slog.Default()).InfoContext(ctx, "another run of this job is at work, so this one ends", "job", job)
		return nil
	}
	return err
}

func (l lease) run(ctx context.Context, work func(context.Context) error) error {
	if err := l.acquire(ctx); err != nil {
		return fmt.Errorf("%s: %w", l.job, err)
	}
	defer l.release(ctx)

	working, stop := context.WithCancelCause(ctx)
	var renewing sync.WaitGroup
	defer renewing.Wait()
	defer stop(nil)
	renewing.Go(func() {
		for loop.Sleep(working, renewInterval) {
			// The work meets the same outages, and reports them.
			if current, err := l.take(working); err == nil && current.Holder != l.holder {
				stop(errLeaseHeld)
			}
		}
	})
	err := work(working)
	if err != nil && errors.Is(context.Cause(working), errLeaseHeld) {
		return errLeaseHeld
	}
	return err
}

// acquire gives up only once it has seen another run renew the lease. So a run that
// was killed delays the next one, and does not make it skip its work.
func (l lease) acquire(ctx context.Context) error {
	var first time.Time
	for {
		current, err := l.take(ctx)
		switch {
		case err != nil || current.Holder == l.holder:
			return err
		case first.IsZero():
			first = current.RenewTime
		case !current.RenewTime.Equal(first):
			return errLeaseHeld
		}
		if !loop.Sleep(ctx, renewInterval/2) {
			return ctx.Err()
		}
	}
}

func (l lease) take(ctx context.Context) (jobsql.Lease, error) {
	return pg.Get(ctx, l.db, func(tx *pg.Tx) (jobsql.Lease, error) { return jobsql.TakeLease(ctx, tx, l.job, l.holder, leaseTerm) })
}

// release may fail, as the lease then expires.
func (l lease) release(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = l.db.InTx(ctx, func(tx *pg.Tx) error { return jobsql.ReleaseLease(ctx, tx, l.job, l.holder) })
}
