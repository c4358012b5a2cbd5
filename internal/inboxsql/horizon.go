package inboxsql

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/pg"
)

// Sources returns the sources that have said how old their messages are. Bare
// frames name no source, and their rows are never purged.
func Sources(ctx context.Context, tx *pg.Tx) ([]SourceKey, error) {
	return pg.Collect(ctx, tx, func(in *SourceKey) []any { return []any{&in.Consumer, &in.Source} },
		`SELECT consumer, source FROM amends.sources WHERE source <> $1 ORDER BY consumer, source`, uuid.Nil)
}

// AdvanceHorizon moves a source's horizon as far as both the source's oldest
// message and the retention allow. It never moves it back, though a restored
// source's oldest message does: earlier rows may be deleted already.
func AdvanceHorizon(ctx context.Context, tx *pg.Tx, in SourceKey, retention time.Duration) error {
	_, err := tx.Exec(ctx, `
		UPDATE amends.sources SET horizon = greatest(horizon, least(oldest, statement_timestamp() - $3::interval))
		WHERE consumer = $1 AND source = $2`, in.Consumer, in.Source, pg.Interval(retention))
	return err
}

// PurgeInbox deletes up to limit decided rows below a source's horizon.
//
// It must not share a transaction with AdvanceHorizon. Whoever finds a row gone
// must also find the horizon that explains it, whichever batch fails later.
func PurgeInbox(ctx context.Context, tx *pg.Tx, in SourceKey, floor pg.Floor, limit int) (pg.Purged, error) {
	return pg.One(ctx, tx, (*pg.Purged).Fields, `
		WITH gone AS (
			DELETE FROM amends.inbox WHERE consumer = $1 AND source = $2 AND message_id = ANY (ARRAY(
				SELECT message_id FROM amends.inbox
				WHERE consumer = $1 AND source = $2 AND verdict IS NOT NULL AND message_time >= $3
				  AND message_time < (SELECT horizon FROM amends.sources WHERE consumer = $1 AND source = $2)
				ORDER BY message_time LIMIT $4 FOR UPDATE SKIP LOCKED))
			RETURNING message_time)
		SELECT count(*), max(message_time)::text FROM gone`, in.Consumer, in.Source, floor, limit)
}

// Horizon returns the time below which a source's rows may have been purged, or
// the zero time.
func Horizon(ctx context.Context, tx *pg.Tx, in SourceKey) (time.Time, error) {
	horizon, err := pg.One(ctx, tx, func(t *time.Time) []any { return []any{pg.OrZero(t)} },
		`SELECT horizon FROM amends.sources WHERE consumer = $1 AND source = $2`, in.Consumer, in.Source)
	if errors.Is(err, sql.ErrNoRows) {
		err = nil
	}
	return horizon, err
}
