package jobs

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/amends/amends/internal/store"
)

// purgeLimit bounds the rows of one transaction.
const purgeLimit = 500

// Purged counts the rows that one pass deleted.
type Purged struct {
	Inbox    int `json:"inbox"`
	History  int `json:"history"`
	Unrouted int `json:"unrouted"`
	Actions  int `json:"actions"`
	// Sagas counts finished instances, of which only the markers are left.
	Sagas int `json:"sagas"`
	// Unparked counts messages that waited behind one that was deleted by hand,
	// and are now free to go.
	Unparked int `json:"unparked"`
}

// Purge is the purge job as one pass, for crontab. It ignores config's schedules,
// and first stores the retentions that config sets.
// After an error, it still returns what it has deleted.
//
// An inbox row goes only once its sender has said that it holds no message that
// old, so no retention is short enough to have a message applied twice.
func Purge(ctx context.Context, db *sql.DB, config Config) (Purged, error) {
	if err := config.checkRetention(); err != nil {
		return Purged{}, err
	}
	engine := store.New(db, store.Options{Unprepared: true})
	if err := storeRetentions(ctx, engine, config); err != nil {
		return Purged{}, err
	}
	purged, err := purge(ctx, engine)
	return purged, record(ctx, engine, store.PurgeJob, err)
}

// purge goes on after a failure, so that one table's trouble fills no other.
func purge(ctx context.Context, db *store.DB) (p Purged, err error) {
	retentions, err := store.Get(ctx, db, func(tx *store.Tx) (map[string]time.Duration, error) { return tx.Retentions(ctx) })
	if err != nil {
		return p, fmt.Errorf("purge: %w", err)
	}
	err = unparkOrphans(ctx, db, &p.Unparked)
	if retention, stored := retentions[store.InboxRetention]; stored {
		err = errors.Join(err, purgeInbox(ctx, db, retention, &p.Inbox))
	}
	if retention, stored := retentions[store.HistoryRetention]; stored {
		err = errors.Join(err, purgeHistories(ctx, db, retention, &p))
	}
	return p, err
}

func purgeHistories(ctx context.Context, db *store.DB, retention time.Duration, p *Purged) error {
	now, err := store.Get(ctx, db, func(tx *store.Tx) (time.Time, error) { return tx.Now(ctx) })
	if err != nil {
		return fmt.Errorf("purge: %w", err)
	}
	cutoff := now.Add(-retention)
	expire := func(log store.Log, count *int) error {
		return sweep(ctx, db, log.String(), count, func(tx *store.Tx, floor store.Floor) (store.Swept, error) {
			return tx.PurgeLog(ctx, log, cutoff, floor, purgeLimit)
		})
	}
	return errors.Join(
		// Each table that keeps a history has a line here.
		expire(store.HistoryLog, &p.History),
		expire(store.UnroutedLog, &p.Unrouted),
		expire(store.ActionsLog, &p.Actions),
		sweep(ctx, db, "amends.sagas", &p.Sagas, func(tx *store.Tx, _ store.Floor) (store.Swept, error) {
			n, err := tx.PurgeSagas(ctx, retention, purgeLimit)
			return store.Swept{Rows: n}, err
		}),
	)
}

func purgeInbox(ctx context.Context, db *store.DB, retention time.Duration, count *int) error {
	inlets, err := store.Get(ctx, db, func(tx *store.Tx) ([]store.Inlet, error) { return tx.Inlets(ctx) })
	if err != nil {
		return fmt.Errorf("purge amends.inbox: %w", err)
	}
	for _, in := range inlets {
		if err := db.InTx(ctx, func(tx *store.Tx) error { return tx.AdvanceHorizon(ctx, in, retention) }); err != nil {
			return fmt.Errorf("advance the horizon of source %s: %w", in.Source, err)
		}
		err := sweep(ctx, db, "amends.inbox", count, func(tx *store.Tx, floor store.Floor) (store.Swept, error) {
			return tx.PurgeInbox(ctx, in, floor, purgeLimit)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// sweep deletes batches until one is not full. Rows that another purge has
// locked are left to it.
func sweep(ctx context.Context, db *store.DB, table string, count *int, batch func(*store.Tx, store.Floor) (store.Swept, error)) error {
	for floor := store.NoFloor; ; {
		swept, err := store.Get(ctx, db, func(tx *store.Tx) (store.Swept, error) { return batch(tx, floor) })
		if err != nil {
			return fmt.Errorf("purge %s: %w", table, err)
		}
		if *count += swept.Rows; swept.Rows < purgeLimit {
			return nil
		}
		floor = swept.Floor
	}
}

func unparkOrphans(ctx context.Context, db *store.DB, count *int) error {
	for after := (store.Ref{}); ; {
		freed, err := store.Get(ctx, db, func(tx *store.Tx) (freed int, err error) {
			freed, after, err = tx.UnparkOrphans(ctx, after, purgeLimit)
			return freed, err
		})
		if err != nil {
			return fmt.Errorf("unpark messages whose predecessors are gone: %w", err)
		}
		if *count += freed; after == (store.Ref{}) {
			return nil
		}
	}
}
