package store

import (
	"context"
	"database/sql"
	"time"

	"github.com/google/uuid"
)

// A Backlog is what the outbox holds for one consumer.
type Backlog struct {
	Consumer  string `db:"consumer"`
	Paused    bool   `db:"paused"`
	Pending   int    `db:"pending"`
	Dead      int    `db:"dead"`
	Unsettled int    `db:"unsettled"`
	// Oldest is the age of the oldest row, in any state. The consumer's horizon
	// cannot pass that row, which the remaining fields describe.
	Oldest      time.Duration `db:"oldest"`
	OldestID    uuid.NullUUID `db:"oldest_id"`
	OldestType  string        `db:"oldest_type"`
	OldestState string        `db:"oldest_state"`
}

// Backlogs returns the backlog of each consumer that is declared or has rows, by name.
func (db *DB) Backlogs(ctx context.Context) ([]Backlog, error) {
	return Get(ctx, db, func(tx *Tx) ([]Backlog, error) {
		return survey[Backlog](ctx, tx, `
			WITH o AS MATERIALIZED (
				SELECT consumer, count(*) FILTER (WHERE state = 'pending') AS pending,
				       count(*) FILTER (WHERE state = 'dead') AS dead,
				       count(*) FILTER (WHERE state IN ('applied', 'rejected')) AS unsettled,
				       min(create_time) FILTER (WHERE isfinite(create_time)) AS oldest
				FROM amends.outbox GROUP BY consumer
			), first AS MATERIALIZED (
				SELECT DISTINCT ON (consumer) consumer, message_id, type, state FROM amends.outbox
				WHERE (consumer, create_time) IN (SELECT consumer, oldest FROM o) IS TRUE ORDER BY consumer, id)
			SELECT coalesce(c.name, o.consumer) AS consumer, coalesce(paused, false) AS paused,
			       coalesce(pending, 0) AS pending, coalesce(dead, 0) AS dead, coalesce(unsettled, 0) AS unsettled,
			       `+nanoseconds(`greatest(statement_timestamp() - oldest, '0')`)+` AS oldest,
			       message_id AS oldest_id, coalesce(type, '') AS oldest_type, coalesce(state, '') AS oldest_state
			FROM amends.consumers c FULL JOIN o ON o.consumer = c.name LEFT JOIN first ON first.consumer = o.consumer
			ORDER BY 1`)
	})
}

// An Unrouted counts the events of one type that went to nobody.
type Unrouted struct {
	Type  string `db:"type"  json:"type"`
	Count int    `db:"count" json:"count"`
}

// Unrouted returns the counts, by type, of the unrouted events not yet purged.
func (tx *Tx) Unrouted(ctx context.Context) ([]Unrouted, error) {
	return survey[Unrouted](ctx, tx, `SELECT type, count(*) FROM amends.unrouted GROUP BY type ORDER BY type`)
}

// A Mark is how far a consumer may purge one source's messages.
type Mark struct {
	Consumer string    `json:"consumer"`
	Source   uuid.UUID `json:"source"`
	Oldest   time.Time `json:"oldest"`
	Horizon  time.Time `json:"horizon,omitzero"`
}

// Marks returns what the consumers in this database know of their sources.
func (tx *Tx) Marks(ctx context.Context) ([]Mark, error) {
	return collect(ctx, tx, func(m *Mark) []any { return []any{&m.Consumer, &m.Source, finite(&m.Oldest), finite(&m.Horizon)} },
		`SELECT consumer, source, oldest, horizon FROM amends.sources ORDER BY consumer, source`)
}

// finite scans a time as UTC. It reads as the zero time both NULL and what only
// a row put in by hand can hold: an infinity, or a year that JSON cannot.
func finite(t *time.Time) sql.Scanner { return finiteTime{t} }

type finiteTime struct{ value *time.Time }

func (f finiteTime) Scan(src any) error {
	*f.value = time.Time{}
	if t, ok := src.(time.Time); ok && t.UTC().Year() >= 1 && t.UTC().Year() <= 9999 {
		*f.value = t.UTC()
	}
	return nil
}
