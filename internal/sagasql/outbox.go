package sagasql

import (
	"context"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/internal/pg"
)

// SagaListener is the listener name under which sagas receive their verdicts. amends.outbox
// stores it as '@saga'.
const SagaListener = "saga"

// A DeadCommand is a saga's command that has failed too often.
type DeadCommand struct {
	outboxsql.Flow
	ID        uuid.UUID
	Reference string
	Error     string
}

// LockDeadCommands locks up to limit dead commands that are not revoked yet.
func LockDeadCommands(ctx context.Context, tx *pg.Tx, limit int) ([]DeadCommand, error) {
	return pg.Collect(ctx, tx, func(d *DeadCommand) []any {
		return append(d.Fields(), &d.ID, pg.OrZero(&d.Reference), pg.OrZero(&d.Error))
	}, `
		SELECT consumer, type, message_id, reference, error FROM amends.outbox
		WHERE state = 'dead' AND NOT revoked AND listener = '@saga'
		ORDER BY update_time LIMIT $1 FOR UPDATE SKIP LOCKED`, limit)
}
