package saga

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/sagasql"
	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/saga/internal/core"
)

// An Event says how a type of message finds its instance.
type Event struct{ event core.Event }

// Correlate routes a message of type t to the instance whose key it holds. If that instance
// has not started, the message is kept for it. A message with an empty key is rejected.
func Correlate[P, R any](t message.Type[P, R], key func(P) string) Event {
	e := core.Event{Type: t.Name()}
	if key != nil {
		e.Key = func(payload json.RawMessage) (string, error) {
			var event P
			if err := wire.Unmarshal("payload", payload, &event); err != nil {
				return "", err
			}
			return key(event), nil
		}
	}
	return Event{e}
}

// StartOn is [Correlate] for a message that starts the instance, with zero data,
// if its key has had none. It then goes to that instance like any other.
func StartOn[P, R any](t message.Type[P, R], key func(P) string) Event {
	e := Correlate(t, key)
	e.event.Starts = true
	return e
}

func coreEvents(events []Event) []core.Event {
	erased := make([]core.Event, len(events))
	for i, e := range events {
		erased[i] = e.event
	}
	return erased
}

// Deliver hands an event to each registered saga that correlates its type, in
// the caller's transaction. The engine's inbox does that for messages from other
// services; Deliver is for this service's own, and does not deduplicate.
//
// An error that wraps [message.ErrInvalid] leaves tx usable.
func (e *Engine) Deliver(ctx context.Context, tx outbox.Tx, m message.Message) error {
	payload, err := wire.Marshal("payload", m.Payload)
	if err == nil {
		err = e.deliver(ctx, tx, sagasql.SagaMail{Kind: string(core.OnEvent), Name: m.Type, Payload: payload})
	}
	if err != nil {
		return fmt.Errorf("deliver %.255q: %w", m.Type, err)
	}
	return nil
}

func (e *Engine) deliver(ctx context.Context, tx outbox.Tx, event sagasql.SagaMail) error {
	recipients := e.recipients(event.Name)
	if len(recipients) == 0 {
		return fmt.Errorf("%w type: no registered saga correlates it", message.ErrInvalid)
	}
	keys := make([]string, len(recipients))
	for i, r := range recipients {
		var err error
		if keys[i], err = r.event.Key(event.Payload); err != nil {
			return err
		}
		if err := wire.CheckName(fmt.Sprintf("key for saga %q", r.version.Name), keys[i]); err != nil {
			return err
		}
	}
	defer e.expected.Wake()
	for i, r := range recipients {
		if r.starts {
			if _, err := e.start(ctx, tx, r.version, keys[i], json.RawMessage("null")); err != nil {
				return err
			}
		}
		if err := sagasql.PostByKey(ctx, e.db, pg.Unwrap(tx), r.version.Name, keys[i], event); err != nil {
			return err
		}
	}
	return nil
}

// subscribe registers an inbox handler for the events of a type. A message counts as applied
// once it is stored for its instance, whatever the instance then does with it.
func (e *Engine) subscribe(messageType string) error {
	return inbox.Handle(e.config.Inbox, message.Define[json.RawMessage, message.None](messageType),
		func(ctx context.Context, tx message.Tx, m inbox.Message[json.RawMessage]) (message.None, error) {
			err := e.deliver(ctx, tx, sagasql.SagaMail{Kind: string(core.OnEvent), Name: messageType, Message: m.ID, Payload: m.Payload})
			if errors.Is(err, message.ErrInvalid) {
				err = Reject(err.Error())
			}
			return nil, err
		})
}
