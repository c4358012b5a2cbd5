package outboxsql

import (
	"context"
	"encoding/json"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/wire"
)

// Settled is what SettleApplied did.
type Settled struct {
	// Ages has the age of each message that it settled, in milliseconds.
	Ages []int `json:"ages"`
	// Traced are those of them that belong to a trace.
	Traced []TracedMessage `json:"traced"`
	// Types are their types, and Unparked those of the rows that waited behind them.
	Types    []string `json:"types"`
	Unparked []string `json:"unparked"`
	// Undecided are the messages that it left, because they need a handler.
	Undecided []uuid.UUID `json:"undecided"`
}

// A TracedMessage is what a span says of a message.
type TracedMessage struct {
	ID            uuid.UUID `json:"id"`
	Type          string    `json:"type"`
	CorrelationID string    `json:"correlation_id"`
	Traceparent   string    `json:"traceparent"`
}

// SettleApplied moves to the history those of the applied messages that need no
// handler, in one round trip. It fails as contended if one of their rows is locked.
func SettleApplied(ctx context.Context, db *pg.DB, consumer string, applied []wire.Reply) (Settled, error) {
	ids, attempts, results := make([]uuid.UUID, len(applied)), pg.PerRow[int]{}, pg.PerRow[string]{}
	for i, reply := range applied {
		ids[i] = reply.ID
		if reply.Attempt != 1 {
			attempts[reply.ID] = reply.Attempt
		}
		if reply.Result != nil {
			results[reply.ID] = string(reply.Result)
		}
	}
	var settled Settled
	summary, err := pg.Call(ctx, db, pg.Scalar[[]byte], `amends.settle_applied`, consumer, pg.IDArray(ids), attempts, results)
	if err == nil {
		err = json.Unmarshal(summary[0], &settled)
	}
	return settled, err
}

// NoteHolding keeps in flight the messages that a consumer says it holds, and stores
// the room that it has. It returns their type, or "" if none of them is in flight.
func NoteHolding(ctx context.Context, db *pg.DB, consumer string, holding wire.Holding) (string, error) {
	types, err := pg.Call(ctx, db, func(t *string) []any { return []any{pg.Text(t)} },
		`amends.note_holding`, consumer, pg.IDArray(holding.IDs), holding.Room)
	if err != nil {
		return "", err
	}
	return types[0], nil
}
