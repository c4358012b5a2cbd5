package harness

import (
	"database/sql"
	"fmt"
	"testing"

	"github.com/amends/amends/internal/testenv"
)

// Must ends the test if err is not nil.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Exec runs a statement.
func Exec(t testing.TB, db *sql.DB, query string, args ...any) {
	t.Helper()
	_, err := db.ExecContext(t.Context(), query, args...)
	Must(t, err)
}

// InTx runs work in a transaction, and commits it.
func InTx(t testing.TB, db *sql.DB, work func(*sql.Tx) error) {
	t.Helper()
	tx := Begin(t, db)
	Must(t, work(tx))
	Must(t, tx.Commit())
}

// Begin starts a transaction, which is rolled back if the test leaves it open.
func Begin(t testing.TB, db *sql.DB) *sql.Tx {
	t.Helper()
	tx, err := db.BeginTx(t.Context(), nil)
	Must(t, err)
	return tx
}

// Value returns the one value that a query gives.
func Value[T any](t testing.TB, db *sql.DB, query string, args ...any) (value T) {
	t.Helper()
	if err := db.QueryRowContext(t.Context(), query, args...).Scan(&value); err != nil {
		t.Fatalf("%s: %v", query, err)
	}
	return value
}

// Expect checks the one value that a query gives.
func Expect[T comparable](t testing.TB, db *sql.DB, want T, query string, args ...any) {
	t.Helper()
	if got := Value[T](t, db, query, args...); got != want {
		t.Errorf("%s\ngot  %v\nwant %v", query, got, want)
	}
}

// Await waits until a query gives the value. Slow work is no hang, so it gives up
// only when the query has long given nothing new.
func Await[T comparable](t testing.TB, db *sql.DB, want T, query string, args ...any) {
	t.Helper()
	seen := map[T]bool{}
	for what := fmt.Sprintf("%s gives %v", query, want); !seen[want]; {
		var got T
		testenv.Eventually(t, what, func() bool {
			return db.QueryRowContext(t.Context(), query, args...).Scan(&got) == nil && !seen[got]
		})
		seen[got] = true
		what = fmt.Sprintf("%s gives %v; it has stopped at %v", query, want, got)
	}
}
