package pg

import (
	"context"
	"database/sql"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jmoiron/sqlx"
)

// Options adjust a DB.
type Options struct {
	// Prepared allows named prepared statements on a pool that Amends did not open.
	// A pooler in transaction mode would mix them up between its clients.
	Prepared bool
	// Unprepared stops their use on any pool.
	Unprepared bool
}

// DB is one service's database.
type DB struct {
	SQL     *sqlx.DB
	server  *Pool
	prepare bool
	kept    keptConns
	// schemaOK is whether the schema has been found to suit this release.
	schemaOK atomic.Bool
	// encoding is read with that check, and is nil until then.
	encoding atomic.Pointer[encoding]

	mu       sync.Mutex
	prepared map[string]*sql.Stmt // nil while a query waits to be prepared
	waiting  []string
}

// New returns a DB that uses pool, and does no I/O.
func New(pool *sql.DB, options Options) *DB {
	server := NewPool(pool)
	return &DB{
		SQL: sqlx.NewDb(pool, "postgres"), server: server, prepared: map[string]*sql.Stmt{},
		prepare: !options.Unprepared && (options.Prepared || server.CanPrepare()),
	}
}

// Ping reports whether the database answers, and can take writes.
func (db *DB) Ping(ctx context.Context) error {
	if err := db.checkSchema(ctx); err != nil {
		return err
	}
	if err := db.server.CheckWritable(ctx); err != nil {
		return err
	}
	return db.CheckDisk(ctx)
}

// CheckDisk fails from the first write that finds the disk full until there is room
// again. It does no I/O before that.
func (db *DB) CheckDisk(ctx context.Context) error { return db.server.CheckDisk(ctx) }

// ProbeWrites returns why the database cannot take writes, or nil. Unlike Ping, it
// tries the disk even if no write has failed.
func (db *DB) ProbeWrites(ctx context.Context) error {
	if err := db.server.CheckWritable(ctx); err != nil {
		return err
	}
	return db.server.ProbeDisk(ctx)
}

// A borrowingDriver takes each connection from another pool, as that of package amendspgx does.
type borrowingDriver interface {
	PoolStats() sql.DBStats
}

// Stats returns those of the pool that limits the connections.
func (db *DB) Stats() sql.DBStats {
	if d, ok := db.SQL.Driver().(borrowingDriver); ok {
		return d.PoolStats()
	}
	return db.SQL.Stats()
}

// InTx runs work in a READ COMMITTED transaction, and commits it unless work fails.
// Once it returns nil, the synchronous standbys have every row that work wrote or
// read. An error that wraps [ErrInDoubt] leaves the outcome unknown.
func (db *DB) InTx(ctx context.Context, work func(*Tx) error) error {
	err := db.run(ctx, db.server.Begin, work)
	db.server.Observe(err)
	return err
}

// View runs work in a read-only transaction, which also works on a standby. What it
// reads may not be on the synchronous standbys yet.
func (db *DB) View(ctx context.Context, work func(*Tx) error) error {
	return db.run(ctx, db.server.BeginReadOnly, work)
}

func (db *DB) run(ctx context.Context, begin func(context.Context) (*PlainTx, error), work func(*Tx) error) error {
	if err := db.CheckNotTooNew(ctx); err != nil {
		return err
	}
	if err := db.PrepareWaiting(ctx); err != nil {
		return err
	}
	transaction, err := begin(ctx)
	if err != nil {
		return err
	}
	defer transaction.Rollback()
	tx := &Tx{db: db, transaction: transaction, SQL: transaction.SQL, done: ctx.Done()}
	tx.AllowIdle(0)
	if err := work(tx); err != nil {
		return err
	}
	if tx.aborted {
		return ErrAborted
	}
	if tx.sawRows && !tx.skipStandby {
		if err := transaction.ConfirmReads(tx.watched(ctx)); err != nil {
			return err
		}
	}
	return transaction.Commit()
}

// Get is InTx for work that returns a value.
func Get[T any](ctx context.Context, db *DB, work func(*Tx) (T, error)) (T, error) {
	var value T
	err := db.InTx(ctx, func(tx *Tx) (err error) {
		value, err = work(tx)
		return err
	})
	return value, err
}

// Now returns the database's time.
func (tx *Tx) Now(ctx context.Context) (time.Time, error) {
	return One(ctx, tx, Scalar[time.Time], `SELECT statement_timestamp()`)
}
