package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/redis/go-redis/v9"

	"github.com/amends/amends/internal/servers"
)

// A serverSet is the servers that every run uses in turn.
type serverSet struct {
	postgres *servers.Postgres
	redis    *servers.Redis
}

func startServers(fsync bool) (*serverSet, error) {
	settings := []string{
		"max_connections=200",
		// Commit timestamps time every contestant by one clock, with no hook in any.
		"track_commit_timestamp=on",
		// Statements are tracked only in the trials that ask for it.
		"shared_preload_libraries=pg_stat_statements", "pg_stat_statements.track=none", "compute_query_id=off",
	}
	postgres, err := servers.StartPostgres(servers.PostgresOptions{Fsync: fsync, Settings: settings})
	if err != nil {
		return nil, err
	}
	redis, err := servers.StartRedis()
	if err != nil {
		return nil, errors.Join(err, postgres.Close())
	}
	return &serverSet{postgres, redis}, nil
}

func (a *serverSet) close() error { return errors.Join(a.postgres.Close(), a.redis.Close()) }

func (a *serverSet) redisClient() *redis.Client {
	return redis.NewClient(&redis.Options{Addr: a.redis.Addr(), PoolSize: 4 * callers})
}

// describe says what the figures were measured on.
func (a *serverSet) describe(ctx context.Context) (string, error) {
	conn, err := pgx.Connect(ctx, a.postgres.URL("postgres"))
	if err != nil {
		return "", err
	}
	defer conn.Close(ctx)
	postgres, _, _ := strings.Cut(conn.PgConn().ParameterStatus("server_version"), " ")
	client := a.redisClient()
	defer client.Close()
	info := client.InfoMap(ctx, "server")
	return fmt.Sprintf("%s: %d cores, %s/%s, %s, PostgreSQL %s, Redis %s", time.Now().Format(time.DateOnly), runtime.NumCPU(),
		runtime.GOOS, runtime.GOARCH, runtime.Version(), postgres, info.Item("Server", "redis_version")), info.Err()
}

// topStatements returns, as a table, the n statements that took the most time.
func topStatements(ctx context.Context, db *pgxpool.Pool, n, operations int) (string, error) {
	var table string
	err := db.QueryRow(ctx, `
		SELECT E'   µs/op    calls      rows  blocks/op  WAL/op  statement\n' || string_agg(line, '') FROM (
			SELECT format(E'%8s %8s %9s %10s %7s  %s\n', round((total_exec_time * 1000 / $2::int)::numeric, 1), calls, rows,
			              round((shared_blks_hit + shared_blks_read)::numeric / $2::int, 1), round(wal_bytes / $2::int),
			              left(regexp_replace(trim(query), '\s+', ' ', 'g'), 200)) AS line
			FROM pg_stat_statements ORDER BY total_exec_time DESC LIMIT $1) top`, n, operations).Scan(&table)
	return table, err
}
