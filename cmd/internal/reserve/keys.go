package reserve

import (
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/cmd/internal/sale"
	"github.com/amends/amends/internal/store"
	"github.com/amends/amends/tables"
)

// reserveOnce is reserve, except that a key which was used before gives its
// first answer. The key commits with the order, so no crash parts them.
//
// A refusal is kept too. Otherwise a late copy of the request could place an
// order that its sender was told had been refused.
func (s *shop) reserveOnce(ctx context.Context, tx *sql.Tx, r request) (answer, error) {
	if r.key == "" {
		return s.reserve(ctx, tx, r)
	}
	first, err := tables.ClaimOrderKey(ctx, tx, r.key, fingerprint(r.order), s.keyRetention)
	switch {
	case err != nil:
		return answer{}, err
	case first != nil && first.Fingerprint != fingerprint(r.order):
		return answer{outcome: keyReused}, nil
	case first != nil:
		return answer{outcome: outcome(first.Answer), id: first.MessageID.UUID, repeated: true}, nil
	}
	a, err := s.reserve(ctx, tx, r)
	if err != nil {
		return answer{}, err
	}
	return a, tables.AnswerOrderKey(ctx, tx, r.key, string(a.outcome), uuid.NullUUID{UUID: a.id, Valid: a.outcome == placed})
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
	tick := time.NewTicker(min(max(s.keyRetention, time.Second), time.Minute))
	defer tick.Stop()
	for {
		err := tables.DeleteExpiredOrderKeys(ctx, s.db, s.keyRetention)
		if err != nil && ctx.Err() == nil && !store.Transient(err) {
			s.log.Error("expired idempotency keys are piling up", "error", err)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-tick.C:
		}
	}
}
