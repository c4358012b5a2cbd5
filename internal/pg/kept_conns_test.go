package pg

import (
	"database/sql"
	"testing"
	"time"

	"github.com/amends/amends/internal/testenv"
)

// busyDB returns a DB of whose connections the application holds enough to make it busy.
func busyDB(t *testing.T) (db *DB, admin *sql.DB) {
	t.Helper()
	admin, url := testenv.Database(t)
	db = New(open(t, url), Options{})
	db.schemaOK.Store(true)
	for range busyConns {
		conn, err := db.SQL.Conn(t.Context())
		must(t, err)
		t.Cleanup(func() { must(t, conn.Close()) })
	}
	return db, admin
}

func callSession(t *testing.T, db *DB) (pid int) {
	t.Helper()
	pids, err := Call(t.Context(), db, Scalar[int], `pg_backend_pid`)
	must(t, err)
	return pids[0]
}

func TestCallsOnABusyPoolKeepTheirSessionFromTheApplication(t *testing.T) {
	t.Parallel()
	db, _ := busyDB(t)

	// A pause of this goroutine can outlast keepIdle, so one try is not enough.
	testenv.Eventually(t, "two calls share a session that the query between them did not get", func() bool {
		first := callSession(t, db)
		application := count(t, db.SQL.DB, `SELECT pg_backend_pid()`)
		return application != first && callSession(t, db) == first
	})

	testenv.Eventually(t, "the session is back in the pool", func() bool { return db.Stats().InUse == busyConns })
}

func TestACallNeverKeepsThePoolsLastConnection(t *testing.T) {
	t.Parallel()
	db, _ := busyDB(t)
	db.SQL.SetMaxOpenConns(busyConns + 1)

	callSession(t, db)

	if inUse := db.Stats().InUse; inUse != busyConns {
		t.Errorf("%d connections are in use, want only the application's %d", inUse, busyConns)
	}
}

func TestAConnectionThatWasKeptForLongReturnsToThePoolAtOnce(t *testing.T) {
	t.Parallel()
	db, _ := busyDB(t)
	conn, err := db.SQL.Conn(t.Context())
	must(t, err)

	db.kept.keep(&keptConn{Conn: conn, taken: time.Now().Add(-2 * keepTotal)})

	if inUse := db.Stats().InUse; inUse != busyConns {
		t.Errorf("%d connections are in use, want only the application's %d", inUse, busyConns)
	}
}

func TestACallSurvivesTheLossOfItsKeptSession(t *testing.T) {
	t.Parallel()
	db, admin := busyDB(t)
	conn, err := db.SQL.Conn(t.Context())
	must(t, err)
	var lost int
	must(t, conn.QueryRowContext(t.Context(), `SELECT pg_backend_pid()`).Scan(&lost))
	_, err = admin.ExecContext(t.Context(), `SELECT pg_terminate_backend($1, 60000)`, lost)
	must(t, err)
	db.kept.keep(&keptConn{Conn: conn, taken: time.Now()})

	if callSession(t, db) == lost {
		t.Error("the call ran on the session that had ended")
	}
}
