package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/admin/internal/adminsql"
	"github.com/amends/amends/internal/humanize"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
)

// A Ref names a message to one consumer. An event has one for each of its consumers.
type Ref struct {
	ID       uuid.UUID `json:"id"       db:"message_id"`
	Consumer string    `json:"consumer" db:"consumer"`
}

// A Wait is why a message is still in the outbox.
type Wait string

// The reasons, in the order in which they are looked for.
const (
	WaitOperator  Wait = "operator"  // it is dead
	WaitHandler   Wait = "handler"   // its verdict's handler has not succeeded
	WaitPause     Wait = "pause"     // its consumer is paused
	WaitPostponed Wait = "postponed" // its consumer asked for a later attempt
	WaitBackoff   Wait = "backoff"   // it has failed, and is not due again yet
	WaitDelay     Wait = "delay"     // its sender asked for a later time
	WaitKey       Wait = "key"       // an earlier message of its key has no verdict
	WaitSilence   Wait = "silence"   // its consumer does not answer
	WaitReply     Wait = "reply"     // it was sent a moment ago
	WaitRelay     Wait = "relay"     // it is due
)

// A Message is a row of the outbox or the history, as an operator sees it.
type Message struct {
	ID       uuid.UUID `json:"id"`
	Consumer string    `json:"consumer"`
	// Row is the table's integer id.
	Row   int64  `json:"row"`
	Type  string `json:"type"`
	Key   string `json:"key,omitempty"`
	State string `json:"state"`
	// Waiting is empty once the message has settled.
	Waiting Wait `json:"waiting,omitempty"`
	// Behind is the first message of its key that has no verdict, if that is another.
	Behind        uuid.UUID         `json:"behind,omitzero"`
	Revoked       bool              `json:"revoked"`
	Attempt       int               `json:"attempt"`
	Failures      int               `json:"failures"`
	Error         string            `json:"error,omitempty"`
	Reason        string            `json:"reason,omitempty"`
	CorrelationID string            `json:"correlation_id,omitempty"`
	Headers       map[string]string `json:"headers,omitempty"`
	Created       time.Time         `json:"create_time,omitzero"`
	Due           time.Time         `json:"due_time,omitzero"`
	Sent          time.Time         `json:"send_time,omitzero"`
	Deadline      time.Time         `json:"deadline,omitzero"`
	Settled       time.Time         `json:"settle_time,omitzero"`

	updated time.Time
	sent    bool
	format  message.Format
	// These are the consumer's failures from before a revoke, or before a verdict was stored.
	consumerFailures int
	consumerError    string
	// handlerMissing means that the running service has no handler for the verdict.
	handlerMissing bool
}

// Ref returns the message's id and consumer.
func (m Message) Ref() Ref { return Ref{m.ID, m.Consumer} }

func (m *Message) fields() []any {
	return []any{
		&m.ID, &m.Consumer, &m.Row, &m.Type, pg.OrZero(&m.Key), &m.Revoked, &m.Attempt, &m.Failures, pg.OrZero(&m.Error),
		pg.OrZero(&m.Reason), pg.OrZero(&m.CorrelationID), pg.HeaderMap(&m.Headers), pg.Finite(&m.Created),
		&m.State, pg.Finite(&m.updated), pg.Finite(&m.Due), pg.Finite(&m.Sent), pg.Finite(&m.Deadline), pg.Finite(&m.Settled),
		pg.OrZero(&m.Behind), pg.OrZero(&m.Waiting),
		&m.sent, pg.OrZero(&m.format), pg.OrZero(&m.consumerFailures), pg.OrZero(&m.consumerError), pg.OrZero(&m.handlerMissing),
	}
}

func readMessages(ctx context.Context, tx *pg.Tx, ids []uuid.UUID) ([]Message, error) {
	return pg.Collect(ctx, tx, (*Message).fields, adminsql.ReadMessages, pg.IDArray(ids))
}

// A Detail is all that the sender knows of a message to one consumer.
type Detail struct {
	Message
	// Why says what the message waits for, and what would move it.
	Why string `json:"why"`
	// A Payload or Result over the size limit, as only in a row inserted by hand, is left out.
	Payload json.RawMessage `json:"payload,omitempty"`
	Result  json.RawMessage `json:"result,omitempty"`
	Actions []Action        `json:"actions"`
}

// readContents returns a Detail with only its Payload and Result.
func readContents(ctx context.Context, tx *pg.Tx, ref Ref) (Detail, error) {
	fields := func(d *Detail) []any { return []any{pg.RawJSON(&d.Payload), pg.RawJSON(&d.Result)} }
	return pg.One(ctx, tx, fields, adminsql.ReadContents, ref.ID, ref.Consumer, message.MaxPayloadBytes)
}

// Message returns a message, settled or not: of an event, a Detail for each
// consumer, unless one is named. With none, its error wraps outbox.ErrNotFound.
func (c *Client) Message(ctx context.Context, h Handle, consumer string) ([]Detail, error) {
	return read(ctx, c.db, func(tx *pg.Tx) ([]Detail, error) {
		found, err := h.find(ctx, tx, consumer)
		if err != nil {
			return nil, err
		}
		records, err := actionsOn(ctx, tx, kindMessage, found[0].ID.String())
		if err != nil {
			return nil, err
		}
		all := make([]Detail, len(found))
		for i, m := range found {
			detail, err := readContents(ctx, tx, m.Ref())
			if err != nil {
				return nil, err
			}
			detail.Message = m
			detail.Failures, detail.Error = m.Failures+m.consumerFailures, cmp.Or(m.Error, m.consumerError)
			detail.Why = whyWaiting(m)
			detail.Actions = slices.DeleteFunc(slices.Clone(records), func(a Action) bool { return a.Consumer != m.Consumer })
			all[i] = detail
		}
		return all, nil
	})
}

// Details returns the messages that refs name, such as the Sample of a preview. It
// leaves out those that have been purged.
func (c *Client) Details(ctx context.Context, refs []Ref) (all []Detail, err error) {
	for _, ref := range refs {
		found, err := c.Message(ctx, Handle{ID: ref.ID}, ref.Consumer)
		switch {
		case err == nil:
			all = append(all, found[0])
		case !errors.Is(err, outbox.ErrNotFound):
			return nil, err
		}
	}
	return all, nil
}

// whyWaiting says what a message waits for, and what would move it.
func whyWaiting(m Message) string {
	switch m.Waiting {
	case WaitOperator:
		return "It waits for an operator to retry, revoke or resolve it."
	case WaitHandler:
		if m.Failures > 0 {
			return fmt.Sprintf("Its verdict's handler has failed, and is in backoff until %s.", humanize.Stamp(m.Due))
		}
		if m.handlerMissing {
			return fmt.Sprintf("The running service has no OnRejected handler for %s. Deploy one. Only if nothing needs to be undone, dismiss the message.", m.Type)
		}
		return "Its verdict waits for a process that has the handler. Start one, or dismiss it."
	case WaitPause:
		return "Its consumer is paused, until `worker consumers resume`."
	case WaitPostponed:
		return fmt.Sprintf("Its consumer has asked to get it again at %s. That is no failure.", humanize.Stamp(m.Due))
	case WaitBackoff:
		return fmt.Sprintf("It has failed, and is in backoff until %s.", humanize.Stamp(m.Due))
	case WaitDelay:
		return fmt.Sprintf("Its sender has delayed it until %s.", cmp.Or(humanize.Stamp(m.Due), "further notice"))
	case WaitKey:
		if m.Behind == uuid.Nil {
			return "It is parked behind a message of its key that is gone. `worker purge` frees it."
		}
		return fmt.Sprintf("Its key is held up by message %s, which has no verdict yet.", m.Behind)
	case WaitSilence:
		return "Its consumer is silent. Check that it runs and handles this type."
	case WaitReply:
		return fmt.Sprintf("It was sent at %s, and awaits the reply.", humanize.Stamp(m.Sent))
	case WaitRelay:
		return "It is due, and waits for a relay to send it. `worker run` is one."
	}
	return fmt.Sprintf("It settled at %s.", humanize.Stamp(m.Settled))
}
