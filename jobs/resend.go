package jobs

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/amends/amends/internal/identity"
	"github.com/amends/amends/internal/jobsql"
	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/recurring"
	"github.com/amends/amends/outbox"
)

const (
	// drainInterval is how often Drain looks at its progress.
	drainInterval = 100 * time.Millisecond
	// floorMargin allows for a claim that commits late, and for a consumer whose row
	// was locked during the last run.
	floorMargin = 3 * time.Second
	// fullRunInterval is how often a run reads from the start, to find what the floor missed.
	fullRunInterval = 30 * time.Second
)

// A resendJob finds the messages that have had no reply in time, and marks them due.
// The relay in package outbox then sends them again. Its runs must not overlap.
//
// Most runs read only the rows that have become overdue since the last run. That keeps
// them fast while a long transaction stops PostgreSQL from vacuuming the table.
type resendJob struct {
	db          *pg.DB
	floor       time.Time // where the next run starts to read, in the database's time
	lastFullRun time.Time
}

func (j *resendJob) run(ctx context.Context) error {
	if time.Since(j.lastFullRun) >= fullRunInterval {
		j.floor, j.lastFullRun = time.Time{}, time.Now()
	}
	now, err := pg.Get(ctx, j.db, func(tx *pg.Tx) (time.Time, error) {
		tx.SkipStandby() // Only the time is read.
		now, err := tx.Now(ctx)
		if err != nil {
			return now, err
		}
		return now, outboxsql.MarkOverdue(ctx, tx, j.floor)
	})
	if err == nil {
		j.floor = now.Add(-floorMargin)
	}
	return err
}

// DrainConfig adjusts a Drain.
type DrainConfig struct {
	_ [0]func() // No ==, so that it can gain a field of any type.

	// Now sends every pending message again, however recently it was sent and
	// whatever its backoff. Delays, keys and pauses still hold.
	Now bool
	// Silence is how long to wait for a consumer's next answer. The default is a minute.
	Silence time.Duration
	// Logger is slog.Default() if nil.
	Logger *slog.Logger
}

// Drain sends the schedules' due ticks and runs the resend job once, for crontab.
// It runs the Outbox, which must not be running already, and returns nil once no message
// from before its start is due or unanswered. It fails if such messages remain and their
// consumers stay silent, or if the database is a copy.
//
// If another Drain is at work on the database, it logs that and returns nil at once. With
// Now, it first makes the messages due, so that the other Drain sends them.
func Drain(ctx context.Context, db *sql.DB, out *outbox.Outbox, config DrainConfig) error {
	d := drain{
		db: pg.New(db, pg.Options{Unprepared: true}), out: out,
		silence: cmp.Or(config.Silence, time.Minute),
	}
	d.resend.db = d.db
	// The ticks come before the start, so that the drain waits for them, and before the
	// lease, so that a long drain delays no schedule.
	d.schedules = recurring.NewRunner(d.db, config.Logger)
	err := d.schedules.SendDue(ctx)
	d.ticksWait = errors.Is(err, recurring.ErrMoved)
	if err != nil && !d.ticksWait {
		return fmt.Errorf("resend: %w", err)
	}
	d.start, err = pg.Get(ctx, d.db, func(tx *pg.Tx) (time.Time, error) {
		if config.Now {
			if err := outboxsql.MakeDue(ctx, tx); err != nil {
				return time.Time{}, err
			}
		}
		return tx.Now(ctx)
	})
	if err != nil {
		return fmt.Errorf("resend: %w", err)
	}
	return runAlone(ctx, d.db, jobsql.ResendJob, config.Logger, d.run)
}

func (d *drain) run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	running, stop := context.WithCancel(ctx)
	group.Go(func() error { return d.out.Run(running) })
	group.Go(func() error {
		defer stop()
		return d.watch(ctx)
	})
	return group.Wait()
}

type drain struct {
	db      *pg.DB
	out     *outbox.Outbox
	resend  resendJob
	silence time.Duration
	start   time.Time // in the database's time

	schedules *recurring.Runner
	// ticksWait means that ticks are due, but the database may be a copy.
	ticksWait bool

	// progress sums up the answers so far. It was read at checkTime, and last changed at progressTime.
	progress                string
	checkTime, progressTime time.Time
}

func (d *drain) watch(ctx context.Context) error {
	d.progressTime = time.Now()
	for loop.Sleep(ctx, drainInterval) {
		awaited, err := d.pass(ctx)
		notReady := d.out.Ready()
		if errors.Is(notReady, identity.ErrListening) {
			d.progressTime = time.Now()
		}
		silent := time.Since(d.progressTime) >= d.silence
		switch {
		case errors.Is(notReady, identity.ErrCopy):
			return fmt.Errorf("resend: %w", notReady)
		case err == nil && len(awaited) == 0:
			return nil
		case err == nil && silent:
			return errors.Join(fmt.Errorf("resend: consumer %q has not answered for %s; its messages are kept",
				awaited[0], d.silence), notReady)
		case err != nil && (silent || !pg.Transient(err) && !errors.Is(err, recurring.ErrMoved)):
			return fmt.Errorf("resend: %w", err)
		}
	}
	return fmt.Errorf("resend: %w", ctx.Err())
}

// sendWaitingTicks sends the ticks of a restored database once it is known to be no copy.
func (d *drain) sendWaitingTicks(ctx context.Context) error {
	if !d.ticksWait {
		return nil
	}
	if err := d.schedules.SendDue(ctx); err != nil {
		return err
	}
	now, err := pg.Get(ctx, d.db, func(tx *pg.Tx) (time.Time, error) { return tx.Now(ctx) })
	if err == nil {
		d.start, d.ticksWait = now, false
	}
	return err
}

// pass runs the resend job once, and returns the consumers that are still awaited.
func (d *drain) pass(ctx context.Context) ([]string, error) {
	if err := d.sendWaitingTicks(ctx); err != nil {
		return nil, err
	}
	if err := record(ctx, d.db, jobsql.ResendJob, d.resend.run(ctx)); err != nil {
		return nil, err
	}
	return pg.Get(ctx, d.db, func(tx *pg.Tx) ([]string, error) {
		// Only answers about the messages from before the start count, or live
		// traffic would keep a drain of unanswerable ones going for ever.
		if time.Since(d.checkTime) >= d.silence/10 || time.Since(d.progressTime) >= d.silence {
			progress, err := outboxsql.Progress(ctx, tx, d.start)
			if err != nil {
				return nil, err
			}
			d.checkTime = time.Now()
			if progress != d.progress {
				d.progress, d.progressTime = progress, d.checkTime
			}
		}
		return outboxsql.Awaiting(ctx, tx, d.start)
	})
}
