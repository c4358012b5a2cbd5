package amends

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/amends/amends/internal/identity"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/sql/schema"
)

const (
	// defaultIOTimeout is twice a handler's default timeout, so that a slow
	// statement counts against its handler and is not taken for an outage.
	defaultIOTimeout = time.Minute
	defaultPoolSize  = 25
)

// ErrInDoubt is wrapped by the error of a COMMIT that was not confirmed. The
// transaction may have committed, so repeat it only if that is harmless.
var ErrInDoubt = pg.ErrInDoubt

// ErrCopy is wrapped by the error of [Client.Ready] on a copy of a running database.
// No message moves until an operator has decided which of the two is the original.
var ErrCopy = identity.ErrCopy

// IsOutage reports whether an error comes from a database that is unreachable,
// read-only, full or contended. Such an error says nothing about the work that met
// it, which may succeed later. Check for [ErrInDoubt] first, as it counts too.
func IsOutage(err error) bool { return pg.Transient(err) }

// IsContention reports a deadlock, a serialization failure or a lock timeout. The
// transaction was not committed, and can be run again at once.
func IsContention(err error) bool { return pg.Contended(err) }

// A PostgresOption adjusts the pool that [OpenPostgres] returns.
type PostgresOption func(*postgresOptions)

type postgresOptions struct {
	ioTimeout time.Duration
	poolSize  int
}

// IOTimeout sets how long the server may be silent before a statement fails. The
// default is one minute. Keep it above the timeout of your slowest handler.
func IOTimeout(d time.Duration) PostgresOption { return func(o *postgresOptions) { o.ioTimeout = d } }

// PoolSize sets the most connections that the pool opens. The default is 25.
func PoolSize(n int) PostgresOption { return func(o *postgresOptions) { o.poolSize = n } }

// OpenPostgres returns a lib/pq pool for the database at dsn. It does not connect yet.
//
// Unlike a pool from [sql.Open], it is bounded, and no statement waits for ever on
// a frozen server. If dsn lists several hosts, it connects to the primary and
// follows a failover. It uses prepared statements unless it finds a pooler such as
// PgBouncer in between.
func OpenPostgres(dsn string, options ...PostgresOption) (*sql.DB, error) {
	o := postgresOptions{ioTimeout: defaultIOTimeout, poolSize: defaultPoolSize}
	for _, option := range options {
		option(&o)
	}
	switch {
	case dsn == "":
		return nil, errors.New("open PostgreSQL: the URL is empty")
	case o.ioTimeout <= 0:
		return nil, fmt.Errorf("open PostgreSQL: the I/O timeout %s must be positive", o.ioTimeout)
	case o.poolSize < 2:
		return nil, fmt.Errorf("open PostgreSQL: the pool size %d must be at least 2", o.poolSize)
	}
	db, err := pg.Open(dsn, "amends", o.ioTimeout)
	if _, malformed := errors.AsType[*url.Error](err); malformed {
		// The parser's error repeats the URL, with its password.
		return nil, errors.New("open PostgreSQL: the URL is malformed; percent-encode any special characters in its password")
	}
	if err != nil {
		return nil, fmt.Errorf("open PostgreSQL: %w", err)
	}
	db.SetMaxOpenConns(o.poolSize)
	db.SetMaxIdleConns(o.poolSize)
	return db, nil
}

// Migrate creates or updates the tables of Amends, in the PostgreSQL schema "amends".
// Any number of processes may call it at once. On a pool from [OpenPostgres] it opens
// connections of its own, with an I/O timeout of ten minutes.
func Migrate(ctx context.Context, db *sql.DB) error {
	return pg.ForMigration(db, func(db *sql.DB) error { return schema.Migrate(ctx, db) })
}
