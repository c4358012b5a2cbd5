package outbox

import (
	"context"
	"errors"
	"fmt"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
)

// ErrDead is wrapped by a [Wait] for a dead message. That is not a verdict: the
// message may still be applied after an operator retries it.
var ErrDead = errors.New("the message is dead")

// A RejectedError is wrapped by a [Wait] for a rejected message.
type RejectedError struct {
	_ [0]func() // No ==, so that it can gain a field of any type.

	Reason string
}

func (e *RejectedError) Error() string { return "rejected: " + e.Reason }

// Wait returns the result of a message of type t, once its consumer has applied it.
// Call it after the transaction that sent the message has committed. If o has a handler
// for the verdict, Wait returns only after that handler has committed too.
//
// The error wraps a [*RejectedError], [ErrDead], [ErrNotFound] or the error of ctx.
// For a message of another type it wraps [message.ErrInvalid].
// Giving up cancels nothing. Wait works in any process on the database, whether
// or not it runs o, and all the waits of one Outbox share one poll.
func Wait[P, R any](ctx context.Context, o *Outbox, t message.Type[P, R], consumer string, id uuid.UUID) (R, error) {
	var result R
	data, err := o.wait(ctx, t.Name(), messageKey{consumer, id})
	if err == nil {
		err = wire.Unmarshal("result", data, &result)
	}
	if err != nil {
		return result, fmt.Errorf("wait for message %s to %.255q: %w", id, consumer, err)
	}
	return result, nil
}

type messageKey struct {
	consumer string
	id       uuid.UUID
}

func (o *Outbox) wait(ctx context.Context, messageType string, key messageKey) (result []byte, err error) {
	if err := wire.CheckName("consumer", key.consumer); err != nil {
		return nil, err
	}
	status, err := o.waiters.Wait(ctx, key, func(s outboxsql.MessageStatus) bool {
		return s.Type != messageType || s.Settled || s.Dead || s.Verdict != "" && !o.hasHandler(messageType, s.Verdict)
	})
	switch {
	case err != nil:
		return nil, err
	case status.Type != messageType:
		return nil, fmt.Errorf("%w type %.255q: the message has the type %q", message.ErrInvalid, messageType, status.Type)
	case status.Dead:
		return nil, fmt.Errorf("%w: %s", ErrDead, status.Error)
	case status.Verdict == message.Rejected:
		return nil, &RejectedError{Reason: status.Reason}
	}
	return status.Result, nil
}

func (o *Outbox) hasHandler(messageType string, verdict message.Verdict) bool {
	o.mu.RLock()
	defer o.mu.RUnlock()
	return o.handlers[outboxsql.HandlerKey{Name: messageType, Verdict: verdict}] != nil
}

// readStatuses reads the messages that are waited for, with one query for each consumer.
func (o *Outbox) readStatuses(ctx context.Context, keys []messageKey) (map[messageKey]outboxsql.MessageStatus, error) {
	byConsumer := map[string][]uuid.UUID{}
	for _, key := range keys {
		byConsumer[key.consumer] = append(byConsumer[key.consumer], key.id)
	}
	statuses := map[messageKey]outboxsql.MessageStatus{}
	err := o.db.InTx(ctx, func(tx *pg.Tx) error {
		for consumer, ids := range byConsumer {
			found, err := outboxsql.Lookup(ctx, tx, consumer, ids)
			if err != nil {
				return err
			}
			for id, status := range found {
				statuses[messageKey{consumer, id}] = status
			}
		}
		return nil
	})
	return statuses, err
}
