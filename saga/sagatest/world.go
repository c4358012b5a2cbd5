package sagatest

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/internal/attempt"
	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
)

var errIncomplete = errors.New("the scenario needs a Saga and an Invariant")

// epoch is when every run begins.
var epoch = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

// A World is all that surrounds the saga in one run: a clock, stand-ins for other
// services, and the messages between them.
type World struct {
	tx         *sqlx.Tx
	now        time.Time
	handlers   map[string]handler // by type
	inFlight   []*pendingMessage
	ids        int
	middleware message.Middleware
	// claims are the business keys that stand-ins have claimed, each with its consumer.
	claims [][2]string
	// testErr is a mistake in the test itself, or its database's error.
	testErr error
}

type handler func(context.Context, *pendingMessage) (result json.RawMessage, err error)

// A pendingMessage is a message on its way.
type pendingMessage struct {
	at          time.Time
	kind        messageKind
	id          uuid.UUID
	consumer    string
	messageType string
	payload     json.RawMessage
	// task is the one that sent the command.
	task string
	// held means that a fault has delayed it, and no other will.
	held     bool
	failures int
}

type messageKind int

const (
	event messageKind = iota
	command
	revoke
	verdict
)

func newWorld(ctx context.Context, db *sql.DB) (w *World, err error) {
	w = &World{now: epoch, handlers: map[string]handler{}}
	if db != nil {
		w.tx, err = sqlx.NewDb(db, "postgres").BeginTxx(ctx, nil)
	}
	return w, err
}

func (w *World) close() {
	if w.tx != nil {
		_ = w.tx.Rollback()
	}
}

// Now returns the virtual time.
func (w *World) Now() time.Time { return w.now }

// Tx returns the run's transaction, or nil without [Config.DB].
func (w *World) Tx() message.Tx {
	if w.tx == nil {
		return nil
	}
	return w.tx
}

// Publish delivers an event to the saga, and to any stand-in for its type. From a step
// or a stand-in, it counts only if that succeeds.
func (w *World) Publish(m message.Message) { w.PublishAfter(0, m) }

// PublishAfter is Publish for an event that comes once d has passed.
func (w *World) PublishAfter(d time.Duration, m message.Message) {
	w.send(w.now.Add(d), event, "", m)
}

func (w *World) send(at time.Time, kind messageKind, consumer string, m message.Message) uuid.UUID {
	payload, err := wire.Marshal("payload", m.Payload)
	w.testErr = cmp.Or(w.testErr, err)
	f := &pendingMessage{at: at, kind: kind, id: w.newID(), consumer: consumer, messageType: m.Type, payload: payload}
	w.inFlight = append(w.inFlight, f)
	return f.id
}

func (w *World) newID() uuid.UUID {
	w.ids++
	return uuid.NewSHA1(uuid.Nil, []byte(strconv.Itoa(w.ids)))
}

// Handle stands in for the consumer of a type, with a handler as for
// [inbox.Handle]. As behind an inbox, it applies each message once at most. Its
// claims are kept in memory, for each consumer.
func Handle[P, R any](w *World, t message.Type[P, R], handle func(context.Context, message.Tx, inbox.Message[P]) (R, error)) {
	w.handlers[t.Name()] = func(ctx context.Context, f *pendingMessage) (json.RawMessage, error) {
		m := inbox.Message[P]{ID: f.id, Time: w.now, Headers: message.Headers(ctx), Attempt: f.failures + 1}
		if err := decode(f.payload, &m.Payload); err != nil {
			return nil, err
		}
		ctx = attempt.WithClaims(ctx, func(key string) bool {
			claim := [2]string{f.consumer, key}
			if slices.Contains(w.claims, claim) {
				return false
			}
			w.claims = append(w.claims, claim)
			return true
		})
		result, err := handle(ctx, w.Tx(), m)
		if err != nil {
			return nil, err
		}
		return wire.Marshal("result", result)
	}
}

// atomically runs work, and takes back its writes and messages if it fails.
func (w *World) atomically(ctx context.Context, work func() error) error {
	pending, claims := len(w.inFlight), len(w.claims)
	w.exec(ctx, `SAVEPOINT sagatest`)
	err := work()
	if err != nil {
		w.inFlight, w.claims = w.inFlight[:pending], w.claims[:claims]
		w.exec(ctx, `ROLLBACK TO SAVEPOINT sagatest`)
	}
	w.exec(ctx, `RELEASE SAVEPOINT sagatest`)
	return err
}

func (w *World) exec(ctx context.Context, statement string) {
	if w.tx == nil {
		return
	}
	if _, err := w.tx.ExecContext(ctx, statement); err != nil {
		w.testErr = cmp.Or(w.testErr, fmt.Errorf("%s: %w", statement, err))
	}
}

func decode[T any](data json.RawMessage, into *T) error { return wire.Unmarshal("JSON", data, into) }
