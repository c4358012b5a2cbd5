// Package tables holds the row types of the demo's two databases, and their
// queries. The migrations in sql/reserve and sql/sell create the tables.
//
//	reserve   [ProductStock]   [ProductMessage]
//	sell      [ProductSell]    [ProductMessageApply]
//
// The engine alone writes product_message and product_message_apply, which are
// partitions of its outbox and inbox. Here they are only read.
package tables

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"

	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"
)

// A Querier is a database, a connection or a transaction.
type Querier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// A Tx is a transaction. A database or a connection does not compile as one.
type Tx interface {
	Querier
	StmtContext(ctx context.Context, stmt *sql.Stmt) *sql.Stmt
}

func list[Row any](ctx context.Context, q Querier, table, query string, args ...any) ([]Row, error) {
	var all []Row
	rows, err := q.QueryContext(ctx, query, args...) //nolint:rowserrcheck // StructScan checks it.
	if err == nil {
		defer rows.Close()
		err = sqlx.StructScan(rows, &all)
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", table, err)
	}
	return all, nil
}

// column returns one field of every row, as an array parameter.
func column[Row, Field any](rows []Row, field func(Row) Field) driver.Valuer {
	fields := make([]Field, len(rows))
	for i, row := range rows {
		fields[i] = field(row)
	}
	return pq.Array(fields)
}
