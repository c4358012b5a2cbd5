package tables

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
)

// ProductStock is how much of a product can still be ordered.
type ProductStock struct {
	Product string `db:"product"`
	Amount  int64  `db:"amount"`
}

// Why [Stock.Deduct] took nothing.
var (
	ErrUnknownProduct = errors.New("unknown product")
	ErrTooLittleStock = errors.New("too little stock")
)

// Stock changes product_stock.
type Stock struct{ deduct *sql.Stmt }

// PrepareStock prepares the statement that every order runs. It lasts as long
// as db.
func PrepareStock(ctx context.Context, db *sql.DB) (*Stock, error) {
	// An order that waited for another's row lock tests the amount again, so
	// racing orders cannot overdraw.
	deduct, err := db.PrepareContext(ctx, `
		UPDATE product_stock SET amount = amount - $2 WHERE product = $1 AND amount >= $2`)
	if err != nil {
		return nil, fmt.Errorf("preparing to use product_stock: %w", err)
	}
	return &Stock{deduct}, nil
}

// Deduct takes amount of product out of stock, or nothing.
func (s *Stock) Deduct(ctx context.Context, tx Tx, product string, amount int64) error {
	deducted, err := changed(tx.StmtContext(ctx, s.deduct).ExecContext(ctx, product, amount))
	if err != nil {
		return fmt.Errorf("deducting stock of %q: %w", product, err)
	}
	if deducted {
		return nil
	}
	var known bool
	err = tx.QueryRowContext(ctx, `SELECT EXISTS (SELECT FROM product_stock WHERE product = $1)`, product).Scan(&known)
	switch {
	case err != nil:
		return fmt.Errorf("reading the stock of %q: %w", product, err)
	case known:
		return ErrTooLittleStock
	default:
		return ErrUnknownProduct
	}
}

// SetStock says how much of product there is.
func SetStock(ctx context.Context, q Querier, product string, amount int64) error {
	_, err := q.ExecContext(ctx, `
		INSERT INTO product_stock (product, amount) VALUES ($1, $2)
		ON CONFLICT (product) DO UPDATE SET amount = excluded.amount`, product, amount)
	if err != nil {
		return fmt.Errorf("setting the stock of %q: %w", product, err)
	}
	return nil
}

// Restock puts amount of product back, even if its row was deleted meanwhile.
func Restock(ctx context.Context, tx Tx, product string, amount int64) error {
	_, err := tx.ExecContext(ctx, `
		INSERT INTO product_stock AS s (product, amount) VALUES ($1, $2)
		ON CONFLICT (product) DO UPDATE SET amount = s.amount + excluded.amount`, product, amount)
	if err != nil {
		return fmt.Errorf("restocking %q: %w", product, err)
	}
	return nil
}

// ListProductStock returns every product, by name.
func ListProductStock(ctx context.Context, q Querier) ([]ProductStock, error) {
	return list[ProductStock](ctx, q, "product_stock", `SELECT product, amount FROM product_stock ORDER BY product`)
}
