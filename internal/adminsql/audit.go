package adminsql

import (
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/inboxsql"
	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/message"
)

// An IDRange is the message ids above After, up to and with Last. It is empty if
// the two are the same.
type IDRange struct{ After, Last uuid.UUID }

// A TableSet is the tables in which one side knows messages. Each has an index that
// starts with the message's id.
type TableSet []string

// The sender's book, and the consumer's.
var (
	SenderBook   = TableSet{"amends.outbox", "amends.history"}
	ConsumerBook = TableSet{"amends.inbox"}
)

// Whole returns the range of all that a book holds now.
func Whole(ctx context.Context, tx *pg.Tx, b TableSet) (whole IDRange, err error) {
	// In the book's order, so that a message which moves meanwhile is met.
	for _, table := range b {
		whole.Last, err = pg.One(ctx, tx, pg.Scalar[uuid.UUID], `
			SELECT greatest($1, (SELECT message_id FROM `+table+` ORDER BY message_id DESC LIMIT 1))`, whole.Last)
		if err != nil {
			break
		}
	}
	return whole, err
}

// NextPage returns the start of a range, with about size rows of each of a book's
// tables. They are anyone's rows, so no query on it can run long.
func NextPage(ctx context.Context, tx *pg.Tx, b TableSet, r IDRange, size int) (_ IDRange, err error) {
	for _, table := range b {
		r.Last, err = pg.One(ctx, tx, pg.Scalar[uuid.UUID], `
			SELECT least($2, (SELECT message_id FROM `+table+` WHERE message_id > $1 ORDER BY message_id OFFSET $3 LIMIT 1))`,
			r.After, r.Last, size-1)
		if err != nil {
			break
		}
	}
	return r, err
}

// A Heard is a verdict as the sender has it, settled or not.
type Heard struct {
	outboxsql.Ref
	Row                      int64
	Type, Key, CorrelationID string
	Time                     time.Time
	Attempt                  int
	Verdict                  message.Verdict
	// Resolved means that the verdict is an operator's, and not the consumer's.
	Resolved bool
}

// HeardIn returns the verdicts in a range, on messages sent in their consumers'
// present formats. It reads one snapshot, so one that is being settled is met once.
func HeardIn(ctx context.Context, tx *pg.Tx, r IDRange) ([]Heard, error) {
	const (
		columns = `SELECT message_id, consumer, id, type, key, correlation_id, create_time, attempt, `
		inRange = ` WHERE message_id > $1 AND message_id <= $2`
	)
	return pg.Collect(ctx, tx, func(h *Heard) []any {
		return []any{
			&h.ID, &h.Consumer, &h.Row, &h.Type, pg.OrZero(&h.Key), pg.OrZero(&h.CorrelationID), pg.Finite(&h.Time), &h.Attempt,
			&h.Verdict, pg.OrZero(&h.Resolved),
		}
	}, `
		SELECT h.*, (SELECT true FROM amends.actions WHERE kind = 'message' AND subject = h.message_id::text
		             AND verb = 'resolve' AND consumer = h.consumer LIMIT 1)
		FROM (`+columns+`state FROM amends.outbox`+inRange+` AND NOT (`+outboxsql.IsUndecided+`)
		      UNION ALL `+columns+`verdict FROM amends.history`+inRange+`) h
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
}

func (r *Receipt) fields() []any {
	return []any{
		&r.ID, &r.Consumer, &r.Source, &r.Type, pg.OrZero(&r.CorrelationID), pg.Finite(&r.Time), pg.Finite(&r.Received),
		pg.OrZero(&r.Verdict), pg.OrZero(&r.Reason),
	}
}

const selectReceipts = `SELECT message_id, consumer, source, type, correlation_id, message_time, create_time, verdict, reason FROM amends.inbox `

// Receipts returns the inbox's rows with these ids, whoever sent them to whom.
func Receipts(ctx context.Context, tx *pg.Tx, ids []uuid.UUID) ([]Receipt, error) {
	return pg.Collect(ctx, tx, (*Receipt).fields, selectReceipts+`WHERE message_id = ANY ($1)`, pg.IDArray(ids))
}

// ReceiptsIn returns an inlet's rows in a range.
func ReceiptsIn(ctx context.Context, tx *pg.Tx, in inboxsql.SourceKey, r IDRange) ([]Receipt, error) {
	return pg.Collect(ctx, tx, (*Receipt).fields, selectReceipts+`
		WHERE consumer = $1 AND source = $2 AND message_id > $3 AND message_id <= $4 ORDER BY message_id`,
		in.Consumer, in.Source, r.After, r.Last)
}

// Unknown returns those of a consumer's messages that are in neither the outbox
// nor the history, in one snapshot.
func Unknown(ctx context.Context, tx *pg.Tx, consumer string, ids []uuid.UUID) ([]uuid.UUID, error) {
	// As an expression, the consumer cannot draw the plan to another index.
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
