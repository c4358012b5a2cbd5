package adminsql

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
)

// A Verb is something that an operator can do to a message.
type Verb string

const (
	// RetryVerb forgets a message's failures, and makes it or its verdict due.
	RetryVerb Verb = "retry"
	// RevokeVerb asks the consumer to reject a message, unless it has decided.
	RevokeVerb Verb = "revoke"
	// ResolveVerb gives a dead message the operator's verdict.
	ResolveVerb Verb = "resolve"
	// DismissVerb settles a stored verdict without its handler.
	DismissVerb Verb = "dismiss"
)

// A Change is an operator's order.
type Change struct {
	Verb     Verb
	Operator string
	Reason   string
	// Verdict and Result are for ResolveVerb.
	Verdict message.Verdict
	Result  json.RawMessage
	// Force overrides the refusals that say so.
	Force bool
}

// A Refusal is why a Change left a message alone.
type Refusal string

// Each refusal reads as the end of "It was left alone, as".
const (
	RefusedBusy Refusal = "another transaction holds it; try again"

	refusedMoved     Refusal = "it changed while the command ran"
	refusedUnfailed  Refusal = "it has no attempt to repeat; show says what it waits for"
	refusedDecided   Refusal = "it has its verdict already"
	refusedBare      Refusal = "its consumer has the bare format, which cannot revoke"
	refusedAlive     Refusal = "it is not dead, so its consumer may yet decide; revoke it to give up"
	refusedUnheard   Refusal = "its consumer may yet apply it; pause that consumer, check its tables, and pass --force"
	refusedRevocable Refusal = "a late frame of it could still be applied; revoke it, which is safe, or pass --force"
	refusedUndecided Refusal = "it has no verdict to dismiss; revoke it first"
	refusedAwaited   Refusal = "a saga or listener would wait for its verdict for ever; pass --force if that is gone"
)

// A target is what a Change needs to know of a row.
type target struct {
	outboxsql.Ref
	row            int64
	state          string
	updated        time.Time
	failures       int
	sent           bool
	revoked        bool
	appliedHandler bool
	listened       bool
	errorCode      wire.Code
	// format is empty if its consumer is not declared.
	format message.Format
}

func (t *target) fields() []any {
	return []any{
		&t.ID, &t.Consumer, &t.row, &t.state, pg.Finite(&t.updated), &t.failures, &t.sent, &t.revoked, &t.appliedHandler,
		&t.listened, pg.OrZero(&t.errorCode), pg.OrZero(&t.format),
	}
}

const selectTargets = `
	SELECT message_id, consumer, id, state, update_time, failures, attempt > 0 AND parked_behind IS NULL, revoked,
	       ` + outboxsql.NeedsAppliedHandler + `, listener IS NOT NULL, error_code,
	       (SELECT format FROM amends.consumers WHERE name = o.consumer)
	FROM amends.outbox o WHERE ` + picked

func (t *target) dead() bool    { return t.state == "dead" }
func (t *target) decided() bool { return !t.dead() && t.state != "pending" }

// revocable reports whether a revoke is still a way to a verdict.
func (t *target) revocable() bool {
	return t.errorCode != wire.BelowHorizon && !t.revoked && t.format != "" && t.format != message.Bare
}

// refusal returns why the change is not safe or not of use for a row, or "".
func (c Change) refusal(t *target) Refusal {
	switch c.Verb {
	case RetryVerb:
		// A row that was never sent may be delayed, which a retry must not lift.
		if !t.dead() && t.failures == 0 && (t.decided() || !t.sent) {
			return refusedUnfailed
		}
	case RevokeVerb:
		switch {
		case t.decided():
			return refusedDecided
		case t.format == message.Bare:
			return refusedBare
		}
	case ResolveVerb:
		switch {
		case t.decided():
			return refusedDecided
		case !t.dead() && t.format == message.Bare:
			// Such a peer refuses by silence, so the message never goes dead.
			if !c.Force {
				return refusedUnheard
			}
		case !t.dead():
			return refusedAlive
		case t.revocable() && !c.Force:
			return refusedRevocable
		}
	case DismissVerb:
		switch {
		case !t.decided():
			return refusedUndecided
		case t.listened && !c.Force:
			return refusedAwaited
		}
	}
	return ""
}

// write changes locked rows of one consumer, and records that it did.
func (c Change) write(ctx context.Context, tx *pg.Tx, consumer string, rows []target) (err error) {
	ids := targetIDs(rows)
	switch c.Verb {
	case RetryVerb:
		err = retryMessages(ctx, tx, consumer, ids)
	case RevokeVerb:
		err = outboxsql.RevokeLocked(ctx, tx, consumer, ids)
	case ResolveVerb:
		err = c.resolve(ctx, tx, consumer, rows)
	case DismissVerb:
		err = outboxsql.Settle(ctx, tx, consumer, ids, nil)
	}
	if err != nil {
		return err
	}
	action := Action{Operator: c.Operator, Verb: string(c.Verb), Kind: KindMessage, Consumer: consumer, Detail: string(c.Verdict), Reason: c.Reason}
	if c.Force {
		action.Detail = strings.TrimSpace(action.Detail + " --force")
	}
	return RecordAction(ctx, tx, action, pg.IDArray(ids)...)
}

func retryMessages(ctx context.Context, tx *pg.Tx, consumer string, ids []uuid.UUID) error {
	const rows = ` WHERE consumer = $1 AND message_id = ANY ($2) AND `
	if _, err := tx.Exec(ctx, `UPDATE amends.outbox SET `+outboxsql.WakeRow+rows+outboxsql.IsUndecided, consumer, pg.IDArray(ids)); err != nil {
		return err
	}
	_, err := tx.Exec(ctx, `
		UPDATE amends.outbox SET failures = 0, due_time = statement_timestamp(), update_time = statement_timestamp()`+
		rows+`NOT (`+outboxsql.IsUndecided+`)`, consumer, pg.IDArray(ids))
	return err
}

// resolve does what the consumer's reply would have.
func (c Change) resolve(ctx context.Context, tx *pg.Tx, consumer string, rows []target) error {
	outcome := wire.Outcome{Verdict: c.Verdict, Result: c.Result}
	if c.Verdict == message.Rejected {
		outcome.Reason = wire.Clean(cmp.Or(c.Reason, "resolved by an operator"))
	}
	verdicts := make(map[uuid.UUID]wire.Outcome, len(rows))
	var unheard []uuid.UUID
	for _, row := range rows {
		if verdicts[row.ID] = outcome; c.Verdict == message.Applied && !row.appliedHandler {
			unheard = append(unheard, row.ID)
		}
	}
	if err := outboxsql.StoreVerdicts(ctx, tx, consumer, verdicts); err != nil {
		return err
	}
	if err := outboxsql.Settle(ctx, tx, consumer, unheard, nil); err != nil {
		return err
	}
	_, err := outboxsql.Unpark(ctx, tx, consumer, targetIDs(rows))
	return err
}
