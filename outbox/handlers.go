package outbox

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/attempt"
	"github.com/amends/amends/internal/store"
	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
)

// listenerPrefix keeps listeners' names apart from types'.
const listenerPrefix = "@"

// checkType refuses a type whose verdicts could be taken for a listener's.
func checkType(name string) error {
	if strings.HasPrefix(name, listenerPrefix) {
		return fmt.Errorf("%w type: it must not begin with %s", message.ErrInvalid, listenerPrefix)
	}
	return wire.CheckName("type", name)
}

type verdictHandler func(context.Context, message.Tx, *store.Unsettled) error

// Rejected is a message that had no effect on its consumer, and never will.
type Rejected[P any] struct {
	_ [0]func() // No ==, so that it can gain a field of any type.

	ID       uuid.UUID
	Consumer string
	Key      string
	Payload  P
	Reason   string
	// Revoked means that a revoke was asked for, or that the deadline passed,
	// before the verdict was heard.
	Revoked bool
}

// Applied is a message whose consumer has committed its effects.
type Applied[P, R any] struct {
	_ [0]func() // No ==, so that it can gain a field of any type.

	ID       uuid.UUID
	Consumer string
	Key      string
	Payload  P
	Result   R
}

// OnRejected registers the handler that makes amends for a rejected message of
// type t. It runs in the transaction that settles the message, which it may
// share with other handlers. If it fails, that is rolled back and tried again
// with backoff, for as long as it takes.
//
// A rejected message stays in the outbox until some process has such a handler,
// or an operator dismisses it. Registering twice, or after Run, is an error.
func OnRejected[P, R any](o *Outbox, t message.Type[P, R], handle func(context.Context, message.Tx, Rejected[P]) error) error {
	return o.register(t.Name(), checkType(t.Name()), handle != nil, func(ctx context.Context, tx message.Tx, u *store.Unsettled) error {
		m := Rejected[P]{ID: u.ID, Consumer: u.Consumer, Key: u.Key, Reason: u.Reason, Revoked: u.Revoked}
		if err := wire.Unmarshal("payload", u.Payload, &m.Payload); err != nil {
			return err
		}
		return handle(ctx, tx, m)
	}, message.Rejected)
}

// OnApplied registers a handler for applied messages of type t, which runs as
// that of [OnRejected] does. Send marks a message as needing it, so register it
// in every process that sends t, before it sends.
func OnApplied[P, R any](o *Outbox, t message.Type[P, R], handle func(context.Context, message.Tx, Applied[P, R]) error) error {
	return o.register(t.Name(), checkType(t.Name()), handle != nil, func(ctx context.Context, tx message.Tx, u *store.Unsettled) error {
		m := Applied[P, R]{ID: u.ID, Consumer: u.Consumer, Key: u.Key}
		if err := errors.Join(wire.Unmarshal("payload", u.Payload, &m.Payload), wire.Unmarshal("result", u.Result, &m.Result)); err != nil {
			return err
		}
		return handle(ctx, tx, m)
	}, message.Applied)
}

// A Decision is either verdict on a message of any type.
type Decision struct {
	ID       uuid.UUID
	Consumer string
	Type     string
	Key      string
	// Reference is what was given to [ReplyTo].
	Reference string
	Payload   json.RawMessage
	Verdict   message.Verdict
	Result    json.RawMessage
	Reason    string
	Revoked   bool
}

// Listen registers the handler for both verdicts on messages that are sent with
// [ReplyTo] and this name. So two parts of a program can send one type, and each
// hears only its own verdicts. The handler runs as that of [OnRejected] does.
//
// A name belongs to the database, not the process, and "saga" is package saga's.
func Listen(o *Outbox, name string, handle func(context.Context, message.Tx, Decision) error) error {
	badName := cmp.Or(wire.CheckName("listener", name), wire.CheckName("listener", listenerPrefix+name))
	return o.register(listenerPrefix+name, badName, handle != nil, func(ctx context.Context, tx message.Tx, u *store.Unsettled) error {
		return handle(ctx, tx, Decision{
			ID: u.ID, Consumer: u.Consumer, Type: u.Type, Key: u.Key, Reference: u.Reference, Payload: u.Payload,
			Verdict: u.Verdict, Result: u.Result, Reason: u.Reason, Revoked: u.Revoked,
		})
	}, message.Applied, message.Rejected)
}

func (o *Outbox) register(name string, badName error, given bool, handler verdictHandler, verdicts ...message.Verdict) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	err := badName
	switch {
	case o.handlers[store.Hearer{Name: name, Verdict: verdicts[0]}] != nil:
		err = attempt.ErrRegistered
	case !given:
		err = errors.New("it is nil")
	case o.sealed:
		err = errors.New("register it before Run")
	}
	if err != nil {
		return fmt.Errorf("register a handler for %s %.255q: %w", verdicts[0], name, err)
	}
	for _, verdict := range verdicts {
		o.handlers[store.Hearer{Name: name, Verdict: verdict}] = handler
		o.hearsApplied = o.hearsApplied || verdict == message.Applied
	}
	return nil
}
