// Package sell creates and upgrades the tables of the demo's sell database.
package sell

import (
	"context"
	"database/sql"
	"embed"

	"github.com/amends/amends/internal/migrate"
)

//go:embed *.sql
var files embed.FS

var migrations = migrate.Set{Name: "sell", Files: files}

// Migrate brings the tables up to date. The engine's must be so already.
func Migrate(ctx context.Context, db *sql.DB) error { return migrations.Up(ctx, db) }

// Check does for these tables what schema.Check does for the engine's.
func Check(ctx context.Context, db *sql.DB) error { return migrations.Check(ctx, db) }

// SQL does for these tables what schema.SQL does for the engine's.
func SQL(after int64) (string, error) { return migrations.SQL(after) }
