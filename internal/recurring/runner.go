package recurring

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"maps"
	"time"

	"github.com/amends/amends/internal/identitysql"
	"github.com/amends/amends/internal/logutil"
	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/schedule"
)

const (
	// pollInterval is how soon a Runner sees a changed schedule, and idleInterval how
	// soon it sees the first one.
	pollInterval = time.Second
	idleInterval = 3 * time.Second
	// lockedInterval is the wait after another process had a due schedule locked.
	lockedInterval = 100 * time.Millisecond
	// retryInterval is how long this process leaves a schedule alone after a failure.
	// Other processes do not wait, as they may have the zone that this one lacks.
	retryInterval = 5 * time.Second
	lockTimeout   = time.Second

	// maxBatch and maxBatchBytes limit the missed ticks that one transaction sends.
	maxBatch      = 100
	maxBatchBytes = 4 << 20
)

// ErrMoved means that ticks are due in a database that is, or may be, a copy. It sends
// none, because its original sends them.
var ErrMoved = errors.New("the database may be a copy, so its schedules wait")

// A Runner sends the ticks that are due. It is for one goroutine.
type Runner struct {
	db      *pg.DB
	repeats *logutil.Repeats
	// failed holds when each schedule last failed in this process.
	failed map[string]time.Time
}

// NewRunner returns a Runner, and does no I/O.
func NewRunner(db *pg.DB, log *slog.Logger) *Runner {
	return &Runner{db: db, repeats: logutil.NewRepeats(cmp.Or(log, slog.Default())), failed: map[string]time.Time{}}
}

// Run sends each tick when it is due, until ctx ends.
func (r *Runner) Run(ctx context.Context) {
	for {
		wait, _, err := r.pass(ctx)
		if err != nil {
			wait = pollInterval
			// The outbox logs outages and copies.
			if ctx.Err() == nil && !pg.Transient(err) && !errors.Is(err, ErrMoved) {
				r.repeats.Warn("cannot read the schedules", "error", err)
			}
		}
		if !loop.Sleep(ctx, wait) {
			return
		}
	}
}

// SendDue sends the ticks that are due now. A schedule that fails is logged and recorded,
// and is no error.
func (r *Runner) SendDue(ctx context.Context) error {
	for {
		if _, behind, err := r.pass(ctx); err != nil || !behind {
			return err
		}
	}
}

// pass sends one batch of each schedule that is due, so none waits for another to catch
// up. It returns the wait before the next pass, and whether a batch left due ticks behind.
func (r *Runner) pass(ctx context.Context) (wait time.Duration, behind bool, err error) {
	upcoming, err := outboxsql.UpcomingTicks(ctx, r.db)
	if err != nil || len(upcoming) == 0 {
		return idleInterval, false, err
	}
	maps.DeleteFunc(r.failed, func(_ string, at time.Time) bool { return time.Since(at) >= retryInterval })
	wait = pollInterval
	for _, tick := range upcoming {
		if tick.Wait > 0 {
			wait = min(wait, tick.Wait)
			continue
		}
		if _, failed := r.failed[tick.Schedule]; failed {
			continue
		}
		more, err := pg.Get(ctx, r.db, func(tx *pg.Tx) (bool, error) { return r.sendBatch(ctx, tx, tick.Schedule) })
		switch {
		case err == nil:
			wait, behind = 0, behind || more
		case errors.Is(err, sql.ErrNoRows):
			wait = min(wait, lockedInterval)
		case ctx.Err() != nil || errors.Is(err, ErrMoved) || pg.Unavailable(err) || pg.Disconnected(err):
			return 0, false, err
		case !pg.Contended(err):
			r.noteFailure(ctx, tick.Schedule, err)
		}
	}
	return wait, behind, nil
}

// sendBatch sends a schedule's due ticks, and reports whether more are due. It returns
// sql.ErrNoRows if another process is sending them, or has.
func (r *Runner) sendBatch(ctx context.Context, tx *pg.Tx, name string) (more bool, err error) {
	tx.LimitLockWait(lockTimeout)
	s, err := outboxsql.LockDueSchedule(ctx, tx, name)
	if err != nil {
		return false, err
	}
	identity, err := identitysql.ReadIdentity(ctx, tx)
	if err != nil {
		return false, err
	}
	if identity.Moved {
		return false, ErrMoved
	}
	ticks, err := parse(s.Cron)
	if err != nil {
		return false, err
	}
	now, err := tx.Now(ctx)
	if err != nil {
		return false, err
	}
	due, next := dueTicks(s, ticks, now)
	if next.IsZero() {
		return false, errors.New("the expression has no further tick within five years")
	}
	_, err = send(ctx, r.db, tx, s, due, next)
	return !next.After(now), err
}

// dueTicks returns the ticks that one transaction sends for a due schedule, and the tick after them.
func dueTicks(s outboxsql.Schedule, ticks schedule.Ticks, now time.Time) (due []time.Time, next time.Time) {
	if !s.CatchUp {
		latest := ticks.Latest(s.NextTime, now)
		return []time.Time{latest}, ticks.Next(latest)
	}
	limit := min(maxBatch, maxBatchBytes/len(s.Payload))
	due, next = []time.Time{s.NextTime}, ticks.Next(s.NextTime)
	for len(due) < limit && !next.IsZero() && !next.After(now) {
		due = append(due, next)
		next = ticks.Next(next)
	}
	return due, next
}

func (r *Runner) noteFailure(ctx context.Context, name string, failure error) {
	r.failed[name] = time.Now()
	err := r.db.InTx(ctx, func(tx *pg.Tx) error {
		tx.LimitLockWait(lockTimeout)
		return outboxsql.NoteScheduleError(ctx, tx, name, failure)
	})
	r.repeats.Warn("a schedule cannot send its message", "schedule", name, "error", errors.Join(failure, err))
}
