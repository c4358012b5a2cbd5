package pg

import (
	"context"
	"database/sql"
)

// preparedStatement returns query prepared, or nil if it is not yet. It never prepares
// it here: that needs a second connection, and transactions that each wait for
// one would exhaust a bounded pool for good.
func (db *DB) preparedStatement(query string) *sql.Stmt {
	if !db.prepare {
		return nil
	}
	db.mu.Lock()
	defer db.mu.Unlock()
	stmt, known := db.prepared[query]
	if !known {
		db.prepared[query] = nil
		db.waiting = append(db.waiting, query)
	}
	return stmt
}

// PrepareWaiting prepares the queries that were first used since the last call.
// Its caller must hold no connection.
func (db *DB) PrepareWaiting(ctx context.Context) error {
	db.mu.Lock()
	waiting := db.waiting
	db.waiting = nil
	db.mu.Unlock()

	for _, query := range waiting {
		stmt, err := db.SQL.PrepareContext(ctx, query)
		db.mu.Lock()
		db.prepared[query] = stmt
		if err != nil {
			// The query's next use reports the error, and queues it again.
			delete(db.prepared, query)
		}
		db.mu.Unlock()
	}
	return ctx.Err()
}

// CallerTx is a transaction that the engine writes in but does not own.
type CallerTx interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
	StmtContext(ctx context.Context, stmt *sql.Stmt) *sql.Stmt
}

// foreignStatement is how database/sql, which has no value for it, refuses a
// statement in a transaction of another pool. Nothing was sent by then.
const foreignStatement = "sql: Tx.Stmt: statement from different database used"

// ExecIn runs query in tx, prepared if it can be, and returns how many rows it changed.
func (db *DB) ExecIn(ctx context.Context, tx CallerTx, query string, args ...any) (n int, err error) {
	defer func() { db.server.Observe(err) }()
	if stmt := db.preparedStatement(query); stmt != nil {
		// A transaction that is not from database/sql binds no statement.
		if bound := tx.StmtContext(ctx, stmt); bound != nil {
			n, err = Affected(bound.ExecContext(ctx, args...))
			if err == nil || err.Error() != foreignStatement {
				return n, err
			}
		}
	}
	return Affected(tx.ExecContext(ctx, query, args...))
}

// Affected returns how many rows a statement changed, or its error.
func Affected(result sql.Result, err error) (int, error) {
	if err != nil {
		return 0, err
	}
	n, err := result.RowsAffected()
	return int(n), err
}

// query runs a fixed query in a transaction of db's own pool. The query runs as a prepared
// statement from the first PrepareWaiting after its first use.
func (db *DB) query(ctx context.Context, tx *sql.Tx, query string, args ...any) (*sql.Rows, error) {
	if stmt := db.preparedStatement(query); stmt != nil {
		return tx.StmtContext(ctx, stmt).QueryContext(ctx, args...)
	}
	return tx.QueryContext(ctx, query, args...)
}
