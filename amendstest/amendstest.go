// Package amendstest tests the code that you write on Amends: handlers, the
// transactions that send, and the handlers of their verdicts.
//
// It runs the real inbox and outbox on a real database, and plays the other
// service itself, so it needs no Redis. Each call returns once its effects are
// committed, and leaves nothing running.
package amendstest

import (
	"context"
	"crypto/rand"
	"database/sql"
	"log/slog"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/lib/pq"

	"github.com/amends/amends/sql/schema"
)

// replyTimeout is how long an answer may take before the test fails.
const replyTimeout = time.Minute

// Database creates a database that has the engine's tables, and drops it when
// the test ends. serverURL opens any existing database of the server, with
// lib/pq, as a role that may create others.
func Database(t testing.TB, serverURL string) *sql.DB {
	t.Helper()
	db, _ := createDatabase(t, serverURL)
	return db
}

// DatabaseURL is [Database] for a test that opens its own pool, such as a
// pgxpool.Pool. It returns serverURL with the new database's name.
func DatabaseURL(t testing.TB, serverURL string) string {
	t.Helper()
	db, name := createDatabase(t, serverURL)
	must(t, "close the database", db.Close())
	u, err := url.Parse(serverURL)
	if err != nil || u.Scheme == "" {
		return serverURL + " dbname=" + name
	}
	u.Path = "/" + name
	if query := u.Query(); query.Has("dbname") {
		query.Del("dbname")
		u.RawQuery = query.Encode()
	}
	return u.String()
}

func createDatabase(t testing.TB, serverURL string) (db *sql.DB, name string) {
	t.Helper()
	config, err := pq.NewConfig(serverURL)
	if err != nil || serverURL == "" {
		// The parser's error could hold the password.
		t.Fatal("amendstest: the server's URL must look like postgres://user:password@host:5432/postgres?sslmode=disable")
	}
	server := open(t, config)
	config.Database = "amendstest_" + strings.ToLower(rand.Text())
	_, err = server.ExecContext(t.Context(), `CREATE DATABASE `+config.Database)
	must(t, "create a database", err)
	t.Cleanup(func() {
		// Not t.Context: it has ended by the time that cleanups run.
		_, err := server.ExecContext(context.Background(), `DROP DATABASE `+config.Database+` WITH (FORCE)`)
		must(t, "drop the database", err)
	})
	db = open(t, config)
	must(t, "prepare the database", schema.Migrate(t.Context(), db))
	return db, config.Database
}

func open(t testing.TB, config pq.Config) *sql.DB {
	t.Helper()
	connector, err := pq.NewConnectorConfig(config)
	must(t, "open the database", err)
	db := sql.OpenDB(connector)
	db.SetMaxIdleConns(8)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

// logger puts the engine's warnings in the test's output.
func logger(t testing.TB) *slog.Logger {
	return slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
}

func must(t testing.TB, what string, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("amendstest: %s: %v", what, err)
	}
}
