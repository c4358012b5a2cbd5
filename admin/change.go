package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/admin/internal/adminsql"
	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
)

// A Verb is something that an operator can do to a message.
type Verb string

const (
	// Retry forgets a message's failures, and makes it or its verdict due.
	Retry Verb = "retry"
	// Revoke asks the consumer to reject a message, unless it has decided.
	Revoke Verb = "revoke"
	// Resolve gives a dead message the operator's verdict.
	Resolve Verb = "resolve"
	// Dismiss settles a stored verdict without its handler.
	Dismiss Verb = "dismiss"
)

// A Change says what to do to messages.
type Change struct {
	Verb Verb
	By   Signature
	// Verdict and Result are for Resolve.
	Verdict message.Verdict
	Result  json.RawMessage
	// Force overrides the refusals that say so.
	Force bool
}

// check validates the change, and returns it with its Result in the stored form.
func (c Change) check() (_ Change, err error) {
	switch {
	case !slices.Contains([]Verb{Retry, Revoke, Resolve, Dismiss}, c.Verb):
		return c, usageError("verb", "want retry, revoke, resolve or dismiss")
	case c.Verb == Resolve && c.Verdict != message.Applied && c.Verdict != message.Rejected:
		return c, usageError("--verdict", "want applied or rejected")
	case len(c.Result) == 0:
		return c, nil
	case c.Verdict != message.Applied:
		return c, usageError("--result", "only an applied message has one; a rejection takes --reason")
	}
	if c.Result, err = wire.Marshal("result", c.Result); err != nil {
		return c, &UsageError{What: "--result", Err: err}
	}
	return c, nil
}

// A refusal is why a Change left a message alone.
type refusal string

const (
	refusedBusy refusal = "another transaction holds it; try again"

	refusedMoved      refusal = "it has changed since it was counted"
	refusedSettled    refusal = "it has settled already"
	refusedUnknown    refusal = "there is no such message"
	refusedRevoked    refusal = "it is revoked already"
	refusedNotTried   refusal = "it has no attempt to repeat; `worker messages show` says what it waits for"
	refusedDecided    refusal = "it has its verdict already"
	refusedBare       refusal = "its consumer has the bare format, which cannot revoke"
	refusedAlive      refusal = "it is not dead, so its consumer may yet decide; revoke it to give up"
	refusedUnanswered refusal = "its consumer may yet apply it; pause that consumer, check its tables, and pass --force"
	refusedRevocable  refusal = "a late frame of it could still be applied; revoke it, which is safe, or pass --force"
	refusedUndecided  refusal = "it has no verdict to dismiss; revoke it first"
	refusedAwaited    refusal = "a saga or listener would wait for its verdict for ever; pass --force if that is gone"
)

// A target is what a Change needs to know of a row.
type target struct {
	Ref
	row            int64
	state          string
	updated        time.Time
	failures       int
	sent           bool
	revoked        bool
	appliedHandler bool
	hasListener    bool
	errorCode      wire.Code
	// format is empty if its consumer is not declared.
	format message.Format
}

func (t *target) fields() []any {
	return []any{
		&t.ID, &t.Consumer, &t.row, &t.state, pg.Finite(&t.updated), &t.failures, &t.sent, &t.revoked, &t.appliedHandler,
		&t.hasListener, pg.OrZero(&t.errorCode), pg.OrZero(&t.format),
	}
}

func (t *target) dead() bool    { return t.state == "dead" }
func (t *target) decided() bool { return !t.dead() && t.state != "pending" }

// revocable reports whether a revoke is still a way to a verdict.
func (t *target) revocable() bool {
	return t.errorCode != wire.BelowHorizon && !t.revoked && t.format != "" && t.format != message.Bare
}

// refusal returns why the change is not safe or not of use for a row, or "".
func (c Change) refusal(t *target) refusal {
	switch c.Verb {
	case Retry:
		// A row that was never sent may be delayed, which a retry must not lift.
		if !t.dead() && t.failures == 0 && (t.decided() || !t.sent) {
			return refusedNotTried
		}
	case Revoke:
		switch {
		case t.decided():
			return refusedDecided
		case t.format == message.Bare:
			return refusedBare
		case t.revoked && !t.dead():
			return refusedRevoked
		}
	case Resolve:
		switch {
		case t.decided():
			return refusedDecided
		case !t.dead() && t.format == message.Bare:
			// Such a peer refuses by silence, so the message never goes dead.
			if !c.Force {
				return refusedUnanswered
			}
		case !t.dead():
			return refusedAlive
		case t.revocable() && !c.Force:
			return refusedRevocable
		}
	case Dismiss:
		switch {
		case !t.decided():
			return refusedUndecided
		case t.hasListener && !c.Force:
			return refusedAwaited
		}
	}
	return ""
}

// Allows reports whether a [Retry] or a [Revoke] would change the message as it was read.
func (m Message) Allows(verb Verb) bool {
	t := target{state: m.State, failures: m.Failures, sent: m.sent, revoked: m.Revoked, format: m.format}
	return m.Waiting != "" && Change{Verb: verb}.refusal(&t) == ""
}

// write changes locked rows of one consumer, and records that it did.
func (c Change) write(ctx context.Context, tx *pg.Tx, consumer string, rows []target) (err error) {
	ids := targetIDs(rows)
	switch c.Verb {
	case Retry:
		err = retryMessages(ctx, tx, consumer, ids)
	case Revoke:
		err = outboxsql.RevokeLocked(ctx, tx, consumer, ids)
	case Resolve:
		err = c.resolve(ctx, tx, consumer, rows)
	case Dismiss:
		err = outboxsql.Settle(ctx, tx, consumer, ids, nil)
	}
	if err != nil {
		return err
	}
	action := Action{Verb: string(c.Verb), Kind: kindMessage, Consumer: consumer, Detail: string(c.Verdict)}
	if c.Force {
		action.Detail = strings.TrimSpace(action.Detail + " --force")
	}
	return c.By.record(ctx, tx, action, pg.IDArray(ids)...)
}

func retryMessages(ctx context.Context, tx *pg.Tx, consumer string, ids []uuid.UUID) error {
	if _, err := tx.Exec(ctx, adminsql.RetryUndecided, consumer, pg.IDArray(ids)); err != nil {
		return err
	}
	_, err := tx.Exec(ctx, adminsql.RetryHandlers, consumer, pg.IDArray(ids))
	return err
}

// resolve does what the consumer's reply would have.
func (c Change) resolve(ctx context.Context, tx *pg.Tx, consumer string, rows []target) error {
	outcome := wire.Outcome{Verdict: c.Verdict, Result: c.Result}
	if c.Verdict == message.Rejected {
		outcome.Reason = wire.Clean(cmp.Or(c.By.Reason, "resolved by an operator"))
	}
	verdicts := make(map[uuid.UUID]wire.Outcome, len(rows))
	var unhandled []uuid.UUID
	for _, row := range rows {
		verdicts[row.ID] = outcome
		if c.Verdict == message.Applied && !row.appliedHandler {
			unhandled = append(unhandled, row.ID)
		}
	}
	if err := outboxsql.StoreVerdicts(ctx, tx, consumer, verdicts); err != nil {
		return err
	}
	if err := outboxsql.Settle(ctx, tx, consumer, unhandled, nil); err != nil {
		return err
	}
	_, err := outboxsql.Unpark(ctx, tx, consumer, targetIDs(rows))
	return err
}
