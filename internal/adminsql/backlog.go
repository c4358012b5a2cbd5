package adminsql

import (
	"context"
	"database/sql"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/wire"
)

// A Backlog is what the outbox holds for one consumer.
type Backlog struct {
	Consumer  string `db:"consumer"`
	Paused    bool   `db:"paused"`
	Pending   int    `db:"pending"`
	Dead      int    `db:"dead"`
	Unsettled int    `db:"unsettled"`
	// Oldest is the age of the oldest row, in any state.
	Oldest     time.Duration `db:"oldest"`
	OldestTime sql.NullTime  `db:"oldest_time"`

	// Errors counts the rows that have one. Failing and FailingHandlers count the pending
	// and the unsettled rows that have failures, and Keyed those with a key and no verdict.
	Failing         int `db:"failing"`
	Errors          int `db:"errors"`
	FailingHandlers int `db:"failing_handlers"`
	Keyed           int `db:"keyed"`
	// Arrived counts the rows written since the time that was asked about.
	Arrived int `db:"arrived"`
	// Unsent and Unheard are the longest that a due row has waited for a relay, and
	// a due verdict for its handler.
	Unsent  time.Duration `db:"unsent"`
	Unheard time.Duration `db:"unheard"`
	// LastSend is that of the latest frame that is still unanswered.
	LastSend sql.NullTime `db:"last_send"`
	// BelowHorizon is one of the dead messages that the consumer can no longer decide.
	BelowHorizon uuid.NullUUID `db:"below_horizon"`
}

// ReadBacklogs returns the backlog of each consumer that is declared or has rows, by name.
func ReadBacklogs(ctx context.Context, db *pg.DB) ([]Backlog, error) {
	return pg.Get(ctx, db, func(tx *pg.Tx) ([]Backlog, error) { return Backlogs(ctx, tx, time.Time{}) })
}

// Backlogs counts exactly, in one pass over the outbox. Counters or indexes that
// spared it would be paid for by every message.
func Backlogs(ctx context.Context, tx *pg.Tx, since time.Time) ([]Backlog, error) {
	age := func(of string) string {
		return pg.Nanoseconds(`greatest(statement_timestamp() - greatest(coalesce(` + of + `, statement_timestamp()), '0001-01-01Z'), '0')`)
	}
	sum := func(column, state string) string {
		return `coalesce(sum(` + column + `) FILTER (WHERE ` + state + `), 0) AS `
	}
	const decided = `state IN ('applied', 'rejected')`
	return pg.SelectAllWithoutJIT[Backlog](ctx, tx, `
		WITH o AS MATERIALIZED (
			SELECT consumer, state, count(*) AS n, count(error) AS errors, count(key) AS keyed,
			       count(*) FILTER (WHERE failures > 0) AS failing,
			       count(*) FILTER (WHERE create_time >= $1) AS arrived, max(send_time) AS sent,
			       min(create_time) FILTER (WHERE isfinite(create_time)) AS oldest,
			       min(message_id::text) FILTER (WHERE state = 'dead' AND error_code = $2) AS below_horizon,
			       min(due_time) FILTER (WHERE send_time IS NULL AND parked_behind IS NULL) AS due
			FROM amends.outbox GROUP BY consumer, state)
		SELECT coalesce(c.name, o.consumer) AS consumer, bool_or(paused IS TRUE) AS paused,
		       `+sum(`n`, `state = 'pending'`)+`pending, `+sum(`n`, `state = 'dead'`)+`dead, `+sum(`n`, decided)+`unsettled,
		       `+sum(`errors`, `true`)+`errors, `+sum(`failing`, `state = 'pending'`)+`failing,
		       `+sum(`failing`, decided)+`failing_handlers,
		       `+sum(`keyed`, outboxsql.IsUndecided)+`keyed, `+sum(`arrived`, `true`)+`arrived,
		       `+age(`min(oldest)`)+` AS oldest, min(oldest) AS oldest_time,
		       `+age(`min(due) FILTER (WHERE state = 'pending')`)+` AS unsent,
		       `+age(`min(due) FILTER (WHERE `+decided+`)`)+` AS unheard,
		       max(sent) FILTER (WHERE isfinite(sent)) AS last_send, min(below_horizon) AS below_horizon
		FROM amends.consumers c FULL JOIN o ON o.consumer = c.name GROUP BY 1 ORDER BY 1`, since, wire.BelowHorizon)
}

// OldestMessage returns a backlog's oldest row, or none if that has just settled.
// Ids rise with time, so the walk ends at about the consumer's first row.
func OldestMessage(ctx context.Context, tx *pg.Tx, b Backlog) ([]Message, error) {
	if !b.OldestTime.Valid {
		return nil, nil
	}
	return pg.Collect(ctx, tx, (*Message).fields, `
		SELECT `+outboxColumns+` FROM amends.outbox o WHERE consumer = $1 AND create_time <= $2 AND isfinite(create_time)
		ORDER BY message_id LIMIT 1`, b.Consumer, b.OldestTime)
}

// An Unrouted counts the events of one type that went to nobody.
type Unrouted struct {
	Type  string `db:"type"  json:"type"`
	Count int    `db:"count" json:"count"`
}

// CountUnrouted returns the counts, by type, of the unrouted events not yet purged.
func CountUnrouted(ctx context.Context, tx *pg.Tx) ([]Unrouted, error) {
	return pg.SelectAll[Unrouted](ctx, tx, `SELECT type, count(*) FROM amends.unrouted GROUP BY type ORDER BY type`)
}

// A Mark is how far a consumer may purge one source's messages.
type Mark struct {
	Consumer string    `json:"consumer"`
	Source   uuid.UUID `json:"source"`
	Oldest   time.Time `json:"oldest"`
	Horizon  time.Time `json:"horizon,omitzero"`
}

// Marks returns what the consumers in this database know of their sources.
func Marks(ctx context.Context, tx *pg.Tx) ([]Mark, error) {
	return pg.Collect(ctx, tx, func(m *Mark) []any { return []any{&m.Consumer, &m.Source, pg.Finite(&m.Oldest), pg.Finite(&m.Horizon)} },
		`SELECT consumer, source, oldest, horizon FROM amends.sources ORDER BY consumer, source`)
}
