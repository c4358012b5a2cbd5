package outboxsql

import (
	"context"
	"time"

	"github.com/lib/pq"

	"github.com/amends/amends/internal/pg"
)

// AddAppliedHandlers stores that these types have OnApplied handlers. They must be
// sorted, so that processes which start together cannot deadlock.
func AddAppliedHandlers(ctx context.Context, tx *pg.Tx, types []string) error {
	_, err := tx.Exec(ctx, `INSERT INTO amends.applied_handlers (type) SELECT unnest($1::text[]) ON CONFLICT DO NOTHING`,
		pq.StringArray(types))
	return err
}

// RemoveAppliedHandler lets messages of a type settle without an OnApplied handler
// once they are applied. It reports whether that changed anything.
func RemoveAppliedHandler(ctx context.Context, tx *pg.Tx, messageType string) (bool, error) {
	changed, err := pg.SelectAll[bool](ctx, tx, `
		WITH removed AS (DELETE FROM amends.applied_handlers WHERE type = $1 RETURNING true),
		cleared AS (
			UPDATE amends.outbox SET applied_handler = false
			WHERE (message_id, consumer) IN (
				SELECT message_id, consumer FROM amends.outbox
				WHERE type = $1 AND applied_handler AND listener IS NULL AND state IN ('pending', 'dead')
				FOR UPDATE SKIP LOCKED)
			RETURNING true)
		SELECT EXISTS (SELECT FROM removed) OR EXISTS (SELECT FROM cleared)`, messageType)
	return err == nil && changed[0], err
}

// LockApplied locks up to limit messages that wait for a type's OnApplied handler.
func LockApplied(ctx context.Context, tx *pg.Tx, messageType string, limit int) ([]Ref, error) {
	return pg.Collect(ctx, tx, func(r *Ref) []any { return []any{&r.ID, &r.Consumer} }, `
		SELECT message_id, consumer FROM amends.outbox
		WHERE state IN ('applied', 'rejected') AND coalesce(listener, type) = $1 AND state = 'applied' AND listener IS NULL
		ORDER BY due_time LIMIT $2 FOR UPDATE SKIP LOCKED`, messageType, limit)
}

// An AppliedHandler is a type whose applied messages wait for an OnApplied handler.
type AppliedHandler struct {
	Type string `db:"type" json:"type"`
	// Waiting counts the verdicts that it has yet to handle.
	Waiting int `db:"waiting" json:"waiting"`
	// LongestWait is for how long one of them has been due.
	LongestWait time.Duration `db:"longest_wait" json:"-"`
}

// AppliedHandlers returns the types that are stored or have verdicts waiting, by name.
func AppliedHandlers(ctx context.Context, tx *pg.Tx) ([]AppliedHandler, error) {
	return pg.SelectAll[AppliedHandler](ctx, tx, `
		SELECT type, coalesce(waiting, 0) AS waiting,
		       least(extract(epoch FROM greatest(statement_timestamp() - due_time, '0')) * 1e9, 9e18)::bigint AS longest_wait
		FROM amends.applied_handlers FULL JOIN (
			SELECT type, count(*) AS waiting, min(due_time) FILTER (WHERE isfinite(due_time)) AS due_time
			FROM amends.outbox WHERE state = 'applied' AND listener IS NULL GROUP BY type) verdicts USING (type)
		ORDER BY type`)
}
