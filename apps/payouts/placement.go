package payouts

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/amends/amends/apps/payouts/calendar"
	"github.com/amends/amends/apps/payouts/sepa"
	"github.com/amends/amends/message"
)

// A slot is where a batch is, or would be.
type slot struct {
	day      calendar.Date
	sequence int
	cutoff   time.Time
}

// A placement is a pending batch, which cannot be sealed until the transaction ends.
type placement struct {
	batch        string
	businessTime time.Time
	late         latePolicy
}

// place finds the batch for a request, and starts it if there is none.
func (svc *service) place(ctx context.Context, tx message.Tx, to address, from origin) (placement, error) {
	a, now, err := loadAccount(ctx, tx, to.bank, to.merchant)
	if err != nil {
		return placement{}, err
	}
	p := placement{businessTime: cmp.Or(to.time, from.sent, now)}
	s, err := slotAt(ctx, tx, a, p.businessTime, "")
	for err == nil {
		var b batch
		b, err = svc.lockOrCreateBatch(ctx, tx, a, s)
		if err != nil || b.Status == pending {
			p.batch = b.ID
			break
		}
		p.late = a.late
		if p.late == supplement {
			s, err = supplementTo(ctx, tx, a, s, now)
		} else {
			// Skip days that are also over, since their files would only be held.
			s, err = slotAt(ctx, tx, a, now, s.day.Next())
		}
	}
	return p, err
}

// slotAt returns the first business day, from earliest on, whose cut-off is after
// t. A day that has a batch keeps the cut-off that its payments were told.
func slotAt(ctx context.Context, tx message.Tx, a account, t time.Time, earliest calendar.Date) (slot, error) {
	for day := max(earliest, a.calendar.Date(t)); ; day = day.Next() {
		day = a.calendar.BusinessDay(day)
		s := slot{day, 1, a.calendar.Cutoff(day)}
		err := tx.QueryRowContext(ctx, `SELECT cutoff FROM payout_batch WHERE id = $1`, batchID(a, day, 1)).Scan(&s.cutoff)
		if err != nil && !errors.Is(err, sql.ErrNoRows) {
			return s, err
		}
		if t.Before(s.cutoff) {
			return s, nil
		}
	}
}

// supplementTo returns the slot after the day's last sealed batch. Once the day's
// cut-off has passed, a supplement collects for one grace window.
func supplementTo(ctx context.Context, tx message.Tx, a account, s slot, now time.Time) (slot, error) {
	if now.After(s.cutoff) {
		s.cutoff = now.Truncate(time.Second).Add(time.Second)
	}
	err := tx.QueryRowContext(ctx, `
		SELECT max(sequence) + 1 FROM payout_batch
		WHERE (bank, merchant, currency, business_date) = ($1, $2, $3, $4) AND status <> 'pending'`,
		a.bank, a.merchant, sepa.Euro, s.day).Scan(&s.sequence)
	return s, err
}

// lockOrCreateBatch takes the shared lock of a slot's batch. Only the request that
// creates the batch starts its saga.
func (svc *service) lockOrCreateBatch(ctx context.Context, tx message.Tx, a account, s slot) (batch, error) {
	id := batchID(a, s.day, s.sequence)
	due := s.cutoff.Add(a.grace)
	if b, err := lockBatch(ctx, tx, sharedLock, id); !errors.Is(err, errNoBatch) {
		return b, err
	}
	first, err := changed(ctx, tx, `
		INSERT INTO payout_batch (id, bank, merchant, currency, business_date, sequence, cutoff, due_time)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT DO NOTHING`,
		id, a.bank, a.merchant, sepa.Euro, s.day, s.sequence, s.cutoff, due)
	if first {
		_, err = svc.saga.Start(ctx, tx, id, progress{Cutoff: s.cutoff, DueTime: due, File: pending})
	}
	if err != nil {
		return batch{}, err
	}
	return loadBatch(ctx, tx, id)
}
