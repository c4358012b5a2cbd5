package main

import (
	"database/sql"
	"fmt"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/amends/amends"
)

// poolSize gives each caller a connection, and leaves some for the contestant.
const poolSize = callers + 8

// sqlPool opens a database as Amends's programs do, with lib/pq. It makes warm
// connections at once, so that a run does not time their making.
func (t *trial) sqlPool(name string, warm int) (*sql.DB, error) {
	db, err := amends.OpenPostgres(t.postgres.URL(name), amends.PoolSize(poolSize))
	if err != nil {
		return nil, err
	}
	t.atEnd(func() { _ = db.Close() })
	for range min(warm, t.size) {
		conn, err := db.Conn(t.ctx)
		if err != nil {
			return nil, err
		}
		defer conn.Close() // Held until then, or the pool would give it out again.
	}
	return db, nil
}

// observerPool is for the benchmark's own queries, which pg_stat_statements leaves out.
func (t *trial) observerPool(name string) (*pgxpool.Pool, error) {
	pool, err := pgxpool.New(t.ctx, t.postgres.URL(name)+"&pg_stat_statements.track=none")
	if err == nil {
		t.atEnd(pool.Close)
	}
	return pool, err
}

// pgxPool is sqlPool with pgx, which prepares every statement.
func (t *trial) pgxPool(name string, warm int) (*pgxpool.Pool, error) {
	pool, err := pgxpool.New(t.ctx, fmt.Sprintf("%s&pool_max_conns=%d", t.postgres.URL(name), poolSize))
	if err != nil {
		return nil, err
	}
	t.atEnd(pool.Close)
	for range min(warm, t.size) {
		conn, err := pool.Acquire(t.ctx)
		if err != nil {
			return nil, err
		}
		defer conn.Release()
	}
	return pool, nil
}
