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
	standing, err := pg.Get(ctx, o.db, func(tx *pg.Tx) (outboxsql.MessageStatus, error) { return outboxsql.Lookup(ctx, tx, consumer, id) })
	if err != nil {
		return Status{}, fmt.Errorf("look up message %s: %w", id, err)
	}
	return Status(standing), nil
}
