package payouts

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/lib/pq"

	"github.com/amends/amends/apps/payouts/calendar"
	"github.com/amends/amends/apps/payouts/sepa"
	"github.com/amends/amends/internal/cli/web"
	"github.com/amends/amends/message"
)

// A latePolicy says where a payment goes when its own batch is sealed.
type latePolicy string

const (
	nextDay    latePolicy = "next-day"
	supplement latePolicy = "supplement"
)

// An account is where a merchant's payments at one bank are made from.
type account struct {
	bank, merchant string
	holder         sepa.Party
	calendar       calendar.Calendar
	grace          time.Duration
	late           latePolicy
}

func (a account) save(ctx context.Context, tx message.Tx) error {
	_, err := tx.ExecContext(ctx, `
		INSERT INTO payout_account (bank, merchant, currency, name, iban, bic, cutoff, zone, grace_seconds, late, closed_days)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, coalesce($11::date[], '{}'))
		ON CONFLICT (bank, merchant) DO UPDATE SET (name, iban, bic, cutoff, zone, grace_seconds, late, closed_days) =
			($4, $5, $6, $7, $8, $9, $10, excluded.closed_days)`,
		a.bank, a.merchant, sepa.Euro, a.holder.Name, a.holder.IBAN, a.holder.BIC, a.calendar.Clock.Format(time.TimeOnly),
		a.calendar.Zone.String(), int64(a.grace/time.Second), a.late, pq.Array(a.calendar.Closed))
	return err
}

// loadAccount also returns the database's time, which all replicas go by.
func loadAccount(ctx context.Context, tx message.Tx, bank, merchant string) (a account, now time.Time, err error) {
	var (
		zone   string
		grace  int64
		closed pq.StringArray
	)
	a = account{bank: bank, merchant: merchant}
	err = tx.QueryRowContext(ctx, `
		SELECT name, iban, bic, cutoff, zone, grace_seconds, late, closed_days, statement_timestamp()
		FROM payout_account WHERE bank = $1 AND merchant = $2`, bank, merchant,
	).Scan(&a.holder.Name, &a.holder.IBAN, &a.holder.BIC, &a.calendar.Clock, &zone, &grace, &a.late, &closed, &now)
	if errors.Is(err, sql.ErrNoRows) {
		err = web.Refuse("merchant", fmt.Errorf("%q has no account at bank %q; payouts account set makes one", merchant, bank))
	}
	if err != nil {
		return a, now, err
	}
	a.grace = time.Duration(grace) * time.Second
	for _, day := range closed {
		a.calendar.Closed = append(a.calendar.Closed, calendar.Date(day))
	}
	if a.calendar.Zone, err = calendar.Zone(zone); err != nil {
		err = fmt.Errorf("the zone of %s at %s %w", merchant, bank, err)
	}
	return a, now, err
}
