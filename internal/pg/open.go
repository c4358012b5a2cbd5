// Package pg is how Amends uses PostgreSQL.
//
// [Open] returns a connection pool that cannot hang for ever, and that is safe
// behind a transaction-mode PgBouncer. A [Pool] runs transactions on any pool. It
// writes only to a primary, and never cancels a COMMIT.
package pg

import (
	"cmp"
	"database/sql"
	"errors"
	"time"

	"github.com/lib/pq"
)

const (
	maxConnections = 16
	connectTimeout = 5 * time.Second
)

// An Option adjusts a pool.
type Option func(*connector)

// Prepare says whether statements may be prepared on the server. Without it
// they are, unless a pooler is found in between.
func Prepare(on bool) Option {
	return func(c *connector) {
		c.alwaysPrepare = on
		c.pooled.Store(!on)
	}
}

// Open returns a pool for the database at url, without connecting to it. A
// statement fails when the server has been silent for longer than ioTimeout.
func Open(url, application string, ioTimeout time.Duration, options ...Option) (*sql.DB, error) {
	cfg, err := pq.NewConfig(url)
	if err != nil {
		return nil, err
	}
	if cfg.TargetSessionAttrs == pq.TargetSessionAttrsPreferStandby {
		return nil, errors.New("target_session_attrs=prefer-standby would redial without end while every host is down; use any or read-write")
	}
	if len(cfg.Multi) > 0 {
		// Otherwise the first host that answers is taken, even if it is a standby.
		cfg.TargetSessionAttrs = cmp.Or(cfg.TargetSessionAttrs, pq.TargetSessionAttrsReadWrite)
	}
	cfg.ApplicationName = cmp.Or(cfg.ApplicationName, application)
	cfg.SSLMode = cmp.Or(cfg.SSLMode, pq.SSLModePrefer)
	cfg.ConnectTimeout = cmp.Or(cfg.ConnectTimeout, connectTimeout)
	// Otherwise a statement takes two round trips, between which PgBouncer
	// may hand the server connection to another client.
	cfg.BinaryParameters = true

	c, err := newConnector(cfg, dialer{ioTimeout})
	if err != nil {
		return nil, err
	}
	for _, option := range options {
		option(c)
	}
	c.reopen = func(timeout time.Duration) (*sql.DB, error) { return Open(url, application, timeout, options...) }

	db := sql.OpenDB(c)
	db.SetMaxOpenConns(maxConnections)
	db.SetMaxIdleConns(maxConnections)
	// When a server vanishes without a word, the idle connections are gone by
	// the time the first busy one gives up, and do not each cost another wait.
	db.SetConnMaxIdleTime(ioTimeout * 3 / 4)
	return db, nil
}

// migrationTimeout is the I/O timeout of a migration, which may build an index or
// wait for another process's migration.
const migrationTimeout = 10 * time.Minute

// ForMigration calls migrate with a pool whose I/O timeout suits migrations. That is
// db itself, unless db is from [Open].
func ForMigration(db *sql.DB, migrate func(*sql.DB) error) error {
	own, ok := db.Driver().(ownDriver)
	if !ok {
		return migrate(db)
	}
	slow, err := own.connector.reopen(migrationTimeout)
	if err != nil {
		return err
	}
	defer slow.Close()
	return migrate(slow)
}
