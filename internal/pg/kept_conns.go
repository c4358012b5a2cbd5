package pg

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"slices"
	"sync"
	"time"
)

const (
	// A pool is busy while this many of its connections are in use.
	busyConns = 8
	// maxKept is how many connections may wait outside the pool for the next call.
	maxKept = 2
	// minFree is how many connections the pool must have left for one to be kept.
	minFree = 2
	// keepIdle is how long one waits. It bounds the delay of a caller that finds the pool full.
	keepIdle = 60 * time.Millisecond
	// keepTotal is how long one may stay out of the pool. Only there is a connection
	// closed for its age, or after a failover.
	keepTotal = 5 * time.Second
)

// Busy reports whether many of the pool's connections are in use.
func (db *DB) Busy() bool { return db.Stats().InUse >= busyConns }

func (db *DB) hasRoomToKeep() bool {
	stats := db.Stats()
	return stats.MaxOpenConnections == 0 || stats.InUse+minFree <= stats.MaxOpenConnections
}

// keptConns lets calls that follow each other closely use the same sessions.
//
// A session compiles and plans each function at its first call, which takes many times
// as long as the call. A quiet pool hands out the same few connections anyway. A busy one
// hands out any.
type keptConns struct {
	mu   sync.Mutex
	idle []*keptConn
}

type keptConn struct {
	*sql.Conn
	taken time.Time
	// expiry returns the connection to the pool.
	expiry *time.Timer
}

// take returns the connection that was used last, or nil.
func (k *keptConns) take() *keptConn {
	k.mu.Lock()
	defer k.mu.Unlock()
	last := len(k.idle) - 1
	if last < 0 {
		return nil
	}
	c := k.idle[last]
	k.idle = k.idle[:last]
	c.expiry.Stop()
	return c
}

// keep holds c for the next call, or returns it to the pool.
func (k *keptConns) keep(c *keptConn) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if len(k.idle) == maxKept || time.Since(c.taken) > keepTotal {
		_ = c.Close()
		return
	}
	k.idle = append(k.idle, c)
	c.expiry = time.AfterFunc(keepIdle, func() { k.expire(c) })
}

func (k *keptConns) expire(c *keptConn) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if i := slices.Index(k.idle, c); i >= 0 {
		k.idle = slices.Delete(k.idle, i, i+1)
		_ = c.Close()
	}
}

type queryer interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// onKeptConn runs call on a kept connection while the pool is busy, and otherwise on the
// pool. Like the pool, it runs call again if the connection turns out to be lost.
func (db *DB) onKeptConn(ctx context.Context, call func(queryer) error) error {
	if !db.Busy() {
		return call(db.SQL)
	}
	c := db.kept.take()
	if c == nil {
		conn, err := db.SQL.Conn(ctx)
		if err != nil {
			return err
		}
		c = &keptConn{Conn: conn, taken: time.Now()}
	}
	err := call(c)
	if err == nil && db.hasRoomToKeep() {
		db.kept.keep(c)
		return nil
	}
	_ = c.Close()
	if errors.Is(err, driver.ErrBadConn) {
		return call(db.SQL)
	}
	return err
}
