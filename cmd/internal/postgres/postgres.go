// Package postgres opens connection pools that cannot hang for ever, and that
// are safe behind a transaction-mode PgBouncer.
package postgres

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"time"

	"github.com/lib/pq"
)

const (
	maxConnections = 16
	connectTimeout = 5 * time.Second
)

// Open returns a pool for the database at url, without connecting to it. A
// statement fails when the server has been silent for longer than patience.
func Open(url, application string, patience time.Duration) (*sql.DB, error) {
	cfg, err := pq.NewConfig(url)
	if err != nil {
		return nil, err
	}
	cfg.ApplicationName = cmp.Or(cfg.ApplicationName, application)
	cfg.SSLMode = cmp.Or(cfg.SSLMode, pq.SSLModePrefer)
	cfg.ConnectTimeout = cmp.Or(cfg.ConnectTimeout, connectTimeout)
	// Otherwise a statement takes two round trips, between which PgBouncer
	// may hand the server connection to another client.
	cfg.BinaryParameters = true

	c, err := pq.NewConnectorConfig(cfg)
	if err != nil {
		return nil, err
	}
	c.Dialer(dialer{patience})

	db := sql.OpenDB(connector{c})
	db.SetMaxOpenConns(maxConnections)
	db.SetMaxIdleConns(maxConnections)
	// When a server vanishes without a word, the idle connections are gone by
	// the time the first busy one gives up, and do not each cost another wait.
	db.SetConnMaxIdleTime(patience * 3 / 4)
	return db, nil
}

// connector lets the dialer see which dials belong to one connection.
type connector struct{ *pq.Connector }

func (c connector) Connect(ctx context.Context) (driver.Conn, error) {
	return c.Connector.Connect(context.WithValue(ctx, attemptKey{}, new(attempt)))
}
