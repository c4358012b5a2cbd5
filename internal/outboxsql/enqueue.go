package outboxsql

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
)

// ErrUndeclared reports a message for a consumer that the database does not know.
var ErrUndeclared = errors.New("undeclared consumer")

// A Draft is a message to insert into the outbox.
type Draft struct {
	ID             uuid.UUID
	Consumer       string
	Type           string
	Payload        json.RawMessage
	Key            string
	Listener       string
	Reference      string
	CorrelationID  string
	Traceparent    string
	NotBefore      time.Time
	Deadline       time.Time
	AppliedHandler bool
	Headers        wire.Headers
	// IdempotencyKey is for [WriteOnce].
	IdempotencyKey string
}

// draftColumns is the number of a draft's parameters.
const draftColumns = 13

// texts returns the draft's parameters, in the order in which the statements below name them.
func (d *Draft) texts() [draftColumns]string {
	return [...]string{
		d.ID.String(), d.Consumer, d.Type, string(d.Payload), d.Key, d.Listener, d.Reference, d.CorrelationID,
		d.Traceparent, pg.TimeText(d.NotBefore), pg.TimeText(d.Deadline), strconv.FormatBool(d.AppliedHandler), string(d.Headers),
	}
}

func (d *Draft) args(hook *pg.CommitHook) []any {
	args := make([]any, draftColumns)
	for i, text := range d.texts() {
		args[i] = text
	}
	args[0] = hook.Wrap(args[0])
	return args
}

// Enqueue writes commands in the caller's transaction, with one statement: all of them, in
// order, or none. If a consumer cannot take its command, the statement inserts nothing instead
// of failing, because an error from the server would abort the caller's transaction.
func Enqueue(ctx context.Context, db *pg.DB, tx pg.CallerTx, drafts []Draft, hook *pg.CommitHook) error {
	written, err := enqueue(ctx, db, tx, drafts, hook)
	if err != nil || written == len(drafts) {
		return err
	}
	type kind struct {
		consumer, messageType string
		plain                 bool
	}
	asked := map[kind]bool{}
	for _, d := range drafts {
		if k := (kind{d.Consumer, d.Type, d.needsNoRevoke()}); !asked[k] {
			asked[k] = true
			if err := checkAccepted(ctx, tx, d); err != nil {
				return err
			}
		}
	}
	return errors.New("the consumer was being declared or changed: try again")
}

func enqueue(ctx context.Context, db *pg.DB, tx pg.CallerTx, drafts []Draft, hook *pg.CommitHook) (int, error) {
	if len(drafts) == 1 {
		args := drafts[0].args(hook)
		for i := range args {
			if args[i] == "" {
				args[i] = nil
			}
		}
		return db.ExecIn(ctx, tx, `
		INSERT INTO amends.outbox (message_id, consumer, type, payload, size, key, listener, reference,
		                           correlation_id, traceparent, due_time, deadline, applied_handler, headers)
		SELECT $1::uuid, name, $3::text, $4::text::json, octet_length($4::text), $5::text, $6::text, $7::text, $8::text, $9::text,
		       greatest($10::timestamptz, statement_timestamp()), $11::timestamptz, $12::boolean, $13::jsonb
		FROM amends.consumers
		WHERE name = $2 AND (format <> 'bare' OR bare_type = $3::text AND $11::timestamptz IS NULL AND $6::text IS NULL)`, args...)
	}
	texts := make([][draftColumns]string, len(drafts))
	for i := range drafts {
		texts[i] = drafts[i].texts()
	}
	args := make([]any, draftColumns)
	for i := range args {
		args[i] = pg.Column(texts, func(row *[draftColumns]string) string { return row[i] })
	}
	args[0] = hook.Wrap(args[0])
	return db.ExecIn(ctx, tx, `
		WITH d AS (
			SELECT * FROM unnest($1::uuid[], $2::text[], $3::text[], $4::text[], $5::text[], $6::text[], $7::text[],
			                     $8::text[], $9::text[], $10::text[], $11::text[], $12::boolean[], $13::text[])
			WITH ORDINALITY
			AS d (message_id, consumer, type, payload, key, listener, reference, correlation_id,
			      traceparent, not_before, deadline, applied_handler, headers, position))
		INSERT INTO amends.outbox (message_id, consumer, type, payload, size, key, listener, reference,
		                           correlation_id, traceparent, due_time, deadline, applied_handler, headers)
		SELECT d.message_id, c.name, d.type, d.payload::json, octet_length(d.payload), nullif(d.key, ''),
		       nullif(d.listener, ''), nullif(d.reference, ''), nullif(d.correlation_id, ''), nullif(d.traceparent, ''),
		       greatest(nullif(d.not_before, '')::timestamptz, statement_timestamp()),
		       nullif(d.deadline, '')::timestamptz, d.applied_handler, nullif(d.headers, '')::jsonb
		FROM d, LATERAL (SELECT d.consumer AS name) c
		WHERE NOT EXISTS (SELECT FROM d WHERE NOT EXISTS (
			SELECT FROM amends.consumers c
			WHERE c.name = d.consumer AND (c.format <> 'bare' OR c.bare_type = d.type AND d.deadline = '' AND d.listener = '')))
		ORDER BY d.position`, args...)
}

// Publish writes an event for each consumer that is routed to its type, in the
// caller's transaction. With none, it keeps the event as unrouted.
func Publish(ctx context.Context, db *pg.DB, tx pg.CallerTx, d Draft, hook *pg.CommitHook) error {
	refused, err := db.ExecIn(ctx, tx, `
		WITH d AS (
			SELECT * FROM (SELECT $1::uuid, $2::text, $3::text, $4::text, $5::text, $6::text, $7::text, $8::text,
			                      $9::text, $10::text, $11::text, $12::boolean, $13::text)
			AS d (message_id, consumer, type, payload, key, listener, reference, correlation_id,
			      traceparent, not_before, deadline, applied_handler, headers)),
		routed AS (SELECT c.* FROM amends.routes r JOIN amends.consumers c ON c.name = r.consumer WHERE r.type = $3),
		refused AS (
			SELECT FROM d, routed c
			WHERE NOT (c.format <> 'bare' OR c.bare_type = d.type AND d.deadline = '' AND d.listener = '')),
		sent AS (
			INSERT INTO amends.outbox (message_id, consumer, type, payload, size, key, listener, reference,
			                           correlation_id, traceparent, due_time, deadline, applied_handler, headers, publish_time)
			SELECT d.message_id, c.name, d.type, d.payload::json, octet_length(d.payload), nullif(d.key, ''),
			       nullif(d.listener, ''), nullif(d.reference, ''), nullif(d.correlation_id, ''), nullif(d.traceparent, ''),
			       greatest(nullif(d.not_before, '')::timestamptz, statement_timestamp()),
			       nullif(d.deadline, '')::timestamptz, d.applied_handler, nullif(d.headers, '')::jsonb, statement_timestamp()
			FROM d, routed c WHERE NOT EXISTS (SELECT FROM refused)),
		unrouted AS (
			INSERT INTO amends.unrouted (message_id, type, payload, key, correlation_id, not_before, deadline, headers)
			SELECT message_id, type, payload::json, nullif(key, ''), nullif(correlation_id, ''),
			       nullif(not_before, '')::timestamptz, nullif(deadline, '')::timestamptz, nullif(headers, '')::jsonb
			FROM d WHERE NOT EXISTS (SELECT FROM routed))
		SELECT FROM refused`, d.args(hook)...)
	if refused > 0 {
		return fmt.Errorf("%w event: it is routed to a consumer with the bare format, which takes one type, and no deadline or saga step",
			message.ErrInvalid)
	}
	return err
}

// needsNoRevoke reports whether the draft has neither a deadline nor a listener. Both rely on
// revokes.
func (d *Draft) needsNoRevoke() bool { return d.Deadline.IsZero() && d.Listener == "" }

// checkAccepted returns why d's consumer cannot take it, or nil if it can.
func checkAccepted(ctx context.Context, tx pg.CallerTx, d Draft) error {
	var path Path
	err := tx.QueryRowContext(ctx, `SELECT format, bare_type FROM amends.consumers WHERE name = $1`, d.Consumer).
		Scan(&path.Format, pg.OrZero(&path.BareType))
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return fmt.Errorf("%w %q: declare it first", ErrUndeclared, d.Consumer)
	case err != nil || path.Format != message.Bare:
		return err
	case path.BareType != d.Type:
		return fmt.Errorf("%w type: consumer %q has the bare format, which carries only the type %q", message.ErrInvalid, d.Consumer, path.BareType)
	case !d.needsNoRevoke():
		return fmt.Errorf("%w message: consumer %q has the bare format, which cannot revoke and so takes no deadline or saga step",
			message.ErrInvalid, d.Consumer)
	}
	return nil
}
