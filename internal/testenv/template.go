package testenv

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/amends/amends/internal/servers"
)

// A Template is a database that is prepared once and copied for each test.
// Copying takes less than half as long as migrating.
type Template struct {
	name func() (string, error)
}

// NewTemplate returns a Template that runs prepare when a test first needs it.
func NewTemplate(prepare func(context.Context, *sql.DB) error) Template {
	return Template{name: sync.OnceValues(func() (string, error) {
		return createTemplate(context.Background(), prepare)
	})}
}

// Database returns a copy of the template on the server that the package's tests
// share, and drops it when the test ends.
func (template Template) Database(t testing.TB) (db *sql.DB, url string) {
	t.Helper()
	requireMain(t)
	pg, err := sharedPostgres()
	check(t, err)
	source, err := template.name()
	check(t, err)
	name := newDatabaseName()
	check(t, execOnServer(t.Context(), pg, fmt.Sprintf(`CREATE DATABASE %s TEMPLATE %s`, name, source)))
	// Dropping only saves space: whatever is left goes with the server.
	t.Cleanup(func() { _ = pg.DropDatabase(context.Background(), name) })
	return open(t, pg.URL(name)), pg.URL(name)
}

func createTemplate(ctx context.Context, prepare func(context.Context, *sql.DB) error) (name string, err error) {
	pg, err := sharedPostgres()
	if err != nil {
		return "", err
	}
	name = newDatabaseName()
	url, err := pg.CreateDatabase(ctx, name)
	if err != nil {
		return "", err
	}
	db, err := sql.Open("postgres", url)
	if err != nil {
		return "", err
	}
	if err := errors.Join(prepare(ctx, db), db.Close()); err != nil {
		return "", fmt.Errorf("prepare the template: %w", err)
	}
	// PostgreSQL copies only a database that has no sessions, so wait for them to end.
	return name, execOnServer(ctx, pg, `SELECT pg_terminate_backend(pid, $1) FROM pg_stat_activity WHERE datname = $2`,
		waitTimeout.Milliseconds(), name)
}

func execOnServer(ctx context.Context, pg *servers.Postgres, statement string, args ...any) error {
	db, err := sql.Open("postgres", pg.URL("postgres"))
	if err != nil {
		return err
	}
	defer db.Close()
	_, err = db.ExecContext(ctx, statement, args...)
	return err
}
