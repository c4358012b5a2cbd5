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
	// Revoked means that it is the revoke that has failed.
	Revoked bool
}

// LockDeadCommands locks up to limit dead commands that are not revoked yet, and as many dead
// revokes whose instances are not stuck and have not been told.
func LockDeadCommands(ctx context.Context, tx *pg.Tx, limit int) ([]DeadCommand, error) {
	return pg.Collect(ctx, tx, func(d *DeadCommand) []any {
		return append(d.Fields(), &d.ID, pg.OrZero(&d.Reference), pg.OrZero(&d.Error), &d.Revoked)
	}, `
		WITH commands AS (
			SELECT consumer, type, message_id, reference, error, revoked FROM amends.outbox
			WHERE state = 'dead' AND NOT revoked AND listener = '@saga'
			ORDER BY update_time LIMIT $1 FOR UPDATE SKIP LOCKED),
		revokes AS (
			SELECT consumer, type, message_id, reference, error, revoked FROM amends.outbox o
			WHERE state = 'dead' AND revoked AND listener = '@saga' AND (
				SELECT NOT EXISTS (SELECT FROM amends.saga_mail WHERE saga = s.id AND kind = 'revoke dead')
				FROM amends.sagas s
				WHERE s.id = CASE WHEN o.reference ~ '^[0-9]{1,18}$' THEN o.reference::bigint END
				  AND s.status IN ('running', 'compensating'))
			ORDER BY update_time LIMIT $1 FOR UPDATE OF o SKIP LOCKED)
		SELECT * FROM commands UNION ALL SELECT * FROM revokes`, limit)
}

// A CommandFailure is how an outstanding command has fared at its consumer.
type CommandFailure struct {
	ID       uuid.UUID `db:"message_id"`
	Failures int       `db:"failures"`
	Error    string    `db:"error"`
}

// CommandFailures returns those of the commands that have failed and have no verdict yet.
func CommandFailures(ctx context.Context, tx *pg.Tx, ids []uuid.UUID) ([]CommandFailure, error) {
	return pg.SelectAll[CommandFailure](ctx, tx, `
		SELECT message_id, failures, coalesce(error, '') AS error FROM amends.outbox
		WHERE message_id = ANY ($1) AND failures > 0 AND state IN ('pending', 'dead')`, pg.IDArray(ids))
}
