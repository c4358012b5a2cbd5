package tables

import (
	"context"
	"database/sql"
	"fmt"
)

// Prepared holds the statements of [LockStock] and [DeductStock], which every order
// runs. Preparing them saves planning them each time.
type Prepared map[string]*sql.Stmt

// Prepare prepares the statements. Behind a pooler such as PgBouncer, db must come
// from amends.OpenPostgres.
func Prepare(ctx context.Context, db *sql.DB) (Prepared, error) {
	prepared := Prepared{}
	for _, query := range []string{lockStock, lockStockOrSkip, deductStock} {
		stmt, err := db.PrepareContext(ctx, query)
		if err != nil {
			return nil, fmt.Errorf("preparing the statements on product_stock: %w", err)
		}
		prepared[query] = stmt
	}
	return prepared, nil
}

// In returns a Tx that runs the prepared statements in tx, and any other SQL as usual.
func (p Prepared) In(tx *sql.Tx) Tx { return preparedTx{tx, p} }

type preparedTx struct {
	*sql.Tx
	prepared Prepared
}

func (tx preparedTx) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	if stmt := tx.prepared[query]; stmt != nil {
		return tx.StmtContext(ctx, stmt).ExecContext(ctx, args...)
	}
	return tx.Tx.ExecContext(ctx, query, args...)
}

func (tx preparedTx) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	if stmt := tx.prepared[query]; stmt != nil {
		return tx.StmtContext(ctx, stmt).QueryContext(ctx, args...)
	}
	return tx.Tx.QueryContext(ctx, query, args...)
}
