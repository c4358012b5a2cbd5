// Package payouts creates and upgrades the tables of the payouts database.
package payouts

import (
	"context"
	"database/sql"
	"embed"

	"github.com/amends/amends/internal/migrate"
)

//go:embed *.sql
var files embed.FS

// Migrate brings the tables up to date. The engine's must be so already.
func Migrate(ctx context.Context, db *sql.DB) error {
	return migrate.Up(ctx, db, "payouts", files)
}
