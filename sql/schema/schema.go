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

var migrations = migrate.Set{Name: "engine", Files: files, Defaults: defaultRetentions}

// An upgraded database gets no defaults, as they could be shorter than the
// retentions that its processes were given.
const defaultRetentions = `
	INSERT INTO amends.retentions (name, retention) VALUES ('history', '168 hours'), ('inbox', '168 hours')
	ON CONFLICT DO NOTHING`

var (
	// ErrTooNew means that a later release has migrated the database, and has not
	// declared that this one can go on using it.
	ErrTooNew = migrate.ErrTooNew
	// ErrTooOld means that the database needs [Migrate].
	ErrTooOld = migrate.ErrTooOld
)

// Migrate brings the engine's tables up to date. Any number of processes may
// call it at once. It uses two of db's connections. With [ErrTooNew], it has
// changed nothing. It refuses a new database whose encoding is neither UTF8 nor
// SQL_ASCII.
func Migrate(ctx context.Context, db *sql.DB) error { return migrations.Up(ctx, db) }

// Check returns nil if this release can work on db, and [ErrTooNew] or
// [ErrTooOld] if it cannot. It only reads. Call it at start in a program that
// leaves migrating to another.
func Check(ctx context.Context, db *sql.DB) error { return migrations.Check(ctx, db) }

// SQL returns a script that does what [Migrate] does, for your own migration tool.
// after is the database's version, or 0 for a new database. The script is one
// statement. On a database of any other version it fails and changes nothing.
func SQL(after int64) (string, error) { return migrations.SQL(after) }
