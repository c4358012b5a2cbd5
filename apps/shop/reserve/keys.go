package reserve

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/apps/shop/sale"
	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/jobs"
)

// onceEach runs reserve on the tickets, except that one whose key was used
// before gets the first answer to it. A key commits with its order, so no crash
// parts them.
//
// A refusal is kept too. Otherwise a late copy of the request could place an
// order that its sender was told had been refused.
func (d *OrderBatcher) onceEach(ctx context.Context, tx *sql.Tx, batch []*ticket, reserve func([]*ticket) error) error {
	var keys []string
	for _, t := range batch {
		// The spelling that was sent is claimed too, since that is the one which a
		// first-release process beside this one would look for.
		if t.key != "" {
			keys = append(keys, bareKey(t.key), t.key)
		}
	}
	if len(keys) == 0 {
		return reserve(batch)
	}
	slices.Sort(keys) // One order for all, so that claims cannot deadlock.
	keys = slices.Compact(keys)
	stored, err := claimOrderKeys(ctx, tx, keys)
	if err != nil {
		return err
	}
	claimed := slices.DeleteFunc(keys, func(key string) bool { return stored[key].Answer != "" })

	var fresh, repeats []*ticket
	claimants := map[string]*ticket{}
	for _, t := range batch {
		if _, used := stored.find(t.key); t.key != "" && (used || claimants[bareKey(t.key)] != nil) {
			repeats = append(repeats, t)
			continue
		}
		if fresh = append(fresh, t); t.key != "" {
			claimants[bareKey(t.key)] = t
		}
	}
	if err := reserve(fresh); err != nil {
		return err
	}

	for key, t := range claimants {
		stored[key] = orderKey{
			Fingerprint: fingerprint(t.order),
			Answer:      string(t.answer.outcome), MessageID: uuid.NullUUID{UUID: t.answer.id, Valid: t.answer.outcome == placed},
		}
	}
	for _, t := range repeats {
		t.answer = answer{outcome: keyReused}
		if first, _ := stored.find(t.key); first.Fingerprint == fingerprint(t.order) {
			t.answer = answer{outcome: outcome(first.Answer), id: first.MessageID.UUID, repeated: true}
		}
	}
	answers := make([]orderKey, len(claimed))
	for i, key := range claimed {
		answers[i], _ = stored.find(key)
		answers[i].Key = key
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

// forgetKeys stores the retention, and deletes expired keys until ctx ends.
// Deleting only saves space: a claim takes over an expired key that is still there.
func (s *shop) forgetKeys(ctx context.Context) error {
	gap := min(max(cmp.Or(s.keyRetention, time.Minute), time.Second), time.Minute)
	for stored := false; ; {
		var err error
		if !stored {
			err = jobs.StoreRetentions(ctx, s.db, jobs.Config{HistoryRetention: s.keyRetention})
		}
		if stored = err == nil; stored {
			err = deleteExpiredOrderKeys(ctx, s.db)
		}
		if err != nil && ctx.Err() == nil && !pg.Transient(err) {
			s.log.Error("expired idempotency keys are piling up", "error", err)
		}
		if !loop.Sleep(ctx, gap) {
			return nil
		}
	}
}
