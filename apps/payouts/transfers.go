package payouts

import (
	"context"
	"database/sql"
	"iter"

	"github.com/amends/amends/apps/payouts/sepa"
	"github.com/amends/amends/message"
)

// stream yields the rows of a query on one batch. The query follows an index, and the
// server neither sorts nor sums, whatever its statistics say. So the first row comes
// at once, and no batch is too large for the connection's I/O timeout.
func stream[T any](ctx context.Context, tx message.Tx, query, batch string, fields func(*T) []any) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var (
			row  T
			rows *sql.Rows
		)
		_, err := tx.ExecContext(ctx, `SET LOCAL enable_sort = off; SET LOCAL jit = off`)
		if err == nil {
			rows, err = tx.QueryContext(ctx, query, batch)
		}
		if err != nil {
			yield(row, err)
			return
		}
		defer rows.Close()
		into := fields(&row)
		for rows.Next() {
			err := rows.Scan(into...)
			if !yield(row, err) {
				return
			}
		}
		if err := rows.Err(); err != nil {
			yield(row, err)
		}
	}
}

func transfers(ctx context.Context, tx message.Tx, batch string) iter.Seq2[sepa.Transfer, error] {
	const query = `
		SELECT end_to_end_id, cents, name, iban, bic, reference FROM payout_instruction
		WHERE batch = $1 AND operation = 'pay' AND NOT cancelled ORDER BY position`
	return stream(ctx, tx, query, batch, func(t *sepa.Transfer) []any {
		return []any{&t.EndToEndID, (*int64)(&t.Amount), &t.Creditor.Name, &t.Creditor.IBAN, &t.Creditor.BIC, &t.Reference}
	})
}

func countPayments(ctx context.Context, tx message.Tx, batch string) (payments int64, total sepa.Cents, err error) {
	const query = `SELECT cents FROM payout_instruction WHERE batch = $1 AND operation = 'pay' AND NOT cancelled ORDER BY position`
	for cents, err := range stream(ctx, tx, query, batch, func(cents *int64) []any { return []any{cents} }) {
		if err != nil {
			return 0, 0, err
		}
		payments++
		total += sepa.Cents(cents)
	}
	return payments, total, nil
}
