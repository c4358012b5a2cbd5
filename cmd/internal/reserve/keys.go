package reserve

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/cmd/internal/sale"
	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/store"
)

// onceEach runs reserve on the tickets, except that one whose key was used
// before gets the first answer to it. A key commits with its order, so no crash
// parts them.
//
// A refusal is kept too. Otherwise a late copy of the request could place an
// order that its sender was told had been refused.
func (d *Desk) onceEach(ctx context.Context, tx *sql.Tx, batch []*ticket, reserve func([]*ticket) error) error {
	fingerprints := map[string]string{}
	for _, t := range slices.Backward(batch) { // Of two with one key, the first claims it.
		if t.key != "" {
			fingerprints[t.key] = fingerprint(t.order)
		}
	}
	if len(fingerprints) == 0 {
		return reserve(batch)
	}
	firsts, err := claimOrderKeys(ctx, tx, fingerprints, d.keyRetention)
	if err != nil {
		return err
	}

	var fresh, repeats []*ticket
	claimants := map[string]*ticket{}
	for _, t := range batch {
		if _, used := firsts[t.key]; used || claimants[t.key] != nil {
			repeats = append(repeats, t)
			continue
		}
		if fresh = append(fresh, t); t.key != "" {
			claimants[t.key] = t
		}
	}
	if err := reserve(fresh); err != nil {
		return err
	}

	var answers []orderKey
	for key, t := range claimants {
		firsts[key] = orderKey{
			Key: key, Fingerprint: fingerprints[key],
			Answer: string(t.answer.outcome), MessageID: uuid.NullUUID{UUID: t.answer.id, Valid: t.answer.outcome == placed},
		}
		answers = append(answers, firsts[key])
	}
	for _, t := range repeats {
		t.answer = answer{outcome: keyReused}
		if first := firsts[t.key]; first.Fingerprint == fingerprint(t.order) {
			t.answer = answer{outcome: outcome(first.Answer), id: first.MessageID.UUID, repeated: true}
		}
	}
	return answerOrderKeys(ctx, tx, answers)
}

// fingerprint is the same for two bodies that mean the same order, whatever
// their spacing or the order of their fields.
func fingerprint(o sale.Order) string {
	customer := "anyone"
	if o.Customer != nil {
		customer = strconv.FormatInt(*o.Customer, 10)
	}
	return fmt.Sprintf("%d for %s of %s", o.Amount, customer, o.Product)
}

// forgetKeys deletes expired keys until ctx ends. It only saves space: a claim
// takes over an expired key that is still there.
func (s *shop) forgetKeys(ctx context.Context) error {
	gap := min(max(s.keyRetention, time.Second), time.Minute)
	for {
		err := deleteExpiredOrderKeys(ctx, s.db, s.keyRetention)
		if err != nil && ctx.Err() == nil && !store.Transient(err) {
			s.log.Error("expired idempotency keys are piling up", "error", err)
		}
		if !loop.Sleep(ctx, gap) {
			return nil
		}
	}
}
