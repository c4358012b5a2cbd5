package admin

import (
	"context"
	"errors"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/humanize"
	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/internal/pg"
)

// dismissLimit bounds the verdicts that one transaction settles without their handler.
const dismissLimit = 1000

// RemoveAppliedHandler ends the wait of a type's messages for an OnApplied handler.
// It dismisses the verdicts that wait already, and returns how many.
func (c *Client) RemoveAppliedHandler(ctx context.Context, messageType string, by Signature) (dismissed int, err error) {
	err = c.db.InTx(ctx, func(tx *pg.Tx) error {
		changed, err := outboxsql.RemoveAppliedHandler(ctx, tx, messageType)
		if err != nil {
			return err
		}
		waiting, err := outboxsql.LockApplied(ctx, tx, messageType, 1)
		if err != nil {
			return err
		}
		if !changed && len(waiting) == 0 {
			return errors.New("none is stored for that type; `worker status` lists the types that have one")
		}
		return by.record(ctx, tx, Action{Verb: "remove", Kind: kindHandler}, messageType)
	})
	by = by.batched()
	for n := dismissLimit; err == nil && n == dismissLimit; dismissed += n {
		n, err = pg.Get(ctx, c.db, func(tx *pg.Tx) (int, error) { return dismissApplied(ctx, tx, messageType, by) })
	}
	return dismissed, err
}

func dismissApplied(ctx context.Context, tx *pg.Tx, messageType string, by Signature) (int, error) {
	rows, err := outboxsql.LockApplied(ctx, tx, messageType, dismissLimit)
	if err != nil {
		return 0, err
	}
	byConsumer := map[string]uuid.UUIDs{}
	for _, row := range rows {
		byConsumer[row.Consumer] = append(byConsumer[row.Consumer], row.ID)
	}
	for consumer, ids := range byConsumer {
		if err := outboxsql.Settle(ctx, tx, consumer, ids, nil); err != nil {
			return 0, err
		}
		action := Action{Verb: string(Dismiss), Kind: kindMessage, Consumer: consumer}
		if err := by.record(ctx, tx, action, ids.Strings()...); err != nil {
			return 0, err
		}
	}
	return len(rows), nil
}

// appliedHandler finds a type whose applied messages wait too long for their handler.
func (d *diagnosis) appliedHandler(h AppliedHandler) {
	if h.LongestWait > stallAfter {
		d.find("onapplied", true, "worker handlers remove "+shellWord(h.Type),
			"The OnApplied handler of %s has %s, waiting up to %s. Start a process that has it. Only if it is gone for good, remove it.",
			h.Type, humanize.Plural(h.Waiting, "verdict"), humanize.Span(h.LongestWait))
	}
}
