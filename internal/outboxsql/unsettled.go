package outboxsql

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
)

// A HandlerKey says which handler a verdict is for.
type HandlerKey struct {
	// Name is the listener that the message was sent for, or else its type.
	Name    string
	Verdict message.Verdict
}

// A DueVerdict is a stored verdict whose handler may run now.
type DueVerdict struct {
	Handler HandlerKey
	ID      uuid.UUID
	Flow
	Key           string
	CorrelationID string
	DueTime       time.Time
	// MayHaveRun means that its handler has failed, or that it was stored before
	// the caller started.
	MayHaveRun bool
	// Failures counts those of the verdict's handler.
	Failures   int
	RetryAfter time.Duration
}

// A BusyKey is a consumer and key whose verdicts a handler cannot start now.
type BusyKey struct{ Handler, Consumer, Key string }

// DueVerdicts returns the oldest due verdicts of each handler from the floor on, up to
// limit for each, and locks nothing. It leaves out those of the busy keys.
// uptime is how long the caller has been running.
func DueVerdicts(ctx context.Context, tx *pg.Tx, handlers []HandlerKey, busy []BusyKey, floor time.Time, limit int, uptime time.Duration) ([]DueVerdict, error) {
	return pg.Collect(ctx, tx, func(v *DueVerdict) []any {
		return []any{
			&v.Handler.Name, &v.Handler.Verdict, &v.ID, &v.Consumer, &v.Type, pg.OrZero(&v.Key), pg.OrZero(&v.CorrelationID),
			pg.Finite(&v.DueTime), &v.MayHaveRun, &v.Failures, pg.OrZero(&v.RetryAfter),
		}
	}, `
		SELECT h.name, h.verdict, o.*, (SELECT least(extract(epoch FROM retry_after) * 1e9, 9e18)::bigint FROM amends.consumers WHERE name = o.consumer)
		FROM unnest($1::text[], $2::text[]) AS h (name, verdict), LATERAL (
			SELECT message_id, consumer, type, key, correlation_id, due_time,
			       error IS NOT NULL OR update_time < statement_timestamp() - $4::interval, failures
			FROM amends.outbox
			WHERE state IN ('applied', 'rejected') AND coalesce(listener, type) = h.name AND state = h.verdict
			  AND due_time BETWEEN $5 AND statement_timestamp()
			  AND (h.name, consumer, coalesce(key, '')) NOT IN (SELECT * FROM unnest($6::text[], $7::text[], $8::text[]))
			ORDER BY due_time LIMIT $3) o`,
		pg.Column(handlers, func(h *HandlerKey) string { return h.Name }),
		pg.Column(handlers, func(h *HandlerKey) string { return string(h.Verdict) }), limit, pg.Interval(uptime), pg.Since(floor),
		pg.Column(busy, func(b *BusyKey) string { return b.Handler }),
		pg.Column(busy, func(b *BusyKey) string { return b.Consumer }),
		pg.Column(busy, func(b *BusyKey) string { return b.Key }))
}

// An Unsettled is a locked row whose verdict waits for its handler.
type Unsettled struct {
	ID uuid.UUID
	Flow
	Reference     string
	Key           string
	CorrelationID string
	Traceparent   string
	Headers       wire.Headers
	Payload       json.RawMessage
	Revoked       bool
	wire.Outcome
}

// LockUnsettled locks a verdict's row. It returns nil if the row has settled, is
// no longer due, or is locked by someone else.
func LockUnsettled(ctx context.Context, tx *pg.Tx, v DueVerdict) (*Unsettled, error) {
	// The expression on state keeps the planner on the primary key.
	row, err := pg.One(ctx, tx, func(u *Unsettled) []any {
		return []any{
			&u.ID, &u.Consumer, &u.Type, pg.OrZero(&u.Reference), pg.OrZero(&u.Key), pg.OrZero(&u.CorrelationID),
			pg.OrZero(&u.Traceparent), pg.Headers(&u.Headers), pg.RawJSON(&u.Payload), &u.Revoked, &u.Verdict, pg.RawJSON(&u.Result), pg.OrZero(&u.Reason),
		}
	}, `
		SELECT message_id, consumer, type, reference, key, correlation_id, traceparent, headers, payload, revoked, state, result, reason
		FROM amends.outbox
		WHERE consumer = $1 AND message_id = $2 AND state || '' = $3 AND due_time <= statement_timestamp()
		FOR UPDATE SKIP LOCKED`, v.Consumer, v.ID, v.Handler.Verdict)
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return nil, nil
	case err != nil:
		return nil, err
	}
	return &row, nil
}

// DelayVerdict makes a stored verdict wait for d, and counts no failure.
func DelayVerdict(ctx context.Context, tx *pg.Tx, v DueVerdict, d time.Duration) error {
	tx.CommitAsync()
	_, err := tx.Exec(ctx, `
		UPDATE amends.outbox SET due_time = clock_timestamp() + $3::interval
		WHERE consumer = $1 AND message_id = $2`, v.Consumer, v.ID, pg.Interval(d))
	return err
}
