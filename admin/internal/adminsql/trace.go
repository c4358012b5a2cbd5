package adminsql

import (
	"context"
	"database/sql"
	"time"

	"github.com/google/uuid"
	"github.com/lib/pq"

	"github.com/amends/amends/internal/inboxsql"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/sagasql"
)

// A Match is a message or a saga that a search has found.
type Match struct {
	// Message is nil for a saga, and Saga 0 for a message.
	Message       uuid.UUID `db:"message_id"`
	Saga          int64     `db:"saga"`
	CorrelationID string    `db:"correlation_id"`
}

// A TraceQuery is what a search looks for. These columns have no index, because an
// index would slow every message.
type TraceQuery struct {
	CorrelationIDs []string
	// Key is ignored if empty.
	Key string
	// Limit bounds the matches from each table. The newest are kept.
	Limit int
}

// args are $1 to $3.
func (c TraceQuery) args(more ...any) []any {
	return append([]any{pq.StringArray(c.CorrelationIDs), c.Key, c.Limit}, more...)
}

// SearchUnfinished searches the outbox and the unfinished sagas. Search the
// finished ones after it, or one that finishes in between is missed.
func SearchUnfinished(ctx context.Context, tx *pg.Tx, c TraceQuery) ([]Match, error) {
	return pg.SelectAllWithoutJIT[Match](ctx, tx, `
		(SELECT message_id, 0::bigint AS saga, coalesce(correlation_id, '') AS correlation_id FROM amends.outbox
		 WHERE correlation_id = ANY ($1) OR $2 <> '' AND key = $2 ORDER BY create_time DESC LIMIT $3)
		UNION ALL
		(SELECT NULL::uuid, id, coalesce(correlation_id, '') FROM amends.sagas
		 WHERE due_time IS NOT NULL AND correlation_id = ANY ($1) ORDER BY create_time DESC LIMIT $3)`, c.args()...)
}

// A TimeRange is the times from From to just before To. A zero time leaves its end open.
type TimeRange struct{ From, To time.Time }

// smallHistory is the size up to which reading all of it is quicker than choosing a part.
const smallHistory = 512 << 20

// HistoryTimeRange returns the time range before a time in which about rows messages settled.
func HistoryTimeRange(ctx context.Context, tx *pg.Tx, to time.Time, rows int) (TimeRange, error) {
	from, err := pg.One(ctx, tx, func(from *time.Time) []any { return []any{pg.Finite(from)} }, `
		SELECT CASE WHEN pg_relation_size('amends.history') > $3 THEN (
			SELECT settle_time FROM amends.history WHERE settle_time < coalesce(nullif($1, '')::timestamptz, 'infinity')
			ORDER BY settle_time DESC OFFSET $2 LIMIT 1) END`, pg.TimeText(to), rows, smallHistory)
	return TimeRange{from, to}, err
}

// SearchFinished searches the messages that settled in a time range, and the sagas
// that finished in it.
func SearchFinished(ctx context.Context, tx *pg.Tx, c TraceQuery, s TimeRange) ([]Match, error) {
	return pg.SelectAllWithoutJIT[Match](ctx, tx, `
		(SELECT message_id, 0::bigint AS saga, coalesce(correlation_id, '') AS correlation_id FROM amends.history
		 WHERE (correlation_id = ANY ($1) OR $2 <> '' AND key = $2)
		   AND ($4::timestamptz IS NULL OR settle_time >= $4) AND ($5::timestamptz IS NULL OR settle_time < $5)
		 ORDER BY create_time DESC LIMIT $3)
		UNION ALL
		(SELECT NULL::uuid, id, coalesce(correlation_id, '') FROM amends.sagas
		 WHERE due_time IS NULL AND NOT purged AND correlation_id = ANY ($1)
		   AND ($4::timestamptz IS NULL OR update_time >= $4) AND ($5::timestamptz IS NULL OR update_time < $5)
		 ORDER BY create_time DESC LIMIT $3)`,
		c.args(sql.NullTime{Time: s.From, Valid: !s.From.IsZero()}, sql.NullTime{Time: s.To, Valid: !s.To.IsZero()})...)
}

// SearchInbox searches the latest rows of one consumer and source, by correlation id: the inbox keeps no keys.
func SearchInbox(ctx context.Context, tx *pg.Tx, c TraceQuery, in inboxsql.SourceKey, rows int) ([]Match, error) {
	return pg.SelectAllWithoutJIT[Match](ctx, tx, `
		SELECT message_id, 0::bigint AS saga, coalesce(correlation_id, '') AS correlation_id FROM (
			SELECT message_id, correlation_id FROM amends.inbox WHERE consumer = $1 AND source = $2 AND verdict IS NOT NULL
			ORDER BY message_time DESC LIMIT $3) latest
		WHERE correlation_id = ANY ($4) LIMIT $5`,
		in.Consumer, in.Source, rows, pq.StringArray(c.CorrelationIDs), c.Limit)
}

// LookUpMatches finds by index the message with an id, and the sagas with a key.
func LookUpMatches(ctx context.Context, tx *pg.Tx, id uuid.NullUUID, sagaKey string) ([]Match, error) {
	return pg.Collect(ctx, tx, func(l *Match) []any { return []any{&l.Message, &l.Saga, &l.CorrelationID} }, `
		SELECT message_id, 0::bigint AS saga, coalesce(correlation_id, '') AS correlation_id FROM amends.outbox WHERE message_id = $1
		UNION ALL SELECT message_id, 0, coalesce(correlation_id, '') FROM amends.history WHERE message_id = $1
		UNION ALL SELECT message_id, 0, coalesce(correlation_id, '') FROM amends.inbox WHERE message_id = $1
		UNION ALL SELECT NULL::uuid, id, coalesce(correlation_id, '') FROM amends.sagas
		WHERE name = ANY (ARRAY(SELECT name FROM amends.saga_definitions)) AND key = $2`, id, sagaKey)
}

// SagaByID returns an instance, without its data and progress.
func SagaByID(ctx context.Context, tx *pg.Tx, id int64) (sagasql.SagaRow, error) {
	return pg.One(ctx, tx, func(s *sagasql.SagaRow) []any {
		return []any{&s.ID, &s.Name, &s.Key, &s.Status, pg.OrZero(&s.State), &s.UpdateTime}
	},
		`SELECT id, name, key, status, state, update_time FROM amends.sagas WHERE id = $1`, id)
}
