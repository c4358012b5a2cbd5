package migrate

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"

	"github.com/pressly/goose/v3"
)

// The ways in which tables can be unfit for a program.
var (
	ErrTooNew = errors.New("the database's schema is too new for this program")
	ErrTooOld = errors.New("the database has not been migrated for this program")
)

// Check returns nil if db has all of the set's migrations, and no later one
// that shuts this program out. It only reads.
//
// Its queries have no parameters, since outside a transaction a connection
// pooler may send the two halves of such a query to different sessions.
func (s Set) Check(ctx context.Context, db *sql.DB) error {
	known, err := s.latest()
	if err != nil {
		return err
	}
	applied, err := s.applied(ctx, db)
	needed := applied
	if err == nil && applied > known {
		needed, err = s.needed(ctx, db)
	}
	switch {
	case err != nil:
		return fmt.Errorf("read the version of the %s tables: %w", s.Name, err)
	case applied < known:
		return fmt.Errorf("%w: the %s tables are at version %d, and it needs %d", ErrTooOld, s.Name, applied, known)
	case needed > known:
		return fmt.Errorf("%w: the %s tables are at version %d, and it knows only %d; upgrade to a newer release",
			ErrTooNew, s.Name, applied, known)
	}
	return nil
}

// latest returns the version of the set's last migration.
func (s Set) latest() (int64, error) {
	names, err := fs.Glob(s.Files, "*.sql")
	if err != nil || len(names) == 0 {
		return 0, err
	}
	return goose.NumericComponent(names[len(names)-1])
}

// Each set has its own table of migrations, so %[1]s stands for the set's name.
const (
	hasMigrationsQuery = `SELECT to_regclass('amends.%[1]s_migrations') IS NOT NULL`
	appliedQuery       = `SELECT coalesce(max(version_id), 0) FROM amends.%[1]s_migrations`
	neededQuery        = `
		SELECT max(coalesce(c.oldest, m.version_id))
		FROM amends.%[1]s_migrations m
		LEFT JOIN amends.compatibility c ON c.tables = '%[1]s' AND c.version = m.version_id`
)

// applied returns the version of the last migration that db has had, or 0.
func (s Set) applied(ctx context.Context, db *sql.DB) (version int64, err error) {
	var recorded bool
	err = db.QueryRowContext(ctx, fmt.Sprintf(hasMigrationsQuery, s.Name)).Scan(&recorded)
	if err != nil || !recorded {
		return 0, err
	}
	err = db.QueryRowContext(ctx, fmt.Sprintf(appliedQuery, s.Name)).Scan(&version)
	return version, err
}

// needed returns the version that a program must know to work on db. A migration
// that has declared nothing must itself be known.
func (s Set) needed(ctx context.Context, db *sql.DB) (version int64, err error) {
	err = db.QueryRowContext(ctx, fmt.Sprintf(neededQuery, s.Name)).Scan(&version)
	return version, err
}
