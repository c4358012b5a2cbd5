package pg

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"

	"github.com/jmoiron/sqlx"
)

// A PlainTx is a transaction of a [Pool]. The end of its context rolls it back, but
// only until [PlainTx.Commit] is called. Defer [PlainTx.Rollback].
type PlainTx struct {
	// SQL runs the statements. Do not commit or roll back through it.
	SQL *sqlx.Tx

	pool *Pool
	conn *sqlx.Conn
	// caller is the context that the transaction began with. The driver gets life
	// instead, which ends with caller until detach is called.
	caller context.Context
	life   context.Context
	abort  context.CancelFunc
	detach func() bool
	// keepConn stops the end of life from releasing conn.
	keepConn func() bool

	readOnly    bool
	synchronous bool
	committing  bool
	// stale means that conn leads to a server that has become read-only.
	stale bool
}

// Begin starts a transaction that may write. Call [PlainTx.Setup] before anything else.
func (p *Pool) Begin(ctx context.Context) (*PlainTx, error) {
	if err := p.checkIfSuspect(ctx); err != nil {
		return nil, err
	}
	tx, err := p.begin(ctx, false)
	if SQLState(err) == codeFeatureNotSupported {
		if err := p.CheckWritable(ctx); err != nil {
			return nil, err
		}
		return p.begin(ctx, false)
	}
	return tx, err
}

// BeginReadOnly starts a transaction that also works on a standby or a fenced primary.
func (p *Pool) BeginReadOnly(ctx context.Context) (*PlainTx, error) { return p.begin(ctx, true) }

// begin passes over connections that the server has closed, as [sql.DB.BeginTx] does.
func (p *Pool) begin(ctx context.Context, readOnly bool) (*PlainTx, error) {
	tx, err := p.beginOnce(ctx, readOnly)
	if errors.Is(err, driver.ErrBadConn) {
		for tries := p.db.Stats().Idle + 2; tries > 0 && errors.Is(err, driver.ErrBadConn); tries-- {
			tx, err = p.beginOnce(ctx, readOnly)
		}
	}
	if err != nil {
		return nil, unreachable(err)
	}
	return tx, nil
}

func (p *Pool) beginOnce(ctx context.Context, readOnly bool) (*PlainTx, error) {
	conn, err := p.db.Connx(ctx)
	if err != nil {
		return nil, err
	}
	tx := &PlainTx{pool: p, conn: conn, caller: ctx, readOnly: readOnly}
	tx.life, tx.abort = context.WithCancel(context.WithoutCancel(ctx))
	tx.detach = context.AfterFunc(ctx, tx.abort)
	// Close waits for database/sql to roll the transaction back.
	tx.keepConn = context.AfterFunc(tx.life, func() { _ = conn.Close() })
	tx.SQL, err = conn.BeginTxx(tx.life, &sql.TxOptions{Isolation: p.Isolation, ReadOnly: readOnly})
	if err != nil {
		tx.stale = SQLState(err) == codeFeatureNotSupported
		tx.release()
		return nil, err
	}
	return tx, nil
}

// Start is Begin and Setup. If the server has just become read-only, it tries once
// more on a new connection.
func (p *Pool) Start(ctx context.Context, settings string) (*PlainTx, error) {
	for retried := false; ; retried = true {
		tx, err := p.Begin(ctx)
		if err != nil {
			return nil, err
		}
		if err = tx.Setup(ctx, settings); err == nil {
			return tx, nil
		}
		tx.Rollback()
		if retried || !errors.Is(err, errNotWritable) {
			return nil, err
		}
	}
}

// InTx runs work in a transaction, and commits it unless work fails. Once it returns
// nil, the synchronous standbys have all that work wrote or read.
func (p *Pool) InTx(ctx context.Context, settings string, work func(*sqlx.Tx) error) (err error) {
	defer func() { p.Observe(err) }()
	tx, err := p.Start(ctx, settings)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	var list hookList
	if p.own == nil {
		watchedTxs.Store(tx.SQL, &list)
		defer watchedTxs.Delete(tx.SQL)
	}
	if err := work(tx.SQL); err != nil {
		return err
	}
	if err := tx.ConfirmReads(ctx); err != nil {
		return err
	}
	if err := tx.Commit(); err != nil {
		return err
	}
	for _, committed := range list.hooks {
		committed()
	}
	return nil
}

// serverKindQuery says what kind of server this is. lib/pq's BEGIN READ WRITE overrides
// default_transaction_read_only, so the server would not refuse writes itself. The query
// answers by its number of rows, since some drivers take several statements only in Exec.
const serverKindQuery = `SELECT FROM generate_series(1,
	CASE WHEN pg_is_in_recovery() OR current_setting('default_transaction_read_only')::boolean THEN 2
	     WHEN current_setting('synchronous_standby_names') <> '' THEN 1 ELSE 0 END)`

const (
	kindSynchronous = 1
	kindReadOnly    = 2
)

var errNotWritable = errors.New("the server is read-only: it is a standby, or default_transaction_read_only is on")

// Setup runs the transaction's first commands, which must write nothing. In the same
// round trip it finds out whether the server may be written to, and fails if not.
func (tx *PlainTx) Setup(ctx context.Context, commands string) error {
	query := serverKindQuery
	if commands = tx.limitLockWaits(commands); commands != "" || !tx.pool.Prepare {
		query = commands + "; " + query
	}
	result, err := tx.SQL.ExecContext(ctx, query)
	if err != nil || tx.readOnly {
		return err
	}
	kind, err := result.RowsAffected()
	if err != nil {
		return err
	}
	return tx.acceptServer(kind)
}

// limitLockWaits adds to a transaction's first commands what a pooler keeps Open from
// setting for the session.
func (tx *PlainTx) limitLockWaits(commands string) string {
	if tx.mayBePooled() {
		return tx.pool.own.limitLockWaits(true) + "; " + commands
	}
	return commands
}

func (tx *PlainTx) mayBePooled() bool { return tx.pool.own != nil && !tx.pool.own.direct() }

// acceptServer notes the answer to serverKindQuery, and fails if the server is read-only.
func (tx *PlainTx) acceptServer(kind int64) error {
	if kind == kindReadOnly {
		tx.stale = true
		tx.pool.health.markSuspect()
		return unreachable(errNotWritable)
	}
	tx.synchronous = kind == kindSynchronous
	return nil
}

// A commit waits for the standbys only if its transaction wrote to the WAL, and then
// for all of the WAL before it. An empty logical message is the smallest such write.
const forceStandbyWait = `SET LOCAL synchronous_commit = DEFAULT; SELECT pg_logical_emit_message(true, 'amends', '')`

// ConfirmReads makes the commit wait until the synchronous standbys have every row
// that the transaction read. A row is visible without that when its own commit's wait
// was cut short. On a server with no synchronous standby it does nothing.
func (tx *PlainTx) ConfirmReads(ctx context.Context) error {
	if !tx.synchronous {
		return nil
	}
	if _, err := tx.SQL.ExecContext(ctx, forceStandbyWait); err != nil {
		return fmt.Errorf("ask to wait for the synchronous standby: %w", err)
	}
	return nil
}

// Abort ends the transaction while another goroutine may still be using it.
// database/sql rolls it back as soon as that goroutine's statement is cancelled.
func (tx *PlainTx) Abort() { tx.abort() }

// Rollback ends the transaction, unless Commit or Abort was called.
func (tx *PlainTx) Rollback() {
	if tx.committing {
		return
	}
	if tx.life.Err() == nil {
		_ = tx.SQL.Rollback()
	}
	tx.release()
}

func (tx *PlainTx) release() {
	tx.detach()
	defer tx.abort()
	switch {
	case tx.life.Err() != nil || !tx.keepConn():
		// The end of life releases the connection, as the rollback may wait for a frozen server.
	case tx.stale:
		discard(tx.caller, tx.conn.Conn)
		tx.pool.discardIdle(tx.caller)
	default:
		_ = tx.conn.Close()
	}
}
