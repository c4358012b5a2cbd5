package store

import (
	"context"
	"time"
)

// A Backlog is what the outbox holds for one consumer.
type Backlog struct {
	Consumer  string `db:"consumer"`
	Pending   int    `db:"pending"`
	Dead      int    `db:"dead"`
	Unsettled int    `db:"unsettled"`
	// Oldest is the age of the oldest row, in any state.
	Oldest time.Duration `db:"oldest"`
}

// Backlogs returns the backlog of each consumer that is declared or has rows, by name.
func (db *DB) Backlogs(ctx context.Context) ([]Backlog, error) {
	return Get(ctx, db, func(tx *Tx) ([]Backlog, error) {
		return survey[Backlog](ctx, tx, `
			SELECT coalesce(c.name, o.consumer) AS consumer, coalesce(pending, 0) AS pending, coalesce(dead, 0) AS dead,
			       coalesce(unsettled, 0) AS unsettled,
			       `+nanoseconds(`greatest(statement_timestamp() - oldest, '0')`)+` AS oldest
			FROM amends.consumers c FULL JOIN (
				SELECT consumer, count(*) FILTER (WHERE state = 'pending') AS pending,
				       count(*) FILTER (WHERE state = 'dead') AS dead,
				       count(*) FILTER (WHERE state IN ('applied', 'rejected')) AS unsettled,
				       min(create_time) FILTER (WHERE isfinite(create_time)) AS oldest
				FROM amends.outbox GROUP BY consumer) o ON o.consumer = c.name
			ORDER BY 1`)
	})
}
