package inbox

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/attempt"
	"github.com/amends/amends/internal/inboxsql"
	"github.com/amends/amends/internal/telemetry"
	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
)

// A Message is what a handler is given.
type Message[P any] struct {
	_ [0]func() // No ==, so that it can gain a field of any type.

	ID uuid.UUID
	// Source names the database that sent it.
	Source uuid.UUID
	// Time is when it was sent, by that database's clock.
	Time          time.Time
	Key           string
	CorrelationID string
	Headers       map[string]string
	// Attempt rises each time that the message is sent, for whatever reason.
	Attempt int
	Payload P

	in *Inbox
}

func decode[P any](in *Inbox, f *wire.Frame) (Message[P], error) {
	m := Message[P]{ID: f.ID, Source: f.Source, Time: f.Time, Key: f.Key, CorrelationID: f.CorrelationID, Attempt: f.Attempt, in: in}
	m.Headers = f.Headers.Map()
	err := wire.Unmarshal("payload", f.Data, &m.Payload)
	return m, err
}

// Context returns a handler's context with this message's correlation id, headers
// and span. Only the handler of [HandleBatch] needs it, as the others are given one.
func (m Message[P]) Context(ctx context.Context) context.Context {
	return telemetry.Enter(message.WithHeaders(message.WithCorrelationID(ctx, m.CorrelationID), m.Headers), m.ID)
}

// IdempotencyKey is the same for every attempt at this message by this consumer,
// and for nothing else. Give it to the system that a [HandleCall] handler calls.
func (m Message[P]) IdempotencyKey() string {
	name := m.Source.String()
	if m.in != nil {
		name += m.in.config.Consumer
	}
	return uuid.NewSHA1(m.ID, []byte(name)).String()
}

// Claim claims a business key, such as "payment:42", for this consumer, and
// reports whether it is the first to. That catches one request sent as two
// messages. The claim is one of the handler's writes: it is kept, permanently, only
// if the message is applied. A concurrent claim waits for that outcome.
func (m Message[P]) Claim(ctx context.Context, tx message.Tx, key string) (first bool, err error) {
	if claim := attempt.Claims(ctx); m.in == nil && claim != nil {
		err = wire.CheckName("business key", key)
		return err == nil && claim(key), err
	}
	if m.in == nil {
		return false, errors.New("claim a business key: the message did not come from an inbox")
	}
	if err = wire.CheckName("business key", key); err == nil {
		first, err = inboxsql.ClaimKey(ctx, m.in.db, tx, m.in.config.Consumer, key, m.ID)
	}
	if err != nil {
		return false, fmt.Errorf("claim the business key %.255q: %w", key, err)
	}
	return first, nil
}

// Reject returns the error with which a handler rejects a message permanently. The handler's
// writes are undone, and the sender receives the reason. The error may be wrapped.
func Reject(reason string) error { return attempt.Reject(reason) }

// Rejection returns the reason if err wraps an error from [Reject]. It is for a
// test that calls a handler itself, or code that wraps handlers.
func Rejection(err error) (reason string, rejected bool) { return attempt.Rejection(err) }

// outcome converts what a handler returned.
func outcome[R any](result R, err error) wire.Outcome {
	if err != nil {
		return errorOutcome(err)
	}
	data, err := wire.Marshal("result", result)
	if err != nil {
		return errorOutcome(err)
	}
	if string(data) == "null" {
		data = nil
	}
	return wire.Outcome{Verdict: message.Applied, Result: data}
}

// errorOutcome converts a handler's error to a rejection or a failure.
func errorOutcome(err error) wire.Outcome {
	if reason, ok := attempt.Rejection(err); ok {
		return wire.Outcome{Verdict: message.Rejected, Reason: wire.Clean(reason)}
	}
	return wire.Outcome{Error: wire.Clean(fmt.Sprint(err)), Dead: attempt.IsFinal(err), RetryAfter: attempt.Postponement(err)}
}
