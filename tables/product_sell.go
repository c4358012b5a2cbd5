package tables

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/google/uuid"
)

// ProductSell is one sale.
type ProductSell struct {
	MessageID uuid.UUID `db:"message_id"`
	Product   string    `db:"product"`
	Customer  *int64    `db:"customer"`
	Amount    int64     `db:"amount"`
}

// Sales adds to product_sell.
type Sales struct{ record *sql.Stmt }

// PrepareSales prepares the statement that every sale runs. It lasts as long
// as db.
func PrepareSales(ctx context.Context, db *sql.DB) (*Sales, error) {
	record, err := db.PrepareContext(ctx, `
		INSERT INTO product_sell (message_id, product, customer, amount)
		SELECT $1::uuid, $2::text, $3::bigint, $4::bigint
		WHERE NOT EXISTS (SELECT FROM blocked_customer WHERE customer = $3)`)
	if err != nil {
		return nil, fmt.Errorf("preparing to use product_sell: %w", err)
	}
	return &Sales{record}, nil
}

// RecordUnlessBlocked records a sale. It reports false, and records nothing,
// if the customer is in blocked_customer.
func (s *Sales) RecordUnlessBlocked(ctx context.Context, tx Tx, sale ProductSell) (bool, error) {
	recorded, err := changed(tx.StmtContext(ctx, s.record).ExecContext(ctx, sale.MessageID, sale.Product, sale.Customer, sale.Amount))
	if err != nil {
		return false, fmt.Errorf("recording the sale: %w", err)
	}
	return recorded, nil
}

// ListProductSell returns every sale, oldest first.
func ListProductSell(ctx context.Context, q Querier) ([]ProductSell, error) {
	return list[ProductSell](ctx, q, "product_sell", `SELECT message_id, product, customer, amount FROM product_sell ORDER BY id`)
}
