package tables

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/lib/pq"
)

// ProductStock is how much of a product can still be ordered.
type ProductStock struct {
	Product string `db:"product"`
	Amount  int64  `db:"amount"`
}

// Locked is what [LockStock] gives for a product that another transaction holds.
const Locked = -1

const (
	lockStock = `
		SELECT product, coalesce((SELECT amount FROM product_stock WHERE product = s.product FOR NO KEY UPDATE), $2) AS amount
		FROM product_stock s WHERE product = ANY ($1)`
	lockStockOrSkip = `
		SELECT product, coalesce((SELECT amount FROM product_stock WHERE product = s.product FOR NO KEY UPDATE SKIP LOCKED), $2) AS amount
		FROM product_stock s WHERE product = ANY ($1)`
	deductStock = `
		UPDATE product_stock SET amount = amount - ($2::bigint[])[array_position($1::text[], product)]
		WHERE product = ANY ($1)`
)

// LockStock locks the products' rows and returns their amounts. It leaves out unknown
// products. If wait is set, it waits for rows that other transactions hold, which can
// deadlock with more than one product. If not, it returns those rows as [Locked].
func LockStock(ctx context.Context, tx Tx, products []string, wait bool) (map[string]int64, error) {
	query := lockStockOrSkip
	if wait {
		query = lockStock
	}
	rows, err := list[ProductStock](ctx, tx, "product_stock", query, pq.Array(products), Locked)
	amounts := make(map[string]int64, len(rows))
	for _, row := range rows {
		amounts[row.Product] = row.Amount
	}
	return amounts, err
}

// DeductStock takes an amount of each product out of stock. Lock them first.
func DeductStock(ctx context.Context, tx Tx, amounts map[string]int64) error {
	if len(amounts) == 0 {
		return nil
	}
	products := slices.Collect(maps.Keys(amounts))
	_, err := tx.ExecContext(ctx, deductStock,
		pq.Array(products), column(products, func(product string) int64 { return amounts[product] }))
	if err != nil {
		return fmt.Errorf("deducting stock: %w", err)
	}
	return nil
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
