package testenv

import (
	"context"
	"database/sql"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/amends/amends/internal/servers"
)

var sharedPostgres = sync.OnceValues(func() (*servers.Postgres, error) {
	pg, err := servers.StartPostgres(servers.PostgresOptions{Settings: []string{"max_connections=500", "jit=off"}})
	if err == nil {
		afterAllTests(pg.Close)
	}
	return pg, err
})

// A database from [Database] is emptied and used again.
var (
	databases      atomic.Int64
	spareDatabases = make(chan string, 1000) // their URLs
)

const emptyDatabase = `
	SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid();
	DO $$
	DECLARE
		name text;
	BEGIN
		FOR name IN SELECT nspname FROM pg_namespace WHERE nspname !~ '^(pg_|information_schema$)' LOOP
			EXECUTE format('DROP SCHEMA %I CASCADE', name);
		END LOOP;
		EXECUTE format('ALTER DATABASE %I RESET ALL', current_database());
	END $$;
	CREATE SCHEMA public`

// Database returns an empty database on the server that the package's tests
// share. It is the test's own until the test ends.
func Database(t testing.TB) (db *sql.DB, url string) {
	t.Helper()
	requireMain(t)
	pg, err := sharedPostgres()
	check(t, err)
	select {
	case url = <-spareDatabases:
	default:
		url, err = pg.CreateDatabase(t.Context(), newDatabaseName())
		check(t, err)
	}
	t.Cleanup(func() { recycle(url) })
	return open(t, url), url
}

func newDatabaseName() string { return fmt.Sprintf("test_%d", databases.Add(1)) }

// open returns a pool that is closed when the test ends.
func open(t testing.TB, url string) *sql.DB {
	t.Helper()
	db, err := sql.Open("postgres", url)
	check(t, err)
	db.SetMaxIdleConns(32)
	t.Cleanup(func() { check(t, db.Close()) })
	return db
}

// recycle keeps a database for another test, unless it cannot be emptied.
func recycle(url string) {
	db, err := sql.Open("postgres", url)
	if err != nil {
		return
	}
	defer db.Close()
	// Not t.Context: it has ended by the time that cleanups run.
	if _, err := db.ExecContext(context.Background(), emptyDatabase); err == nil {
		spareDatabases <- url
	}
}
