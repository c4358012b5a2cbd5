package amendstest

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/attempt"
	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
)

// A Sender shows what your code sent, and answers it. It is for one goroutine.
type Sender struct {
	// Outbox is for your code to send with and register on. Do not run it.
	Outbox *outbox.Outbox
	// Middleware, if set, wraps the verdict handlers.
	Middleware message.Middleware

	t         testing.TB
	db        *pg.DB
	transport *fakeTransport
}

// NewSender returns a Sender on db that has declared these consumers. Only their
// names and events count.
func NewSender(t testing.TB, db *sql.DB, consumers ...outbox.Consumer) *Sender {
	t.Helper()
	s := &Sender{t: t, db: pg.New(db, pg.Options{}), transport: &fakeTransport{arriving: func() {}, published: func([]byte) {}}}
	s.Outbox = outbox.New(db, s.transport, outbox.Config{Middleware: s.wrap, Logger: logger(t)})
	for _, c := range consumers {
		// With such long waits, nothing is tried again unless the test asks for it.
		quiet := outbox.Consumer{Name: c.Name, Events: c.Events, ResendAfter: time.Hour, RetryAfter: time.Hour}
		must(t, "make a sender", s.Outbox.Declare(t.Context(), quiet))
	}
	return s
}

func (s *Sender) wrap(ctx context.Context, tx message.Tx, work message.Work, next func(context.Context) error) error {
	if s.Middleware == nil {
		return next(ctx)
	}
	return s.Middleware(ctx, tx, work, next)
}

// Sent is a message that was committed, and has no verdict.
type Sent struct {
	ID            uuid.UUID
	Consumer      string
	Type          string
	Payload       json.RawMessage
	Key           string
	CorrelationID string
	Headers       map[string]string
	// NotBefore is zero once the message is due.
	NotBefore time.Time
	Deadline  time.Time
	Revoked   bool

	listener string
}

// Sent returns the messages that wait for a verdict, in the order of their
// sending. An event is there once for each of its consumers.
func (s *Sender) Sent() []Sent {
	s.t.Helper()
	ctx := s.t.Context()
	rows, err := pg.Get(ctx, s.db, func(tx *pg.Tx) ([]outboxsql.Written, error) { return outboxsql.ListWritten(ctx, tx) })
	must(s.t, "read the outbox", err)
	sent := make([]Sent, len(rows))
	for i, w := range rows {
		sent[i] = Sent{
			ID: w.ID, Consumer: w.Consumer, Type: w.Type, Payload: w.Payload, Key: w.Key, CorrelationID: w.CorrelationID,
			Headers: w.Headers.Map(), NotBefore: w.NotBefore, Deadline: w.Deadline, Revoked: w.Revoked, listener: w.Listener,
		}
	}
	return sent
}

// Apply answers that m was applied, with a result that may be nil, and waits for
// it to settle. If the verdict's handler fails, it returns that error's text.
func (s *Sender) Apply(m Sent, result any) error {
	s.t.Helper()
	data, err := wire.Marshal("result", result)
	must(s.t, "apply", err)
	return s.answer(m, wire.Outcome{Verdict: message.Applied, Result: data})
}

// Reject is Apply for a rejection. One that has no handler would never settle,
// which is an error too.
func (s *Sender) Reject(m Sent, reason string) error {
	s.t.Helper()
	return s.answer(m, wire.Outcome{Verdict: message.Rejected, Reason: reason})
}

func (s *Sender) answer(m Sent, o wire.Outcome) error {
	s.t.Helper()
	registered := s.hasHandler(m, o.Verdict)
	unhandled := errors.New("no handler is registered for " + string(o.Verdict) + " " + m.Type)
	if !registered && (o.Verdict == message.Rejected || m.listener != "") {
		return unhandled
	}
	ctx, stop := context.WithTimeout(s.t.Context(), replyTimeout)
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()

	source, err := pg.Get(ctx, s.db, func(tx *pg.Tx) (uuid.UUID, error) { return outboxsql.Source(ctx, tx) })
	must(s.t, "read the source", err)
	codec, err := wire.For(message.CloudEvents, m.Consumer, "")
	must(s.t, "answer", err)
	s.transport.frame, err = codec.EncodeReply(wire.Reply{Header: wire.Header{ID: m.ID, Source: source, Consumer: m.Consumer}, Outcome: o})
	must(s.t, "answer", err)
	running.Go(func() {
		if err := s.Outbox.Run(ctx); err != nil {
			s.t.Errorf("amendstest: %v", err)
		}
	})

	for {
		status, err := s.Outbox.Lookup(ctx, m.Consumer, m.ID)
		must(s.t, "wait for the message to settle", err)
		switch {
		case status.Verdict != "" && status.Verdict != o.Verdict:
			return errors.New("the message is already " + string(status.Verdict))
		case status.Settled:
			return nil
		case status.Verdict != "" && status.Error != "":
			return errors.New(status.Error)
		case status.Verdict != "" && !registered:
			// Another Outbox on this database has an OnApplied handler for the type.
			return unhandled
		}
		loop.Sleep(ctx, 2*time.Millisecond)
	}
}

// hasHandler reports whether the Outbox has a handler for a verdict.
func (s *Sender) hasHandler(m Sent, verdict message.Verdict) bool {
	if name, ok := strings.CutPrefix(m.listener, "@"); ok {
		return errors.Is(outbox.Listen(s.Outbox, name, nil), attempt.ErrRegistered)
	}
	messageType := message.Define[any, any](m.Type)
	if verdict == message.Applied {
		return errors.Is(outbox.OnApplied(s.Outbox, messageType, nil), attempt.ErrRegistered)
	}
	return errors.Is(outbox.OnRejected(s.Outbox, messageType, nil), attempt.ErrRegistered)
}
