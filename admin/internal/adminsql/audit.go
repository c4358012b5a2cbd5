package adminsql

import (
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/inboxsql"
	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
)

// An IDRange is the message ids above After, up to and with Last. It is empty if
// the two are the same.
type IDRange struct{ After, Last uuid.UUID }

// SentRange returns the range of all ids in the outbox and the history.
func SentRange(ctx context.Context, tx *pg.Tx) (IDRange, error) {
	return pg.One(ctx, tx, (*IDRange).last, `
		SELECT greatest((SELECT message_id FROM amends.outbox ORDER BY message_id DESC LIMIT 1),
		                (SELECT message_id FROM amends.history ORDER BY message_id DESC LIMIT 1))`)
}

// ReceivedRange returns the range of all ids in the inbox.
func ReceivedRange(ctx context.Context, tx *pg.Tx) (IDRange, error) {
	return pg.One(ctx, tx, (*IDRange).last, `SELECT (SELECT message_id FROM amends.inbox ORDER BY message_id DESC LIMIT 1)`)
}

func (r *IDRange) last() []any { return []any{&r.Last} }

// NextSentPage returns the start of a range, with at most about size rows of each
// table. It counts the rows of all consumers, so no query on the page can run long.
func NextSentPage(ctx context.Context, tx *pg.Tx, r IDRange, size int) (IDRange, error) {
	last, err := pg.One(ctx, tx, pg.Scalar[uuid.UUID], `
		SELECT least($2, (SELECT message_id FROM amends.outbox WHERE message_id > $1 ORDER BY message_id OFFSET $3 LIMIT 1),
		                 (SELECT message_id FROM amends.history WHERE message_id > $1 ORDER BY message_id OFFSET $3 LIMIT 1))`,
		r.After, r.Last, size-1)
	return IDRange{r.After, last}, err
}

// NextReceivedPage is NextSentPage for the inbox.
func NextReceivedPage(ctx context.Context, tx *pg.Tx, r IDRange, size int) (IDRange, error) {
	last, err := pg.One(ctx, tx, pg.Scalar[uuid.UUID], `
		SELECT least($2, (SELECT message_id FROM amends.inbox WHERE message_id > $1 ORDER BY message_id OFFSET $3 LIMIT 1))`,
		r.After, r.Last, size-1)
	return IDRange{r.After, last}, err
}

// A SentVerdict is a verdict as the sender has it, settled or not.
type SentVerdict struct {
	outboxsql.Ref
	Row                      int64
	Type, Key, CorrelationID string
	Headers                  wire.Headers
	Time                     time.Time
	Attempt                  int
	Verdict                  message.Verdict
	// Resolved means that the verdict is an operator's, and not the consumer's.
	Resolved bool
}

// SentVerdicts returns the verdicts in a range, on messages sent in their consumers'
// present formats. It reads one snapshot, so one that is being settled appears once.
func SentVerdicts(ctx context.Context, tx *pg.Tx, r IDRange) ([]SentVerdict, error) {
	return pg.Collect(ctx, tx, func(h *SentVerdict) []any {
		return []any{
			&h.ID, &h.Consumer, &h.Row, &h.Type, pg.OrZero(&h.Key), pg.OrZero(&h.CorrelationID), pg.Headers(&h.Headers),
			pg.Finite(&h.Time), &h.Attempt,
			&h.Verdict, pg.OrZero(&h.Resolved),
		}
	}, `
		SELECT h.*, (SELECT true FROM amends.actions WHERE kind = 'message' AND subject = h.message_id::text
		             AND verb = 'resolve' AND consumer = h.consumer LIMIT 1)
		FROM (SELECT message_id, consumer, id, type, key, correlation_id, headers, create_time, attempt, state
		      FROM amends.outbox WHERE message_id > $1 AND message_id <= $2 AND NOT (state NOT IN ('applied', 'rejected'))
		      UNION ALL
		      SELECT message_id, consumer, id, type, key, correlation_id, headers, create_time, attempt, verdict
		      FROM amends.history WHERE message_id > $1 AND message_id <= $2) h
		WHERE (create_time < (SELECT format_time FROM amends.consumers WHERE name = h.consumer)) IS NOT TRUE`, r.After, r.Last)
}

// A Receipt is a row of the inbox.
type Receipt struct {
	ID uuid.UUID
	inboxsql.SourceKey
	Type, CorrelationID string
	// Time is the message's own, and Received the row's.
	Time, Received time.Time
	// Verdict is empty for a call that has begun.
	Verdict message.Verdict
	Reason  string
	// Decided is when its handler ended. It is zero if the row was not written again then.
	Decided time.Time
	// Call means that its handler ran outside the transaction.
	Call bool
}

func (r *Receipt) fields() []any {
	return []any{
		&r.ID, &r.Consumer, &r.Source, &r.Type, pg.OrZero(&r.CorrelationID), pg.Finite(&r.Time), pg.Finite(&r.Received),
		pg.OrZero(&r.Verdict), pg.OrZero(&r.Reason), pg.Finite(&r.Decided), &r.Call,
	}
}

// Receipts returns the inbox's rows with these ids, whoever sent them to whom.
func Receipts(ctx context.Context, tx *pg.Tx, ids []uuid.UUID) ([]Receipt, error) {
	return pg.Collect(ctx, tx, (*Receipt).fields, `
		SELECT message_id, consumer, source, type, correlation_id, message_time, create_time, verdict, reason, verdict_time,
		       timeout_time IS NOT NULL
		FROM amends.inbox
		WHERE message_id = ANY ($1)`, pg.IDArray(ids))
}

// ReceiptsIn returns the rows of one consumer and source in a range.
func ReceiptsIn(ctx context.Context, tx *pg.Tx, in inboxsql.SourceKey, r IDRange) ([]Receipt, error) {
	return pg.Collect(ctx, tx, (*Receipt).fields, `
		SELECT message_id, consumer, source, type, correlation_id, message_time, create_time, verdict, reason, verdict_time,
		       timeout_time IS NOT NULL
		FROM amends.inbox
		WHERE consumer = $1 AND source = $2 AND message_id > $3 AND message_id <= $4 ORDER BY message_id`,
		in.Consumer, in.Source, r.After, r.Last)
}

// Unknown returns those of a consumer's messages that are in neither the outbox
// nor the history, in one snapshot.
func Unknown(ctx context.Context, tx *pg.Tx, consumer string, ids []uuid.UUID) ([]uuid.UUID, error) {
	// consumer || '' keeps the planner from choosing an index on the consumer.
	return pg.Collect(ctx, tx, pg.Scalar[uuid.UUID], `
		SELECT unnest($2::uuid[])
		EXCEPT SELECT message_id FROM amends.outbox WHERE consumer || '' = $1 AND message_id = ANY ($2)
		EXCEPT SELECT message_id FROM amends.history WHERE consumer || '' = $1 AND message_id = ANY ($2)`, consumer, pg.IDArray(ids))
}

// HistoryHorizon returns the time of the newest message that purge has taken from
// the history, or the zero time.
func HistoryHorizon(ctx context.Context, tx *pg.Tx) (time.Time, error) {
	return pg.One(ctx, tx, func(t *time.Time) []any { return []any{pg.Finite(t)} }, `SELECT history_horizon FROM amends.identity WHERE single`)
}

// Standby reports whether the server is a replica, which may lag.
func Standby(ctx context.Context, tx *pg.Tx) (bool, error) {
	return pg.One(ctx, tx, pg.Scalar[bool], `SELECT pg_is_in_recovery()`)
}
