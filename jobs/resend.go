package jobs

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/amends/amends/internal/identity"
	"github.com/amends/amends/internal/jobsql"
	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/outbox"
)

// drainInterval is how often Drain looks at its progress.
const drainInterval = 100 * time.Millisecond

func resend(ctx context.Context, db *pg.DB) error {
	return db.InTx(ctx, func(tx *pg.Tx) error { return outboxsql.MarkOverdue(ctx, tx, time.Time{}) })
}

// DrainConfig adjusts a Drain.
type DrainConfig struct {
	_ [0]func() // No ==, so that it can gain a field of any type.

	// Now sends every pending message again, however recently it was sent and
	// whatever its backoff. Delays, keys and pauses still hold.
	Now bool
	// Silence is how long to wait for a consumer's next answer. The default is a minute.
	Silence time.Duration
}

// Drain runs the resend job once, for crontab. It runs the Outbox, which must not be running
// already, and returns nil once no message from before its start is due or unanswered. It
// fails if such messages remain and their consumers stay silent, or if the database is a copy.
func Drain(ctx context.Context, db *sql.DB, out *outbox.Outbox, config DrainConfig) error {
	d := drain{
		db: pg.New(db, pg.Options{Unprepared: true}), out: out,
		silence: cmp.Or(config.Silence, time.Minute),
	}
	start, err := pg.Get(ctx, d.db, func(tx *pg.Tx) (time.Time, error) {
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

	group, ctx := errgroup.WithContext(ctx)
	running, stop := context.WithCancel(ctx)
	group.Go(func() error { return out.Run(running) })
	group.Go(func() error {
		defer stop()
		return d.watch(ctx, start)
	})
	return group.Wait()
}

type drain struct {
	db      *pg.DB
	out     *outbox.Outbox
	silence time.Duration

	progress          string
	checked, advanced time.Time
}

func (d *drain) watch(ctx context.Context, start time.Time) error {
	for d.advanced = time.Now(); loop.Sleep(ctx, drainInterval); {
		awaited, err := d.pass(ctx, start)
		unready := d.out.Ready()
		if errors.Is(unready, identity.ErrListening) {
			d.advanced = time.Now()
		}
		silent := time.Since(d.advanced) >= d.silence
		switch {
		case errors.Is(unready, identity.ErrCopy):
			return fmt.Errorf("resend: %w", unready)
		case err == nil && len(awaited) == 0:
			return nil
		case err == nil && silent:
			return errors.Join(fmt.Errorf("resend: consumer %q has not answered for %s; its messages are kept",
				awaited[0], d.silence), unready)
		case err != nil && (silent || !pg.Transient(err)):
			return fmt.Errorf("resend: %w", err)
		}
	}
	return fmt.Errorf("resend: %w", ctx.Err())
}

// pass runs the resend job once, and returns the consumers that are still awaited.
func (d *drain) pass(ctx context.Context, start time.Time) ([]string, error) {
	if err := record(ctx, d.db, jobsql.ResendJob, resend(ctx, d.db)); err != nil {
		return nil, err
	}
	return pg.Get(ctx, d.db, func(tx *pg.Tx) ([]string, error) {
		// Only answers about the messages from before the start count, or live
		// traffic would keep a drain of unanswerable ones going for ever.
		if time.Since(d.checked) >= d.silence/10 || time.Since(d.advanced) >= d.silence {
			progress, err := outboxsql.Progress(ctx, tx, start)
			if err != nil {
				return nil, err
			}
			d.checked = time.Now()
			if progress != d.progress {
				d.progress, d.advanced = progress, d.checked
			}
		}
		return outboxsql.Awaiting(ctx, tx, start)
	})
}
