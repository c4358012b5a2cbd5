package jobs

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/amends/amends/internal/jobsql"
	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/pg"
)

// StoreRetentions stores the retentions that config sets, for every process that
// purges the database. One that is zero stays as it is. [Purge] and
// [Scheduler.Run] begin with this.
func StoreRetentions(ctx context.Context, db *sql.DB, config Config) error {
	if err := config.checkRetention(); err != nil {
		return err
	}
	return storeRetentions(ctx, pg.New(db, pg.Options{}), config)
}

func (c Config) checkRetention() error {
	if shortest := min(c.InboxRetention, c.HistoryRetention); shortest < 0 {
		return fmt.Errorf("the retention %s must not be negative", shortest)
	}
	return nil
}

func storeRetentions(ctx context.Context, db *pg.DB, config Config) error {
	if config.HistoryRetention == 0 && config.InboxRetention == 0 {
		return nil
	}
	err := db.InTx(ctx, func(tx *pg.Tx) error {
		if config.HistoryRetention > 0 {
			if err := jobsql.StoreRetention(ctx, tx, jobsql.HistoryRetention, config.HistoryRetention); err != nil {
				return err
			}
		}
		if config.InboxRetention > 0 {
			return jobsql.StoreRetention(ctx, tx, jobsql.InboxRetention, config.InboxRetention)
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("store the retentions: %w", err)
	}
	return nil
}

// storeRetentionsOnce does nothing after its first success. If every pass stored
// them, two processes with different settings would take turns, and the shorter
// retention would win.
func (s *Scheduler) storeRetentionsOnce(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.retentionsStored {
		return nil
	}
	err := storeRetentions(ctx, s.db, s.config)
	s.retentionsStored = err == nil
	return err
}

// storeRetentionsAtStart retries until it succeeds. It does not wait for the
// purge job, as another process may purge before that is due.
func (s *Scheduler) storeRetentionsAtStart(ctx context.Context) {
	for {
		err := s.storeRetentionsOnce(ctx)
		if err != nil && ctx.Err() == nil && !pg.Transient(err) {
			s.repeats.Warn("cannot store the retentions", "error", err)
		}
		if err == nil || !loop.Sleep(ctx, time.Second) {
			return
		}
	}
}
