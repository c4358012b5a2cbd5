package outbox

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/telemetry"
	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
)

// Tx is the caller's own transaction, at any isolation level and from any
// database/sql driver: a *sql.Tx, a *sqlx.Tx, a bun.Tx or a handler's [message.Tx].
// For a pgx.Tx, see package amendspgx. A *sql.DB, *sqlx.DB or *sql.Conn does not
// compile here, since a message written through one would not be atomic with the
// caller's writes.
//
// You may implement it, to wrap a transaction. It will never gain a method.
type Tx interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
	StmtContext(ctx context.Context, stmt *sql.Stmt) *sql.Stmt
}

// An Option adjusts one message.
type Option func(*draft)

type draft struct {
	outboxsql.Draft
	headers map[string]string
}

// ErrKeyReused is wrapped where an [IdempotencyKey] came with another type or payload
// before. It wraps [message.ErrInvalid].
var ErrKeyReused = outboxsql.ErrKeyReused

// IdempotencyKey makes a repeat of the send write nothing, and return the first
// message's id. A repeat waits for a transaction that is using the same key.
//
// Each consumer has its own keys, and so have events. A key is kept for the history's
// retention. Headers are not compared, so make the tenant a part of the key.
func IdempotencyKey(key string) Option { return func(d *draft) { d.IdempotencyKey = key } }

// Key puts the message in line: it is not sent until each earlier message with
// the same key and consumer has its verdict. Earlier means sent before it in the
// same transaction, or committed before this Send.
func Key(key string) Option { return func(d *draft) { d.Key = key } }

// Deadline revokes the message if it has no verdict at t.
func Deadline(t time.Time) Option { return func(d *draft) { d.Deadline = t } }

// NotBefore keeps the message back until t.
func NotBefore(t time.Time) Option { return func(d *draft) { d.NotBefore = t } }

// CorrelationID gives the message a correlation id other than its context's.
func CorrelationID(id string) Option { return func(d *draft) { d.CorrelationID = id } }

// Origin has the message take its correlation id, headers and trace from ctx, in place
// of the context that it is sent with. So messages that share a [Outbox.SendMany]
// each stay with the request that caused them.
func Origin(ctx context.Context) Option {
	id, traceparent, headers := message.CorrelationID(ctx), telemetry.Traceparent(ctx), message.Headers(ctx)
	return func(d *draft) { d.CorrelationID, d.Traceparent, d.headers = id, traceparent, headers }
}

// ReplyTo gives the message's verdict to the [Listen] handler of that name, in
// place of its type's handlers. The reference comes back with the verdict.
func ReplyTo(listener, reference string) Option {
	return func(d *draft) { d.Listener, d.Reference = listenerPrefix+listener, reference }
}

// Send writes a command for a consumer in tx, and returns its id. That one
// INSERT is all that it does: the message goes out by itself once tx commits,
// and never if tx rolls back.
//
// An error that wraps [message.ErrInvalid] or [ErrUndeclared] leaves tx usable.
func (o *Outbox) Send(ctx context.Context, tx Tx, consumer string, m message.Message, options ...Option) (uuid.UUID, error) {
	ids, err := o.SendMany(ctx, tx, []Envelope{{Consumer: consumer, Message: m, Options: options}})
	if err != nil {
		return uuid.Nil, err
	}
	return ids[0], nil
}

// An Envelope is the arguments of one Send.
type Envelope struct {
	Consumer string
	Message  message.Message
	Options  []Option
}

// SendMany is Send for many commands, in one statement. It writes all of them or
// none, and returns their ids in order.
func (o *Outbox) SendMany(ctx context.Context, tx Tx, envelopes []Envelope) ([]uuid.UUID, error) {
	tx = pg.Unwrap(tx)
	if len(envelopes) == 0 {
		return nil, nil
	}
	drafts := make([]outboxsql.Draft, len(envelopes))
	for i, e := range envelopes {
		d, err := o.draft(ctx, e.Message, e.Options)
		if err = cmp.Or(err, wire.CheckName("consumer", e.Consumer)); err != nil {
			return nil, fmt.Errorf("send %.255q: %w", e.Message.Type, err)
		}
		d.Consumer = e.Consumer
		drafts[i] = d
	}
	ids, err := outboxsql.WriteOnce(ctx, o.db, tx, drafts, func(fresh []outboxsql.Draft) error { return o.enqueue(ctx, tx, fresh) })
	if err != nil {
		return nil, fmt.Errorf("send: %w", err)
	}
	return ids, nil
}

func (o *Outbox) enqueue(ctx context.Context, tx Tx, drafts []outboxsql.Draft) error {
	o.noteSender()
	end := o.telemetry.Send(ctx, drafts)
	hook := &pg.CommitHook{Committed: func() { o.eachSchedule(drafts, (*schedule).committed) }}
	err := outboxsql.Enqueue(ctx, o.db, tx, drafts, hook)
	end(err)
	if err != nil {
		return err
	}
	if !hook.Watch(tx) {
		o.eachSchedule(drafts, (*schedule).expect)
	}
	return nil
}

// Publish writes an event in tx: one message, under one id, for each consumer
// that its type is routed to. Each of them gives its own verdict. An event that
// is routed to nobody is kept for the history's retention, and is no error.
func (o *Outbox) Publish(ctx context.Context, tx Tx, m message.Message, options ...Option) (uuid.UUID, error) {
	tx = pg.Unwrap(tx)
	d, err := o.draft(ctx, m, options)
	var ids []uuid.UUID
	if err == nil {
		ids, err = outboxsql.WriteOnce(ctx, o.db, tx, []outboxsql.Draft{d}, func(event []outboxsql.Draft) error { return o.publish(ctx, tx, event) })
	}
	if err != nil {
		return uuid.Nil, fmt.Errorf("publish %.255q: %w", m.Type, err)
	}
	return ids[0], nil
}

// publish writes the one draft in event.
func (o *Outbox) publish(ctx context.Context, tx Tx, event []outboxsql.Draft) error {
	// Only the database knows an event's consumers, so a poll finds its rows.
	hook := &pg.CommitHook{Committed: o.pollNow.Wake}
	o.noteSender()
	end := o.telemetry.Send(ctx, event)
	err := outboxsql.Publish(ctx, o.db, tx, event[0], hook)
	end(err)
	if err == nil && !hook.Watch(tx) {
		o.pollSoon()
	}
	return err
}

// Revoke asks, in tx, that a message be rejected unless its consumer has already
// decided it. The verdict that comes back may still be applied, so act on that
// and not on this call. An event is revoked for each consumer yet to decide it.
//
// An error that wraps [ErrDecided], [ErrNotFound] or [message.ErrInvalid] leaves
// tx usable.
func (o *Outbox) Revoke(ctx context.Context, tx Tx, id uuid.UUID) error {
	if err := outboxsql.Revoke(ctx, pg.Unwrap(tx), id); err != nil {
		return fmt.Errorf("revoke message %s: %w", id, err)
	}
	return nil
}

// eachSchedule tells the schedule of each draft's consumer of the draft's type.
func (o *Outbox) eachSchedule(drafts []outboxsql.Draft, tell func(s *schedule, messageType string)) {
	links := o.currentLinks()
	for i := range drafts {
		if l := links[drafts[i].Consumer]; l != nil {
			tell(l.schedule, drafts[i].Type)
		}
	}
}

func (o *Outbox) draft(ctx context.Context, m message.Message, options []Option) (outboxsql.Draft, error) {
	d := draft{
		Draft:   outboxsql.Draft{Type: m.Type, CorrelationID: message.CorrelationID(ctx), Traceparent: telemetry.Traceparent(ctx)},
		headers: message.Headers(ctx),
	}
	for _, option := range options {
		option(&d)
	}
	o.mu.RLock()
	_, hearsApplied := o.handlers[outboxsql.HandlerKey{Name: d.Type, Verdict: message.Applied}]
	o.mu.RUnlock()
	// The flag covers a Send before Run, and a verdict that the first release records.
	d.AppliedHandler = hearsApplied || d.Listener != ""

	if d.Listener == listenerPrefix {
		return d.Draft, wire.CheckName("listener", "")
	}
	var badID, badPayload, badHeaders error
	d.Headers, badHeaders = wire.EncodeHeaders(d.headers)
	d.ID, badID = uuid.NewV7()
	d.Payload, badPayload = wire.Marshal("payload", m.Payload)
	return d.Draft, cmp.Or(
		badID, badPayload, badHeaders,
		checkType(d.Type),
		wire.CheckOptionalName("key", d.Key),
		wire.CheckOptionalName("idempotency key", d.IdempotencyKey),
		wire.CheckOptionalName("correlation id", d.CorrelationID),
		wire.CheckOptionalName("listener", d.Listener),
		wire.CheckOptionalName("reference", d.Reference),
		wire.CheckTime("deadline", d.Deadline),
		wire.CheckTime("not-before time", d.NotBefore),
	)
}
