package attempt

import (
	"context"
	"database/sql"
	"sync"

	"github.com/jmoiron/sqlx"

	"github.com/amends/amends/internal/store"
)

// lentTx is the message.Tx that a handler gets. It hides Commit and Rollback,
// and remembers how statements failed, since a handler may not pass that on.
type lentTx struct {
	raw *sqlx.Tx

	mu   sync.Mutex
	rows []*sql.Rows
	// failure is the error that best explains a broken transaction.
	failure error
	// cancelled means that a statement's context ended, which costs the connection.
	cancelled bool
	// opaque means that the handler has a *sql.Stmt, whose errors pass unseen.
	opaque bool
}

func (tx *lentTx) lend(stmt *sql.Stmt) *sql.Stmt {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	tx.opaque = true
	return stmt
}

func (tx *lentTx) see(ctx context.Context, err error) {
	if err == nil {
		return
	}
	tx.mu.Lock()
	defer tx.mu.Unlock()
	if tx.failure == nil || !tx.cancelled && !store.Transient(tx.failure) && store.Transient(err) {
		tx.failure, tx.cancelled = err, ctx.Err() != nil
	}
}

func (tx *lentTx) track(rows *sql.Rows) {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	tx.rows = append(tx.rows, rows)
}

// closeRows closes what the handler left open, which would fail the next
// statement and so be taken for an outage.
func (tx *lentTx) closeRows() {
	for _, rows := range tx.rows {
		tx.see(context.Background(), rows.Close())
		if err := rows.Err(); store.Transient(err) {
			tx.see(context.Background(), err)
		}
	}
}

func (tx *lentTx) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	result, err := tx.raw.ExecContext(ctx, query, args...)
	tx.see(ctx, err)
	return result, err
}

func (tx *lentTx) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	rows, err := tx.QueryxContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	return rows.Rows, nil
}

func (tx *lentTx) QueryxContext(ctx context.Context, query string, args ...any) (*sqlx.Rows, error) {
	rows, err := tx.raw.QueryxContext(ctx, query, args...)
	if tx.see(ctx, err); err == nil {
		tx.track(rows.Rows)
	}
	return rows, err
}

func (tx *lentTx) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	row := tx.raw.QueryRowContext(ctx, query, args...)
	tx.see(ctx, row.Err())
	return row
}

func (tx *lentTx) QueryRowxContext(ctx context.Context, query string, args ...any) *sqlx.Row {
	row := tx.raw.QueryRowxContext(ctx, query, args...)
	tx.see(ctx, row.Err())
	return row
}

func (tx *lentTx) PrepareContext(ctx context.Context, query string) (*sql.Stmt, error) {
	stmt, err := tx.raw.PrepareContext(ctx, query)
	tx.see(ctx, err)
	return tx.lend(stmt), err
}

func (tx *lentTx) StmtContext(ctx context.Context, stmt *sql.Stmt) *sql.Stmt {
	return tx.lend(tx.raw.StmtContext(ctx, stmt))
}

func (tx *lentTx) DriverName() string         { return tx.raw.DriverName() }
func (tx *lentTx) Rebind(query string) string { return tx.raw.Rebind(query) }

func (tx *lentTx) BindNamed(query string, arg any) (string, []any, error) {
	return tx.raw.BindNamed(query, arg)
}
