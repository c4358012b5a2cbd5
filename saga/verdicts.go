package saga

import (
	"context"
	"fmt"
	"strconv"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/sagasql"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/saga/internal/core"
)

// onVerdict passes a verdict on to the instance that sent the command.
func (e *Engine) onVerdict(ctx context.Context, tx message.Tx, d outbox.Decision) error {
	return e.postToSender(ctx, tx, d.Reference, sagasql.SagaMail{
		Kind: string(d.Verdict), Name: d.Type, Message: d.ID, Consumer: d.Consumer,
		Payload: d.Payload, Result: d.Result, Reason: d.Reason, Revoked: d.Revoked,
	})
}

func (e *Engine) postToSender(ctx context.Context, tx outbox.Tx, reference string, m sagasql.SagaMail) (err error) {
	if m.Saga, err = strconv.ParseInt(reference, 10, 64); err != nil {
		return fmt.Errorf("the reference %q names no saga", reference)
	}
	defer e.expected.Wake()
	return sagasql.Post(ctx, tx, m)
}

// deadLimit bounds the dead commands that one transaction revokes.
const deadLimit = 100

// revokeDeadCommands revokes the sagas' dead commands, and posts each command's error to its
// instance. The verdict on the revoke then advances the saga, with no operator needed. If the
// revoke goes dead too, it posts that, which makes the saga stuck.
func (e *Engine) revokeDeadCommands(ctx context.Context, tx *pg.Tx) error {
	dead, err := sagasql.LockDeadCommands(ctx, tx, deadLimit)
	if err != nil {
		return err
	}
	for _, d := range dead {
		kind := core.OnRevokeDead
		if !d.Revoked {
			kind = core.OnDead
			if err := outboxsql.RevokeLocked(ctx, tx, d.Consumer, []uuid.UUID{d.ID}); err != nil {
				return err
			}
		}
		raw, err := tx.Lend(ctx)
		if err == nil {
			err = e.postToSender(ctx, raw, d.Reference, sagasql.SagaMail{Kind: string(kind), Name: d.Type, Message: d.ID, Reason: d.Error})
		}
		if err != nil {
			return err
		}
	}
	return nil
}
