package attempt

import (
	"context"
	"database/sql"
	"sync"
	"sync/atomic"

	"github.com/jmoiron/sqlx"

	"github.com/amends/amends/internal/pg"
)

// handlerTx is the message.Tx that a handler gets. It hides Commit and Rollback,
// and remembers how statements failed, since a handler may not pass that on.
type handlerTx struct {
	raw   *sqlx.Tx
	abort func()
	// limit is the Done channel of the handler's own context.
	limit <-chan struct{}
	// ended ends when the handler returns or is abandoned.
	ended  context.Context
	cancel context.CancelFunc
	// statements counts those that are in progress.
	statements atomic.Int32

	mu   sync.Mutex
	rows []*sql.Rows
	// loans holds what ends each Borrower's use of the connection.
	loans []func()
	// failure is the error that best explains a broken transaction.
	failure error
	// cancelled means that a statement's context ended, which closes the connection.
	cancelled bool
	// hasStmt means that the handler has a *sql.Stmt, whose errors handlerTx cannot see.
	hasStmt bool
}

func newHandlerTx(raw *sqlx.Tx, abort func()) *handlerTx {
	ended, cancel := context.WithCancel(context.Background())
	return &handlerTx{raw: raw, abort: abort, ended: ended, cancel: cancel}
}

// abandon ends the transaction under a handler that is still running, and reports
// whether one of the handler's statements was in progress.
func (tx *handlerTx) abandon() (inStatement bool) {
	inStatement = tx.statements.Load() > 0
	tx.cancel()
	tx.abort()
	return inStatement
}

// begin starts a statement, and returns its context. If the handler passed one that
// is not its own, abandon must still be able to cancel the statement.
func (tx *handlerTx) begin(ctx context.Context) context.Context {
	tx.statements.Add(1)
	if ctx.Done() == tx.limit {
		return ctx
	}
	ctx, cancel := context.WithCancel(ctx)
	context.AfterFunc(tx.ended, cancel)
	return ctx
}

// finish ends a statement that begin started.
func (tx *handlerTx) finish(ctx context.Context, err error) {
	tx.statements.Add(-1)
	tx.recordError(ctx, err)
}

func (tx *handlerTx) trackStmt(stmt *sql.Stmt) *sql.Stmt {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	tx.hasStmt = true
	return stmt
}

func (tx *handlerTx) recordError(ctx context.Context, err error) {
	if err == nil {
		return
	}
	tx.mu.Lock()
	defer tx.mu.Unlock()
	if tx.failure == nil || !tx.cancelled && !pg.Transient(tx.failure) && pg.Transient(err) {
		tx.failure, tx.cancelled = err, ctx.Err() != nil
	}
}

func (tx *handlerTx) track(rows *sql.Rows) {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	tx.rows = append(tx.rows, rows)
}

// end closes the rows that the handler left open, which would fail the next
// statement and so be taken for an outage.
func (tx *handlerTx) end() {
	defer tx.cancel()
	for _, end := range tx.loans {
		end()
	}
	for _, rows := range tx.rows {
		tx.recordError(context.Background(), rows.Close())
		if err := rows.Err(); pg.Transient(err) {
			tx.recordError(context.Background(), err)
		}
	}
}

func (tx *handlerTx) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	tx.noteBorrower(args)
	result, err := tx.raw.ExecContext(tx.begin(ctx), query, args...)
	tx.finish(ctx, err)
	return result, err
}

func (tx *handlerTx) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	rows, err := tx.QueryxContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	return rows.Rows, nil
}

func (tx *handlerTx) QueryxContext(ctx context.Context, query string, args ...any) (*sqlx.Rows, error) {
	rows, err := tx.raw.QueryxContext(tx.begin(ctx), query, args...)
	tx.finish(ctx, err)
	if err == nil {
		tx.track(rows.Rows)
	}
	return rows, err
}

func (tx *handlerTx) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	row := tx.raw.QueryRowContext(tx.begin(ctx), query, args...)
	tx.finish(ctx, row.Err())
	return row
}

func (tx *handlerTx) QueryRowxContext(ctx context.Context, query string, args ...any) *sqlx.Row {
	row := tx.raw.QueryRowxContext(tx.begin(ctx), query, args...)
	tx.finish(ctx, row.Err())
	return row
}

func (tx *handlerTx) PrepareContext(ctx context.Context, query string) (*sql.Stmt, error) {
	stmt, err := tx.raw.PrepareContext(tx.begin(ctx), query)
	tx.finish(ctx, err)
	return tx.trackStmt(stmt), err
}

func (tx *handlerTx) StmtContext(ctx context.Context, stmt *sql.Stmt) *sql.Stmt {
	return tx.trackStmt(tx.raw.StmtContext(ctx, stmt))
}

func (tx *handlerTx) DriverName() string         { return tx.raw.DriverName() }
func (tx *handlerTx) Rebind(query string) string { return tx.raw.Rebind(query) }

func (tx *handlerTx) BindNamed(query string, arg any) (string, []any, error) {
	return tx.raw.BindNamed(query, arg)
}
