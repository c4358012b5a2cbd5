// Package migrate applies embedded goose migrations, once, however many
// processes start together.
package migrate

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"

	"github.com/pressly/goose/v3"
)

// lockKey is "amends" in ASCII.
const lockKey = 0x616d656e6473

// Up applies the migrations in fsys that db lacks, and records them in the
// table amends.NAME_migrations.
func Up(ctx context.Context, db *sql.DB, name string, fsys fs.FS) error {
	if err := up(ctx, db, name, fsys); err != nil {
		return fmt.Errorf("migrate the %s tables: %w", name, err)
	}
	return nil
}

func up(ctx context.Context, db *sql.DB, name string, fsys fs.FS) error {
	if db.Stats().MaxOpenConnections == 1 {
		return errors.New("it takes two connections: raise SetMaxOpenConns")
	}
	// The provider is not closed, since that would close db.
	provider, err := goose.NewProvider(goose.DialectPostgres, db, fsys,
		goose.WithTableName("amends."+name+"_migrations"), goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return err
	}

	// A transaction holds the lock, as a session's would be lost behind a
	// connection pooler.
	lock, err := db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return err
	}
	defer func() { _ = lock.Rollback() }()
	if _, err := lock.ExecContext(ctx, `SELECT pg_advisory_xact_lock($1)`, int64(lockKey)); err != nil {
		return err
	}

	// IF NOT EXISTS would need the right to create a schema even where there
	// is nothing to do.
	var exists bool
	if err := lock.QueryRowContext(ctx, `SELECT to_regnamespace('amends') IS NOT NULL`).Scan(&exists); err != nil {
		return err
	}
	if !exists {
		if _, err := db.ExecContext(ctx, `CREATE SCHEMA IF NOT EXISTS amends`); err != nil {
			return err
		}
	}
	_, err = provider.Up(ctx)
	return err
}
