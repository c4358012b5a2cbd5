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

// A Lead is a message or a saga that a search has found.
type Lead struct {
	// Message is nil for a saga, and Saga 0 for a message.
	Message       uuid.UUID `db:"message_id"`
	Saga          int64     `db:"saga"`
	CorrelationID string    `db:"correlation_id"`
}

// TraceQuery are what a search looks for. No index has them: one would cost every
// message more than all searches save.
type TraceQuery struct {
	CorrelationIDs []string
	// Key is ignored if empty.
	Key string
	// Limit bounds the leads from each table. The newest are kept.
	Limit int
}

// args are $1 to $3.
func (c TraceQuery) args(more ...any) []any {
	return append([]any{pq.StringArray(c.CorrelationIDs), c.Key, c.Limit}, more...)
}

const (
	selectMessageLeads = `SELECT message_id, 0::bigint AS saga, coalesce(correlation_id, '') AS correlation_id FROM `
	selectSagaLeads    = `SELECT NULL::uuid AS message_id, id AS saga, coalesce(correlation_id, '') AS correlation_id FROM amends.sagas `
	correlated         = `correlation_id = ANY ($1)`
	clued              = `(` + correlated + ` OR $2 <> '' AND key = $2)`
	newest             = ` ORDER BY create_time DESC LIMIT $3`
)

// SearchUnfinished searches the outbox and the unfinished sagas. Search the
// finished ones after it, or one that finishes in between is missed.
func SearchUnfinished(ctx context.Context, tx *pg.Tx, c TraceQuery) ([]Lead, error) {
	return pg.SelectAllWithoutJIT[Lead](ctx, tx, `
		(`+selectMessageLeads+`amends.outbox WHERE `+clued+newest+`)
		UNION ALL (`+selectSagaLeads+`WHERE due_time IS NOT NULL AND `+correlated+newest+`)`, c.args()...)
}

// A TimeRange is the times from From to just before To. A zero time leaves its end open.
type TimeRange struct{ From, To time.Time }

// smallHistory is the size up to which reading all of it is quicker than choosing a part.
const smallHistory = 512 << 20

// HistoryTimeRange returns the stretch before a time in which about rows messages settled.
func HistoryTimeRange(ctx context.Context, tx *pg.Tx, to time.Time, rows int) (TimeRange, error) {
	return pg.One(ctx, tx, func(s *TimeRange) []any { s.To = to; return []any{pg.Finite(&s.From)} }, `
		SELECT CASE WHEN pg_relation_size('amends.history') > $3 THEN (
			SELECT settle_time FROM amends.history WHERE settle_time < coalesce(nullif($1, '')::timestamptz, 'infinity')
			ORDER BY settle_time DESC OFFSET $2 LIMIT 1) END`, pg.TimeText(to), rows, smallHistory)
}

// SearchFinished searches the messages that settled in a stretch, and the sagas
// that finished in it.
func SearchFinished(ctx context.Context, tx *pg.Tx, c TraceQuery, s TimeRange) ([]Lead, error) {
	within := func(column string) string {
		return ` AND ($4::timestamptz IS NULL OR ` + column + ` >= $4) AND ($5::timestamptz IS NULL OR ` + column + ` < $5)`
	}
	return pg.SelectAllWithoutJIT[Lead](ctx, tx, `
		(`+selectMessageLeads+`amends.history WHERE `+clued+within(`settle_time`)+newest+`)
		UNION ALL (`+selectSagaLeads+`WHERE due_time IS NULL AND NOT purged AND `+correlated+within(`update_time`)+newest+`)`,
		c.args(sql.NullTime{Time: s.From, Valid: !s.From.IsZero()}, sql.NullTime{Time: s.To, Valid: !s.To.IsZero()})...)
}

// SearchInbox searches an inlet's latest rows, by correlation id: the inbox keeps no keys.
func SearchInbox(ctx context.Context, tx *pg.Tx, c TraceQuery, in inboxsql.SourceKey, rows int) ([]Lead, error) {
	return pg.SelectAllWithoutJIT[Lead](ctx, tx, selectMessageLeads+`(
		SELECT message_id, correlation_id FROM amends.inbox WHERE consumer = $1 AND source = $2 AND verdict IS NOT NULL
		ORDER BY message_time DESC LIMIT $3) latest WHERE correlation_id = ANY ($4) LIMIT $5`,
		in.Consumer, in.Source, rows, pq.StringArray(c.CorrelationIDs), c.Limit)
}

// LookUpLeads finds by index the message with an id, and the sagas with a key.
func LookUpLeads(ctx context.Context, tx *pg.Tx, id uuid.NullUUID, sagaKey string) ([]Lead, error) {
	return pg.Collect(ctx, tx, func(l *Lead) []any { return []any{&l.Message, &l.Saga, &l.CorrelationID} },
		selectMessageLeads+`amends.outbox WHERE message_id = $1
		UNION ALL `+selectMessageLeads+`amends.history WHERE message_id = $1
		UNION ALL `+selectMessageLeads+`amends.inbox WHERE message_id = $1
		UNION ALL `+selectSagaLeads+`WHERE name = ANY (ARRAY(SELECT name FROM amends.saga_definitions)) AND key = $2`, id, sagaKey)
}

// A Traced is a Message with the time of its last change.
type Traced struct {
	Message
	Updated time.Time
}

// ReadTraced returns the rows of the outbox and the history with these ids, in one snapshot.
func ReadTraced(ctx context.Context, tx *pg.Tx, ids []uuid.UUID) ([]Traced, error) {
	return pg.Collect(ctx, tx, func(t *Traced) []any { return append(t.fields(), pg.Finite(&t.Updated)) }, `
		SELECT `+outboxColumns+`, update_time FROM amends.outbox o WHERE message_id = ANY ($1)
		UNION ALL SELECT `+historyColumns+`, settle_time FROM amends.history WHERE message_id = ANY ($1)`, pg.IDArray(ids))
}

// SagaByID returns an instance, without its data and progress.
func SagaByID(ctx context.Context, tx *pg.Tx, id int64) (sagasql.SagaRow, error) {
	return pg.One(ctx, tx, func(s *sagasql.SagaRow) []any {
		return []any{&s.ID, &s.Name, &s.Key, &s.Status, pg.OrZero(&s.State), &s.UpdateTime}
	},
		`SELECT id, name, key, status, state, update_time FROM amends.sagas WHERE id = $1`, id)
}
