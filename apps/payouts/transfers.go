package payouts

import (
	"context"
	"database/sql"
	"iter"

	"github.com/amends/amends/apps/payouts/sepa"
	"github.com/amends/amends/message"
)

// stream reads some columns of the payments that go into a batch's file, in order.
//
// The server neither sorts nor sums, whatever its statistics say. So the first row
// comes at once, and no batch is too large for the connection's patience.
func stream[T any](ctx context.Context, tx message.Tx, batch, columns string, fields func(*T) []any) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var (
			row  T
			rows *sql.Rows
		)
		_, err := tx.ExecContext(ctx, `SET LOCAL enable_sort = off; SET LOCAL jit = off`)
		if err == nil {
			rows, err = tx.QueryContext(ctx, `
				SELECT `+columns+` FROM payout_instruction WHERE batch = $1 AND operation = 'pay' AND NOT cancelled ORDER BY position`, batch)
		}
		if err != nil {
			yield(row, err)
			return
		}
		defer rows.Close()
		for into := fields(&row); rows.Next(); {
			if err := rows.Scan(into...); !yield(row, err) {
				return
			}
		}
		if err := rows.Err(); err != nil {
			yield(row, err)
		}
	}
}

func transfers(ctx context.Context, tx message.Tx, batch string) iter.Seq2[sepa.Transfer, error] {
	return stream(ctx, tx, batch, `end_to_end_id, cents, name, iban, bic, reference`, func(t *sepa.Transfer) []any {
		return []any{&t.EndToEndID, (*int64)(&t.Amount), &t.Creditor.Name, &t.Creditor.IBAN, &t.Creditor.BIC, &t.Reference}
	})
}

func tally(ctx context.Context, tx message.Tx, batch string) (payments int64, total sepa.Cents, err error) {
	for cents, err := range stream(ctx, tx, batch, `cents`, func(cents *int64) []any { return []any{cents} }) {
		if err != nil {
			return 0, 0, err
		}
		payments, total = payments+1, total+sepa.Cents(cents)
	}
	return payments, total, nil
}
