// Package tables holds the row types of the demo's two databases, and their
// queries. The migrations in sql/reserve and sql/sell create the tables.
//
//	reserve   [ProductStock]   [ProductMessage]        [OrderKey]
//	sell      [ProductSell]    [ProductMessageApply]
//
// The engine alone writes product_message and product_message_apply, which are
// partitions of its outbox and inbox. Here they are only read.
package tables

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/jmoiron/sqlx"
)

// A Querier is a database, a connection or a transaction.
type Querier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// A Tx is a transaction that can run prepared statements.
type Tx interface {
	Querier
	StmtContext(ctx context.Context, stmt *sql.Stmt) *sql.Stmt
}

func list[Row any](ctx context.Context, q Querier, table, query string) ([]Row, error) {
	var all []Row
	rows, err := q.QueryContext(ctx, query) //nolint:rowserrcheck // StructScan checks it.
	if err == nil {
		defer rows.Close()
		err = sqlx.StructScan(rows, &all)
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", table, err)
	}
	return all, nil
}

// changed reports whether a statement touched any row.
func changed(result sql.Result, err error) (bool, error) {
	if err != nil {
		return false, err
	}
	n, err := result.RowsAffected()
	return n > 0, err
}
