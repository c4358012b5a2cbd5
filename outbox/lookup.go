package outbox

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/message"
)

// Status is how far a message has come.
type Status struct {
	// Verdict is "" until the consumer has decided.
	Verdict message.Verdict
	Result  json.RawMessage
	Reason  string
	// Error is the latest failure, of the message or of its verdict's handler.
	Error string
	// Settled means that the verdict's handler, if one was needed, has committed.
	Settled bool
	Dead    bool
	Revoked bool
}

// Lookup returns the status of a message that was sent to a consumer.
func (o *Outbox) Lookup(ctx context.Context, consumer string, id uuid.UUID) (Status, error) {
	statuses, err := o.LookupMany(ctx, consumer, []uuid.UUID{id})
	if err != nil {
		return Status{}, err
	}
	return statuses[0], nil
}

// LookupMany is Lookup for several messages in one query. It returns their statuses
// in the order of ids, and fails if any of them is unknown.
func (o *Outbox) LookupMany(ctx context.Context, consumer string, ids []uuid.UUID) ([]Status, error) {
	statuses := make([]Status, len(ids))
	err := o.db.InTx(ctx, func(tx *pg.Tx) error {
		found, err := outboxsql.Lookup(ctx, tx, consumer, ids)
		if err != nil {
			return err
		}
		for i, id := range ids {
			s, known := found[id]
			if !known {
				return fmt.Errorf("%s: %w", id, ErrNotFound)
			}
			statuses[i] = Status{
				Verdict: s.Verdict, Result: s.Result, Reason: s.Reason, Error: s.Error, Settled: s.Settled, Dead: s.Dead, Revoked: s.Revoked,
			}
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("look up a message: %w", err)
	}
	return statuses, nil
}
