package tables

import (
	"context"
	"fmt"

	"github.com/google/uuid"
	"github.com/lib/pq"
)

// ProductSell is one sale.
type ProductSell struct {
	MessageID uuid.UUID `db:"message_id"`
	Product   string    `db:"product"`
	Customer  *int64    `db:"customer"`
	Amount    int64     `db:"amount"`
}

// RecordSales records all of the sales, in order. If any of their customers are
// in blocked_customer, it records none and returns those customers.
func RecordSales(ctx context.Context, tx Tx, sales []ProductSell) (blocked []int64, err error) {
	err = tx.QueryRowContext(ctx, `
		WITH blocked AS (SELECT customer FROM blocked_customer WHERE customer = ANY ($3::bigint[])),
		sold AS (
			INSERT INTO product_sell (message_id, product, customer, amount)
			SELECT * FROM unnest($1::uuid[], $2::text[], $3::bigint[], $4::bigint[])
			WHERE NOT EXISTS (SELECT FROM blocked))
		SELECT ARRAY (SELECT customer FROM blocked)`,
		column(sales, func(s ProductSell) string { return s.MessageID.String() }),
		column(sales, func(s ProductSell) string { return s.Product }),
		column(sales, func(s ProductSell) *int64 { return s.Customer }),
		column(sales, func(s ProductSell) int64 { return s.Amount }),
	).Scan(pq.Array(&blocked))
	if err != nil {
		return nil, fmt.Errorf("recording sales: %w", err)
	}
	return blocked, nil
}

// ListProductSell returns every sale, oldest first.
func ListProductSell(ctx context.Context, q Querier) ([]ProductSell, error) {
	return list[ProductSell](ctx, q, "product_sell", `SELECT message_id, product, customer, amount FROM product_sell ORDER BY id`)
}
