// Package testenv gives tests real servers, and cleans up after them.
//
// A package that uses [Database] or [Build] must call [Main] from its TestMain.
package testenv

import (
	"fmt"
	"log/slog"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/amends/amends/internal/servers"
)

// shared is what the tests of one binary have in common.
var shared struct {
	inMain bool

	mu       sync.Mutex
	cleanups []func() error
}

// Main runs the tests, removes what they shared, and exits.
func Main(m *testing.M) {
	servers.ClearPostgresEnv()
	shared.inMain = true
	status := m.Run()
	for _, cleanup := range shared.cleanups {
		if err := cleanup(); err != nil {
			fmt.Fprintln(os.Stderr, "testenv:", err)
			status = 1
		}
	}
	os.Exit(status)
}

func afterAllTests(cleanup func() error) {
	shared.mu.Lock()
	defer shared.mu.Unlock()
	shared.cleanups = append(shared.cleanups, cleanup)
}

func requireMain(t testing.TB) {
	t.Helper()
	if !shared.inMain {
		t.Fatal("this package needs: func TestMain(m *testing.M) { testenv.Main(m) }")
	}
}

// Postgres returns a server of the test's own, which it may break.
func Postgres(t testing.TB) *servers.Postgres {
	t.Helper()
	pg, err := servers.StartPostgres(servers.PostgresOptions{Settings: []string{"max_connections=200"}})
	check(t, err)
	t.Cleanup(func() { check(t, pg.Close()) })
	return pg
}

// Topology marks a test that takes many servers, or PgBouncer. It runs with the
// [Slow] ones.
func Topology(t testing.TB) {
	t.Helper()
	Slow(t)
}

// Slow skips a test unless scripts/test was given --slow. The main test of a
// behaviour should stay in the quick run.
func Slow(t testing.TB) {
	t.Helper()
	if os.Getenv("AMENDS_TEST_TOPOLOGIES") == "" {
		t.Skip("run scripts/test --slow for this")
	}
}

// PgBouncer returns the URL of the same database through a pooler of the test's
// own, in transaction mode. Settings are lines of its configuration.
func PgBouncer(t testing.TB, url string, settings ...string) string {
	t.Helper()
	Topology(t)
	pooler, err := servers.StartPgBouncer(url, settings...)
	check(t, err)
	t.Cleanup(func() { check(t, pooler.Close()) })
	return pooler.URL()
}

// Redis returns a server of the test's own, which it may break. The arguments
// go to redis-server.
func Redis(t testing.TB, args ...string) *servers.Redis {
	t.Helper()
	redis, err := servers.StartRedis(args...)
	check(t, err)
	t.Cleanup(func() { check(t, redis.Close()) })
	return redis
}

// waitTimeout only ends a test that hangs, so it allows for a slow and busy machine.
const waitTimeout = 3 * time.Minute

// Eventually waits for cond to hold, and fails the test if it never does.
func Eventually(t testing.TB, what string, cond func() bool) {
	t.Helper()
	deadline := time.Now().Add(waitTimeout)
	for pause := time.Millisecond; !cond(); pause = min(2*pause, 50*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting: %s", what)
		}
		time.Sleep(pause)
	}
}

// Logger returns a logger whose lines, of every level, go to the test's output.
func Logger(t testing.TB) *slog.Logger {
	return slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelDebug}))
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
