package amendspgx

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
)

// connector is pgx's own for a pool, with connections that can lend their transaction.
type connector struct {
	driver.Connector
	pool *pgxpool.Pool
}

func (c connector) Driver() driver.Driver { return borrowingDriver{c.Connector.Driver(), c.pool} }

// borrowingDriver tells the engine how large and how full the pgx pool is. SetMaxOpenConns
// would do that too, but database/sql would then pass connections from one of its callers to
// the next, and starve the pool's other users.
type borrowingDriver struct {
	driver.Driver
	pool *pgxpool.Pool
}

func (d borrowingDriver) PoolStats() sql.DBStats {
	stat := d.pool.Stat()
	return sql.DBStats{MaxOpenConnections: int(stat.MaxConns()), InUse: int(stat.AcquiredConns())}
}

func (c connector) Connect(ctx context.Context) (driver.Conn, error) {
	borrowed, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return &conn{Conn: borrowed.(*stdlib.Conn)}, nil
}

type conn struct {
	*stdlib.Conn
	// transaction is the latest one, or nil.
	transaction *transaction
}

// IsValid makes database/sql give the connection back to the pgx pool after each
// use. Idle connections kept here would starve the pool's other users.
func (*conn) IsValid() bool { return false }

func (*conn) CheckNamedValue(v *driver.NamedValue) (err error) {
	if _, ok := v.Value.(loanRequest); !ok {
		v.Value, err = plainValue(v.Value)
	}
	return err
}

// plainValue resolves a driver.Valuer. Its text then goes to the server as it is,
// where pgx would parse it and encode it again.
func plainValue(arg any) (any, error) {
	if _, ok := arg.(driver.Valuer); ok {
		return driver.DefaultParameterConverter.ConvertValue(arg)
	}
	return arg, nil
}

func (c *conn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	if len(args) == 1 {
		if request, ok := args[0].Value.(loanRequest); ok && c.transaction != nil {
			request.loan.transaction = c.transaction
			return driver.ResultNoRows, nil
		}
	}
	if c.busy() {
		return nil, errBusy
	}
	return c.Conn.ExecContext(ctx, query, args)
}

func (c *conn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	if c.busy() {
		return nil, errBusy
	}
	return c.Conn.QueryContext(ctx, query, args)
}

// busy reports whether a handler's pgx statement holds the connection. pgx's driver
// would call that a bad connection, and the engine would take it for an outage.
func (c *conn) busy() bool {
	t := c.transaction
	if t == nil {
		return false
	}
	if !t.mu.TryLock() {
		return true
	}
	defer t.mu.Unlock()
	return t.unread != nil
}

// PrepareContext prepares nothing. The pool's query mode decides that, since it is
// what the user has set for a pooler such as PgBouncer.
func (c *conn) PrepareContext(_ context.Context, query string) (driver.Stmt, error) {
	return statement{c, query}, nil
}

type statement struct {
	conn  *conn
	query string
}

func (statement) Close() error                               { return nil }
func (statement) NumInput() int                              { return -1 }
func (statement) Exec([]driver.Value) (driver.Result, error) { return nil, errors.ErrUnsupported }
func (statement) Query([]driver.Value) (driver.Rows, error)  { return nil, errors.ErrUnsupported }

func (s statement) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	return s.conn.ExecContext(ctx, s.query, args)
}

func (s statement) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return s.conn.QueryContext(ctx, s.query, args)
}

func (c *conn) BeginTx(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	var native pgx.TxOptions
	if level := sql.IsolationLevel(options.Isolation); level != sql.LevelDefault {
		native.IsoLevel = pgx.TxIsoLevel(strings.ToLower(level.String()))
	}
	if options.ReadOnly {
		native.AccessMode = pgx.ReadOnly
	}
	tx, err := c.Conn.Conn().BeginTx(ctx, native)
	if err != nil {
		if c.Conn.Conn().IsClosed() && ctx.Err() == nil {
			// Nothing has been written, so the caller may try another connection.
			return nil, errors.Join(driver.ErrBadConn, err)
		}
		return nil, err
	}
	c.transaction = &transaction{ctx: ctx, tx: tx, socket: tx.Conn().PgConn().Conn()}
	return c.transaction, nil
}

// A transaction is a pgx.Tx that database/sql ends, and that a handler may be using
// at that moment, if the engine has abandoned the handler.
type transaction struct {
	ctx    context.Context
	tx     pgx.Tx
	socket interface{ Close() error }

	// mu is held during each of a handler's calls to pgx.
	mu    sync.Mutex
	ended bool
	// unread holds the connection until it is closed. It is nil if there is none.
	unread *results
}

// end waits for the handler's call in progress, and refuses later ones.
func (t *transaction) end() {
	if !t.mu.TryLock() {
		// This ends the call's I/O, and makes the server free the transaction's locks.
		_ = t.socket.Close()
		t.mu.Lock()
	}
	defer t.mu.Unlock()
	t.ended = true
	if t.unread != nil {
		if t.ctx.Err() != nil {
			// Otherwise closing would read all the rows that are left.
			_ = t.socket.Close()
		}
		t.unread.closeLocked(pgx.ErrTxClosed)
	}
}

func (t *transaction) Commit() error {
	t.end()
	err := t.tx.Commit(t.ctx)
	if errors.Is(err, pgx.ErrTxCommitRollback) {
		// The code tells the engine that the outcome is not in doubt.
		return errors.Join(err, &pgconn.PgError{Severity: "ERROR", Code: "25P02", Message: "an earlier statement failed"})
	}
	return err
}

func (t *transaction) Rollback() error {
	t.end()
	return t.tx.Rollback(t.ctx)
}
