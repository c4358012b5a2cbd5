package pg

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"
)

// A Pool runs transactions on a *sql.DB of any PostgreSQL driver.
type Pool struct {
	// Isolation is the level of its transactions. [NewPool] sets READ COMMITTED.
	Isolation sql.IsolationLevel
	// Prepare lets it prepare the query that begins a transaction, on a pool from [Open].
	Prepare bool

	db *sqlx.DB
	// own is nil unless [Open] returned the *sql.DB.
	own    *connector
	libpq  bool
	health *health
}

// NewPool returns a Pool on db, and does no I/O.
func NewPool(db *sql.DB) *Pool {
	p := &Pool{Isolation: sql.LevelReadCommitted, db: sqlx.NewDb(db, "postgres"), health: new(health)}
	if db == nil {
		return p
	}
	switch d := db.Driver().(type) {
	case ownDriver:
		p.own, p.libpq, p.health = d.connector, true, &d.connector.health
	case *pq.Driver:
		p.libpq = true
	}
	return p
}

// CanPrepare reports whether prepared statements are known to be safe. That is so
// on a pool from [Open], whose connections find out whether a pooler is in between.
func (p *Pool) CanPrepare() bool { return p.own != nil }

// LibPQ reports whether the driver is lib/pq.
func (p *Pool) LibPQ() bool { return p.libpq }

// discardTimeout bounds the closing of idle connections.
const discardTimeout = time.Second

// discardIdle closes the idle connections, so that new ones look up the host again.
func (p *Pool) discardIdle(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, discardTimeout)
	defer cancel()
	for n := p.db.Stats().Idle; n > 0 && p.db.Stats().Idle > 0; n-- {
		conn, err := p.db.Conn(ctx)
		if err != nil {
			return
		}
		discard(ctx, conn)
	}
}

// discard closes a connection instead of returning it to the pool. It leaves a
// transaction open, so that a pool further down (pgxpool, PgBouncer) closes its own.
func discard(ctx context.Context, conn *sql.Conn) {
	_, _ = conn.ExecContext(ctx, `BEGIN READ ONLY`)
	_ = conn.Raw(func(any) error { return driver.ErrBadConn })
}
