package store

import (
	"context"
	"encoding/json"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
)

// A Hearer names a verdict handler: the listener that a message was sent for,
// or else its type, and the verdict that it hears.
type Hearer struct {
	Name    string
	Verdict message.Verdict
}

// An Unsettled is a locked row whose verdict waits for its handler.
type Unsettled struct {
	ID uuid.UUID
	Flow
	Hearer        string
	Reference     string
	Key           string
	CorrelationID string
	Traceparent   string
	Payload       json.RawMessage
	Revoked       bool
	wire.Outcome
	// Failures counts those of the verdict's handler.
	Failures   int
	RetryAfter time.Duration
}

// LockUnsettled locks due rows whose verdicts these handlers hear, the first
// handler's first.
func (tx *Tx) LockUnsettled(ctx context.Context, hearers []Hearer, limit int) ([]Unsettled, error) {
	return collect(ctx, tx, func(u *Unsettled) []any {
		return []any{
			&u.ID, &u.Consumer, &u.Type, &u.Hearer, orZero(&u.Reference), orZero(&u.Key), orZero(&u.CorrelationID),
			orZero(&u.Traceparent), rawJSON(&u.Payload), &u.Revoked, &u.Verdict, rawJSON(&u.Result), orZero(&u.Reason),
			&u.Failures, orZero(&u.RetryAfter),
		}
	}, `
		SELECT o.*, (SELECT `+nanoseconds("retry_after")+` FROM amends.consumers WHERE name = o.consumer)
		FROM unnest($1::text[], $2::text[]) AS h (name, verdict), LATERAL (
			SELECT message_id, consumer, type, h.name, reference, key, correlation_id, traceparent, payload, revoked,
			       state, result, reason, failures
			FROM amends.outbox
			WHERE state IN ('applied', 'rejected') AND coalesce(listener, type) = h.name AND state = h.verdict
			  AND due_time <= statement_timestamp()
			ORDER BY due_time LIMIT $3 FOR UPDATE SKIP LOCKED) o
		LIMIT $3`,
		column(hearers, func(h *Hearer) string { return h.Name }),
		column(hearers, func(h *Hearer) string { return string(h.Verdict) }), limit)
}
