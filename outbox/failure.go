package outbox

import (
	"context"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/internal/pg"
)

// A Failure is one failed attempt to deliver a message, as [Config.OnFailure] gets it.
type Failure struct {
	_ [0]func() // No ==, so that it can gain a field of any type.

	ID       uuid.UUID
	Consumer string
	Type     string
	// Error is the text of the consumer's error, or why the message cannot be sent.
	Error string
	// Dead means that the message is not tried again until an operator acts.
	Dead bool
}

// notifyFailure tells the hook of a failure that has been committed.
func (o *Outbox) notifyFailure(flow outboxsql.Flow, id uuid.UUID, f outboxsql.Failure) {
	o.onFailure.Notify(Failure{ID: id, Consumer: flow.Consumer, Type: flow.Type, Error: f.Error, Dead: f.Dead})
}

// markDead commits mark, and then tells the hook of the rows that it marked.
func (o *Outbox) markDead(ctx context.Context, flow outboxsql.Flow, mark func(*pg.Tx) (map[uuid.UUID]outboxsql.Failure, error)) error {
	failures, err := pg.Get(ctx, o.db, mark)
	if err != nil {
		return err
	}
	for id, failure := range failures {
		o.notifyFailure(flow, id, failure)
	}
	return nil
}
