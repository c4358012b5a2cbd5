package logutil

import (
	"database/sql"
	"log/slog"
	"time"
)

// churnRate is how many surplus idle connections a pool may close each second without a
// warning.
const churnRate = 10

// A Pool watches for database/sql's default of two idle connections, under which
// a busy service opens a new one, and prepares anew, for most transactions.
type Pool struct {
	Log   *slog.Logger
	Stats func() sql.DBStats

	checked time.Time
	closed  int64
	warned  bool
}

// Check warns, once, if the pool has been churning since the last call.
func (p *Pool) Check() {
	elapsed := time.Since(p.checked)
	if p.warned || elapsed < time.Second {
		return
	}
	stats := p.Stats()
	closed := stats.MaxIdleClosed
	// A pool that keeps no idle connection at all borrows from another, such as a pgxpool,
	// which would starve if it kept some.
	p.warned = stats.Idle > 0 && float64(closed-p.closed) > churnRate*elapsed.Seconds()
	if p.warned {
		p.Log.Warn("the database pool keeps closing and reopening connections: raise its SetMaxIdleConns")
	}
	p.checked, p.closed = time.Now(), closed
}
