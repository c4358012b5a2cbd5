// Package migrate applies embedded goose migrations, once, however many
// processes start together. It refuses tables that a later release has changed
// in a way that this one is not known to survive.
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

// A Set is the migrations of one group of tables.
type Set struct {
	// Name is a constant, and goes into SQL as it is.
	Name  string
	Files fs.FS
	// Defaults is a statement that runs after the migrations, but only on a
	// database that had none of them.
	Defaults string
}

// table names the table that lists the migrations which a database has had.
func (s Set) table() string { return "amends." + s.Name + "_migrations" }

// Up applies the migrations that db lacks. It changes nothing if the tables are
// too new, or if they would be the first in a database of an unfit encoding.
func (s Set) Up(ctx context.Context, db *sql.DB) error {
	if err := s.up(ctx, db); err != nil {
		return fmt.Errorf("migrate the %s tables: %w", s.Name, err)
	}
	return nil
}

func (s Set) up(ctx context.Context, db *sql.DB) error {
	if db.Stats().MaxOpenConnections == 1 {
		return errors.New("it takes two connections: raise SetMaxOpenConns")
	}
	// The provider is not closed, since that would close db.
	provider, err := goose.NewProvider(goose.DialectPostgres, db, s.Files,
		goose.WithTableName(s.table()), goose.WithDisableGlobalRegistry(true))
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
	if err := s.Check(ctx, db); !errors.Is(err, ErrTooOld) {
		return err
	}
	return withInheritedGrants(ctx, db, func() error { return s.apply(ctx, db, provider) })
}

func (s Set) apply(ctx context.Context, db *sql.DB, provider *goose.Provider) error {
	applied, err := s.applied(ctx, db)
	if err != nil {
		return err
	}
	if applied == 0 {
		if err := checkEncoding(ctx, db); err != nil {
			return err
		}
	}
	if _, err := db.ExecContext(ctx, createBookkeeping); err != nil {
		return err
	}
	if _, err := provider.Up(ctx); err != nil {
		return err
	}
	if applied > 0 || s.Defaults == "" {
		return nil
	}
	_, err = db.ExecContext(ctx, s.Defaults)
	return err
}

// A migration adds its own row to amends.compatibility, to let a program work
// that knows the set's migrations only up to oldest.
//
// CREATE SCHEMA IF NOT EXISTS would need the right to create one even where
// there is nothing to do.
const createBookkeeping = `
	DO $$
	BEGIN
		IF to_regnamespace('amends') IS NULL THEN
			CREATE SCHEMA amends;
		END IF;
		CREATE TABLE IF NOT EXISTS amends.compatibility (
			tables  text,
			version bigint,
			oldest  bigint NOT NULL,
			PRIMARY KEY (tables, version));
	END $$`
