package jobs

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/amends/amends/internal/inboxsql"
	"github.com/amends/amends/internal/jobsql"
	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/sagasql"
)

// purgeLimit bounds the rows of one transaction.
const purgeLimit = 500

// Purged counts the rows that one pass deleted.
type Purged struct {
	Inbox           int `json:"inbox"`
	History         int `json:"history"`
	Unrouted        int `json:"unrouted"`
	Actions         int `json:"actions"`
	IdempotencyKeys int `json:"idempotency_keys,omitempty"`
	// Sagas counts finished instances whose data and history were deleted. Their keys are kept.
	Sagas int `json:"sagas"`
	// Unstarted counts saga keys that only ever got events. They are deleted with their events.
	Unstarted int `json:"unstarted"`
	// Unparked counts messages that were parked behind one that was deleted by hand, and can now
	// be sent.
	Unparked int `json:"unparked"`
}

// Purge runs the purge job once, for crontab. It ignores config's schedules, and first stores
// the retentions that config sets. After an error, it still returns what it has deleted.
// If another Purge is at work on the database, it logs that and deletes nothing.
//
// An inbox row is deleted only once its sender has reported that it holds no message that old,
// so no retention is short enough to get a message applied twice.
func Purge(ctx context.Context, db *sql.DB, config Config) (Purged, error) {
	if err := config.checkRetention(); err != nil {
		return Purged{}, err
	}
	engine := pg.New(db, pg.Options{Unprepared: true})
	if err := storeRetentions(ctx, engine, config); err != nil {
		return Purged{}, err
	}
	var purged Purged
	err := runAlone(ctx, engine, jobsql.PurgeJob, config.Logger, func(ctx context.Context) (err error) {
		purged, err = purge(ctx, engine)
		return record(ctx, engine, jobsql.PurgeJob, err)
	})
	return purged, err
}

// purge continues after a failure, so that a problem with one table does not let the others
// grow.
func purge(ctx context.Context, db *pg.DB) (p Purged, err error) {
	retentions, err := pg.Get(ctx, db, func(tx *pg.Tx) (map[string]time.Duration, error) { return jobsql.Retentions(ctx, tx) })
	if err != nil {
		return p, fmt.Errorf("purge: %w", err)
	}
	err = unparkOrphans(ctx, db, &p.Unparked)
	if retention, stored := retentions[jobsql.InboxRetention]; stored {
		err = errors.Join(err, purgeInbox(ctx, db, retention, &p.Inbox))
	}
	if retention, stored := retentions[jobsql.HistoryRetention]; stored {
		err = errors.Join(err, purgeHistories(ctx, db, retention, &p))
	}
	return p, err
}

func purgeHistories(ctx context.Context, db *pg.DB, retention time.Duration, p *Purged) error {
	now, err := pg.Get(ctx, db, func(tx *pg.Tx) (time.Time, error) { return tx.Now(ctx) })
	if err != nil {
		return fmt.Errorf("purge: %w", err)
	}
	cutoff := now.Add(-retention)
	expire := func(table string, count *int, batch func(context.Context, *pg.Tx, time.Time, pg.Floor, int) (pg.Purged, error)) error {
		return deleteInBatches(ctx, db, table, count, func(tx *pg.Tx, floor pg.Floor) (pg.Purged, error) {
			return batch(ctx, tx, cutoff, floor, purgeLimit)
		})
	}
	return errors.Join(
		// Each table that keeps a history has a line here.
		expire("amends.history", &p.History, jobsql.PurgeHistory),
		expire("amends.unrouted", &p.Unrouted, jobsql.PurgeUnrouted),
		expire("amends.idempotency_keys", &p.IdempotencyKeys, jobsql.PurgeIdempotencyKeys),
		expire("amends.actions", &p.Actions, jobsql.PurgeActions),
		deleteInBatches(ctx, db, "amends.saga_mail", &p.Unstarted, func(tx *pg.Tx, _ pg.Floor) (pg.Purged, error) {
			n, err := sagasql.PurgeUnstarted(ctx, tx, retention, purgeLimit)
			return pg.Purged{Rows: n}, err
		}),
		deleteInBatches(ctx, db, "amends.sagas", &p.Sagas, func(tx *pg.Tx, _ pg.Floor) (pg.Purged, error) {
			n, err := sagasql.PurgeSagas(ctx, tx, retention, purgeLimit)
			return pg.Purged{Rows: n}, err
		}),
	)
}

func purgeInbox(ctx context.Context, db *pg.DB, retention time.Duration, count *int) error {
	sources, err := pg.Get(ctx, db, func(tx *pg.Tx) ([]inboxsql.SourceKey, error) { return inboxsql.Sources(ctx, tx) })
	if err != nil {
		return fmt.Errorf("purge amends.inbox: %w", err)
	}
	for _, in := range sources {
		if err := db.InTx(ctx, func(tx *pg.Tx) error { return inboxsql.AdvanceHorizon(ctx, tx, in, retention) }); err != nil {
			return fmt.Errorf("advance the horizon of source %s: %w", in.Source, err)
		}
		err := deleteInBatches(ctx, db, "amends.inbox", count, func(tx *pg.Tx, floor pg.Floor) (pg.Purged, error) {
			return inboxsql.PurgeInbox(ctx, tx, in, floor, purgeLimit)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// deleteInBatches deletes batches until one is not full. Rows that another purge has
// locked are left to it.
func deleteInBatches(ctx context.Context, db *pg.DB, table string, count *int, batch func(*pg.Tx, pg.Floor) (pg.Purged, error)) error {
	for floor := pg.NoFloor; ; {
		deleted, err := pg.Get(ctx, db, func(tx *pg.Tx) (pg.Purged, error) { return batch(tx, floor) })
		if err != nil {
			return fmt.Errorf("purge %s: %w", table, err)
		}
		*count += deleted.Rows
		if deleted.Rows < purgeLimit {
			return nil
		}
		floor = deleted.Floor
	}
}

func unparkOrphans(ctx context.Context, db *pg.DB, count *int) error {
	for after := (outboxsql.Ref{}); ; {
		freed, err := pg.Get(ctx, db, func(tx *pg.Tx) (freed int, err error) {
			freed, after, err = outboxsql.UnparkOrphans(ctx, tx, after, purgeLimit)
			return freed, err
		})
		if err != nil {
			return fmt.Errorf("unpark messages whose predecessors are gone: %w", err)
		}
		*count += freed
		if after == (outboxsql.Ref{}) {
			return nil
		}
	}
}
