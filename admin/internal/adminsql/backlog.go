package adminsql

import (
	"context"
	"database/sql"
	"time"

	"github.com/google/uuid"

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
	// Delayed counts the rows that are not due for their first send. Pending, Arrived
	// and Oldest leave them out.
	Delayed int `db:"delayed"`
	// Ready counts the pending rows that are in flight, or due and not parked.
	Ready int `db:"ready"`
	// Parked counts the rows that wait behind another of their key. Blockers counts the
	// rows with a key that are dead or not due, which others may be parked behind.
	Parked   int `db:"parked"`
	Blockers int `db:"blockers"`
	// Oldest is the age of the oldest row, in any state. A row that was delayed ages from the end of its delay.
	Oldest time.Duration `db:"oldest"`
	// OldestTime is when the first row was written, delayed or not.
	OldestTime sql.NullTime `db:"oldest_time"`

	// Errors counts the rows that have one. Failing and FailingHandlers count the pending
	// and the unsettled rows that have failures, and Keyed those with a key and no verdict.
	Failing         int `db:"failing"`
	Errors          int `db:"errors"`
	FailingHandlers int `db:"failing_handlers"`
	Keyed           int `db:"keyed"`
	// Arrived counts the rows written since the time that was asked about.
	Arrived int `db:"arrived"`
	// Unsent and Unhandled are the longest that a due row has waited for a relay, and
	// a due verdict for its handler.
	Unsent    time.Duration `db:"unsent"`
	Unhandled time.Duration `db:"unhandled"`
	// LastSend is that of the latest frame that is still unanswered.
	LastSend sql.NullTime `db:"last_send"`
	// BelowHorizon is one of the dead messages that the consumer can no longer decide.
	BelowHorizon uuid.NullUUID `db:"below_horizon"`
}

// Backlogs returns the backlog of each consumer that is declared or has rows, by name.
// It counts exactly, in one pass over the outbox. Counters or indexes would make
// that quicker, but would slow every message.
func Backlogs(ctx context.Context, tx *pg.Tx, since time.Time) ([]Backlog, error) {
	return pg.SelectAllWithoutJIT[Backlog](ctx, tx, `
		WITH o AS MATERIALIZED (
			SELECT consumer, CASE WHEN state = 'pending' AND attempt = 0 AND failures = 0 AND due_time > statement_timestamp()
			                      THEN 'delayed' ELSE state END AS state,
			       count(*) AS n, count(error) AS errors, count(key) AS keyed,
			       count(*) FILTER (WHERE failures > 0) AS failing,
			       count(*) FILTER (WHERE start_time >= $1) AS arrived, max(send_time) AS sent,
			       min(create_time) FILTER (WHERE isfinite(create_time)) AS oldest,
			       min(start_time) FILTER (WHERE isfinite(start_time)) AS started,
			       min(message_id::text) FILTER (WHERE state = 'dead' AND error_code = $2) AS below_horizon,
			       count(*) FILTER (WHERE send_time IS NOT NULL OR parked_behind IS NULL AND due_time <= statement_timestamp()) AS ready,
			       count(parked_behind) AS parked,
			       count(key) FILTER (WHERE state = 'dead' OR state = 'pending' AND due_time > statement_timestamp()) AS blockers,
			       min(due_time) FILTER (WHERE send_time IS NULL AND parked_behind IS NULL) AS due
			FROM amends.outbox, LATERAL (
				SELECT CASE WHEN not_before IS NULL THEN create_time ELSE least(not_before, due_time) END) s (start_time)
			GROUP BY 1, 2)
		SELECT coalesce(c.name, o.consumer) AS consumer, bool_or(paused IS TRUE) AS paused,
		       coalesce(sum(n) FILTER (WHERE state = 'pending'), 0) AS pending,
		       coalesce(sum(n) FILTER (WHERE state = 'delayed'), 0) AS delayed,
		       coalesce(sum(ready) FILTER (WHERE state = 'pending'), 0) AS ready,
		       coalesce(sum(parked), 0) AS parked, coalesce(sum(blockers), 0) AS blockers,
		       coalesce(sum(n) FILTER (WHERE state = 'dead'), 0) AS dead,
		       coalesce(sum(n) FILTER (WHERE state IN ('applied', 'rejected')), 0) AS unsettled,
		       coalesce(sum(failing) FILTER (WHERE state = 'pending'), 0) AS failing,
		       coalesce(sum(failing) FILTER (WHERE state IN ('applied', 'rejected')), 0) AS failing_handlers,
		       coalesce(sum(keyed) FILTER (WHERE state IN ('pending', 'delayed', 'dead')), 0) AS keyed,
		       coalesce(sum(errors), 0) AS errors, coalesce(sum(arrived) FILTER (WHERE state <> 'delayed'), 0) AS arrived,
		       min(oldest) AS oldest_time,
		       least(extract(epoch FROM greatest(statement_timestamp() - greatest(coalesce(
		           min(started) FILTER (WHERE state <> 'delayed'), statement_timestamp()), '0001-01-01Z'), '0')) * 1e9, 9e18)::bigint AS oldest,
		       least(extract(epoch FROM greatest(statement_timestamp() - greatest(coalesce(
		           min(due) FILTER (WHERE state = 'pending'), statement_timestamp()), '0001-01-01Z'), '0')) * 1e9, 9e18)::bigint AS unsent,
		       least(extract(epoch FROM greatest(statement_timestamp() - greatest(coalesce(
		           min(due) FILTER (WHERE state IN ('applied', 'rejected')), statement_timestamp()), '0001-01-01Z'), '0')) * 1e9, 9e18)::bigint AS unhandled,
		       max(sent) FILTER (WHERE isfinite(sent)) AS last_send, min(below_horizon) AS below_horizon
		FROM amends.consumers c FULL JOIN o ON o.consumer = c.name GROUP BY 1 ORDER BY 1`, since, wire.BelowHorizon)
}

// OldestMessage returns the oldest row of consumer $1, whose time is $2. Ids rise
// with time, so the index scan ends at about the consumer's first row.
const OldestMessage = `
	SELECT message_id, type, state FROM amends.outbox
	WHERE consumer = $1 AND create_time <= $2 AND isfinite(create_time) ORDER BY message_id LIMIT 1`

// CountUnrouted counts by type the events that had no route, and are not yet purged.
const CountUnrouted = `SELECT type, count(*) FROM amends.unrouted GROUP BY type ORDER BY type`

// ListSources returns what the consumers in this database know of their senders.
const ListSources = `SELECT consumer, source, oldest, horizon FROM amends.sources ORDER BY consumer, source`
