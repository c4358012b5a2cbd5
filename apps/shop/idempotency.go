package shop

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends"
	"github.com/amends/amends/jobs"
	"github.com/amends/amends/tables"
)

// lockedKeys are the idempotency keys of one batch. A key commits in the same
// transaction as its order, so no crash leaves one without the other.
type lockedKeys struct {
	// newRequests have no key, or are the first to use theirs.
	newRequests []*request
	repeats     []*request
	// firstUsers are the new requests that have a key, by its bare spelling.
	firstUsers map[string]*request
	stored     orderKeys
	// unanswered are the locked keys that have no stored answer yet.
	unanswered []string
}

// lockKeys locks the requests' keys, and separates new requests from repeats.
func lockKeys(ctx context.Context, tx tables.Tx, requests []*request) (*lockedKeys, error) {
	var keys []string
	for _, r := range requests {
		// Also lock the spelling that was sent. A process of the first release that
		// runs beside this one looks only for that spelling.
		if r.key != "" {
			keys = append(keys, bareKey(r.key), r.key)
		}
	}
	if len(keys) == 0 {
		return &lockedKeys{newRequests: requests}, nil
	}
	slices.Sort(keys) // Every transaction locks in the same order, so none can deadlock.
	keys = slices.Compact(keys)
	stored, err := lockOrderKeys(ctx, tx, keys)
	if err != nil {
		return nil, err
	}

	k := &lockedKeys{firstUsers: map[string]*request{}, stored: stored}
	k.unanswered = slices.DeleteFunc(keys, func(key string) bool { return stored[key].Answer != "" })
	for _, r := range requests {
		_, used := stored.find(r.key)
		switch {
		case r.key == "":
			k.newRequests = append(k.newRequests, r)
		case used || k.firstUsers[bareKey(r.key)] != nil:
			k.repeats = append(k.repeats, r)
		default:
			k.newRequests = append(k.newRequests, r)
			k.firstUsers[bareKey(r.key)] = r
		}
	}
	return k, nil
}

// saveAnswers stores the new requests' answers, and gives each repeat the first answer
// to its key. A refusal is stored too. Otherwise a late copy of the request could place
// an order whose sender was told that it was refused.
func (k *lockedKeys) saveAnswers(ctx context.Context, tx tables.Tx) error {
	for key, r := range k.firstUsers {
		k.stored[key] = orderKey{
			Fingerprint: fingerprint(r.order),
			Answer:      string(r.answer.outcome),
			MessageID:   uuid.NullUUID{UUID: r.answer.id, Valid: r.answer.outcome == placed},
		}
	}
	for _, r := range k.repeats {
		r.answer = answer{outcome: keyReused}
		if first, _ := k.stored.find(r.key); first.Fingerprint == fingerprint(r.order) {
			r.answer = answer{outcome: outcome(first.Answer), id: first.MessageID.UUID, repeated: true}
		}
	}
	answers := make([]orderKey, len(k.unanswered))
	for i, key := range k.unanswered {
		answers[i], _ = k.stored.find(key)
		answers[i].Key = key
	}
	return answerOrderKeys(ctx, tx, answers)
}

// fingerprint is the same for two bodies that mean the same order, whatever
// their spacing or the order of their fields.
func fingerprint(o Order) string {
	customer := "anyone"
	if o.Customer != nil {
		customer = strconv.FormatInt(*o.Customer, 10)
	}
	return fmt.Sprintf("%d for %s of %s", o.Amount, customer, o.Product)
}

// purgeKeys stores the retention, and deletes expired keys until ctx ends. Deleting
// only saves space: lockKeys treats an expired key as unused.
func (s *reserveService) purgeKeys(ctx context.Context) error {
	interval := min(max(cmp.Or(s.keyRetention, time.Minute), time.Second), time.Minute)
	stored := false
	for {
		var err error
		if !stored {
			err = jobs.StoreRetentions(ctx, s.db, jobs.Config{HistoryRetention: s.keyRetention})
			stored = err == nil
		}
		if stored {
			err = deleteExpiredOrderKeys(ctx, s.db)
		}
		if err != nil && ctx.Err() == nil && !amends.IsOutage(err) {
			s.log.Error("expired idempotency keys are piling up", "error", err)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(interval):
		}
	}
}
