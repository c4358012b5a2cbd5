package amendspgx

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"

	"github.com/jackc/pgx/v5"
)

// callerTx is a pgx.Tx as an outbox.Tx.
type callerTx struct{ tx pgx.Tx }

func (c callerTx) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	args, err := plainValues(args)
	if err != nil {
		return nil, err
	}
	tag, err := c.tx.Exec(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	return driver.RowsAffected(tag.RowsAffected()), nil
}

// StmtContext returns nil, which makes the engine send the statement's text.
func (callerTx) StmtContext(context.Context, *sql.Stmt) *sql.Stmt { return nil }

// QueryRowContext reads the row with pgx. Only database/sql can make a *sql.Row, so
// the values then pass through a database that holds nothing else.
func (c callerTx) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	row := new(storedRow)
	row.values, row.err = c.firstRow(ctx, query, args)
	db := sql.OpenDB(row)
	defer db.Close()
	return db.QueryRowContext(context.WithoutCancel(ctx), query)
}

// firstRow returns nil if the query has no rows.
func (c callerTx) firstRow(ctx context.Context, query string, args []any) ([]driver.Value, error) {
	args, err := plainValues(args)
	if err != nil {
		return nil, err
	}
	rows, err := c.tx.Query(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	values, err := pgx.CollectOneRow(rows, func(row pgx.CollectableRow) ([]driver.Value, error) {
		values := make([]driver.Value, len(row.FieldDescriptions()))
		scanners := make([]any, len(values))
		for i := range values {
			scanners[i] = valueScanner{&values[i]}
		}
		return values, row.Scan(scanners...)
	})
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, nil
	}
	return values, err
}

func plainValues(args []any) (values []any, err error) {
	values = make([]any, len(args))
	for i, arg := range args {
		if values[i], err = plainValue(arg); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// valueScanner makes pgx decode a column as it would for database/sql.
type valueScanner struct{ value *driver.Value }

func (s valueScanner) Scan(src any) error {
	var copied sql.Null[any]
	err := copied.Scan(src)
	*s.value = copied.V
	return err
}

// A storedRow is a database/sql driver whose one query returns a row that was already read.
type storedRow struct {
	values []driver.Value
	err    error
}

func (r *storedRow) Connect(context.Context) (driver.Conn, error) { return r, nil }
func (r *storedRow) Open(string) (driver.Conn, error)             { return r, nil }
func (r *storedRow) Driver() driver.Driver                        { return r }
func (*storedRow) Prepare(string) (driver.Stmt, error)            { return nil, errors.ErrUnsupported }
func (*storedRow) Begin() (driver.Tx, error)                      { return nil, errors.ErrUnsupported }
func (*storedRow) Close() error                                   { return nil }
func (r *storedRow) Columns() []string                            { return make([]string, len(r.values)) }

func (r *storedRow) QueryContext(context.Context, string, []driver.NamedValue) (driver.Rows, error) {
	return r, r.err
}

func (r *storedRow) Next(dest []driver.Value) error {
	if r.values == nil {
		return io.EOF
	}
	copy(dest, r.values)
	return nil
}
