package outboxsql

import (
	"context"

	"github.com/lib/pq"

	"github.com/amends/amends/internal/pg"
)

// UnhandledRejections returns the types, other than handled, that have a rejection which
// has waited five seconds for a handler. It makes an index lookup only for each type that has a
// stored verdict.
func UnhandledRejections(ctx context.Context, tx *pg.Tx, handled []string) ([]string, error) {
	return pg.Collect(ctx, tx, pg.Scalar[string], `
		WITH RECURSIVE head AS (
			(SELECT coalesce(listener, type) AS handler, state, listener, due_time FROM amends.outbox
			 WHERE state IN ('applied', 'rejected') ORDER BY coalesce(listener, type), state, due_time LIMIT 1)
			UNION ALL
			SELECT next.* FROM head, LATERAL (
				SELECT coalesce(listener, type), state, listener, due_time FROM amends.outbox
				WHERE state IN ('applied', 'rejected') AND (coalesce(listener, type), state) > (head.handler, head.state)
				ORDER BY coalesce(listener, type), state, due_time LIMIT 1) next)
		SELECT handler FROM head
		WHERE state = 'rejected' AND listener IS NULL AND due_time < statement_timestamp() - interval '5 seconds'
		  AND handler <> ALL (coalesce($1::text[], '{}'))`, pq.StringArray(handled))
}

// NoteMissingHandlers records that a running service has no OnRejected handler for these types.
func NoteMissingHandlers(ctx context.Context, tx *pg.Tx, types []string) error {
	tx.CommitAsync()
	_, err := tx.Exec(ctx, `
		INSERT INTO amends.missing_handlers (type, seen_time) SELECT unnest($1::text[]), statement_timestamp()
		ON CONFLICT (type) DO UPDATE SET seen_time = excluded.seen_time`, pq.StringArray(types))
	return err
}

// A MissingHandler counts the rejections of a type that a running service cannot handle.
type MissingHandler struct {
	Consumer string `db:"consumer"`
	Type     string `db:"type"`
	Waiting  int    `db:"waiting"`
}

// MissingHandlers returns those that were noted lately, and whose rejections have waited 15 seconds.
func MissingHandlers(ctx context.Context, tx *pg.Tx) ([]MissingHandler, error) {
	return pg.SelectAll[MissingHandler](ctx, tx, `
		SELECT consumer, m.type, waiting FROM amends.missing_handlers m, LATERAL (
			SELECT consumer, count(*) AS waiting FROM amends.outbox o
			WHERE coalesce(listener, o.type) = m.type AND state = 'rejected' AND failures = 0
			GROUP BY consumer HAVING min(due_time) < statement_timestamp() - interval '15 seconds') rejections
		WHERE seen_time > statement_timestamp() - interval '20 seconds' ORDER BY 1, 2`)
}
