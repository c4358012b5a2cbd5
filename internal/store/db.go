// Package store holds all of the engine's SQL. It decides nothing: the packages
// above it choose what to run, and when.
package store

import (
	"context"
	"database/sql"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"
)

// Options adjust a DB.
type Options struct {
	// Unprepared stops the use of named prepared statements, which a pooler in
	// transaction mode would mix up between its clients.
	Unprepared bool
}

// DB is one service's database.
type DB struct {
	pool    *sqlx.DB
	options Options
	libpq   bool
	// fit is whether the schema has been found to suit this release.
	fit atomic.Bool
	// encoding is read with that check, and is nil until then.
	encoding atomic.Pointer[encoding]

	mu       sync.Mutex
	prepared map[string]*sql.Stmt // nil while a query waits to be prepared
	waiting  []string
}

// New returns a DB that uses pool, and does no I/O.
func New(pool *sql.DB, options Options) *DB {
	var libpq bool
	if pool != nil {
		_, libpq = pool.Driver().(*pq.Driver)
	}
	return &DB{pool: sqlx.NewDb(pool, "postgres"), options: options, libpq: libpq, prepared: map[string]*sql.Stmt{}}
}

// Ping reports whether the database answers, and can be used.
func (db *DB) Ping(ctx context.Context) error {
	if err := db.checkSchema(ctx); err != nil {
		return err
	}
	return db.pool.PingContext(ctx)
}

// Stats returns those of the connection pool.
func (db *DB) Stats() sql.DBStats { return db.pool.Stats() }

// InTx runs work in a READ COMMITTED transaction, and commits it unless work
// fails. After an error from the commit itself, the outcome is unknown.
func (db *DB) InTx(ctx context.Context, work func(*Tx) error) error {
	if err := db.admit(ctx); err != nil {
		return err
	}
	if err := db.PrepareWaiting(ctx); err != nil {
		return err
	}
	life, cancel := context.WithCancel(ctx)
	defer cancel()
	raw, err := db.pool.BeginTxx(life, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	tx := &Tx{db: db, raw: raw, done: ctx.Done(), cancel: cancel}
	defer tx.rollback()
	tx.AllowIdle(0)
	if err := work(tx); err != nil {
		return err
	}
	if tx.aborted {
		return ErrAborted
	}
	return raw.Commit()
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
