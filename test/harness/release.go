package harness

import (
	"database/sql"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/pressly/goose/v3"
)

// MigrateAsFirstRelease gives an empty database the engine's tables as the first
// release made them, whatever its encoding.
func MigrateAsFirstRelease(t testing.TB, db *sql.DB) {
	t.Helper()
	const lastMigration = 4
	_, thisFile, _, _ := runtime.Caller(0)
	Exec(t, db, `
		CREATE SCHEMA amends;
		CREATE TABLE amends.compatibility (tables text, version bigint, oldest bigint NOT NULL, PRIMARY KEY (tables, version))`)
	provider, err := goose.NewProvider(goose.DialectPostgres, db, os.DirFS(filepath.Join(filepath.Dir(thisFile), "../../sql/schema")),
		goose.WithTableName("amends.engine_migrations"), goose.WithDisableGlobalRegistry(true))
	Must(t, err)
	_, err = provider.UpTo(t.Context(), lastMigration)
	Must(t, err)
}
