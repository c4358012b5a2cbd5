// Package schema creates and upgrades the engine's tables, which live in the
// PostgreSQL schema "amends".
//
// Migrations only add, so the previous release keeps running during a deploy.
package schema

import (
	"context"
	"database/sql"
	"embed"

	"github.com/amends/amends/internal/migrate"
)

//go:embed *.sql
var files embed.FS

// Migrate brings the engine's tables up to date. Any number of processes may
// call it at once. It uses two of db's connections.
func Migrate(ctx context.Context, db *sql.DB) error {
	return migrate.Up(ctx, db, "engine", files)
}
