package migrate_test

import (
	"errors"
	"fmt"
	"testing"
	"testing/fstest"

	"github.com/amends/amends/internal/migrate"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/test/harness"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// release returns the set that has these migrations, numbered from 1.
func release(migrations ...string) migrate.Set {
	files := fstest.MapFS{}
	for i, statement := range migrations {
		files[fmt.Sprintf("%05d_step.sql", i+1)] = &fstest.MapFile{Data: []byte("-- +goose Up\n" + statement + ";\n")}
	}
	return migrate.Set{Name: "app", Files: files}
}

const silent = `SELECT 1`

func declare(tables string, version, oldest int) string {
	return fmt.Sprintf(`INSERT INTO amends.compatibility VALUES ('%s', %d, %d)`, tables, version, oldest)
}

func TestAnUnknownMigrationIsRefusedUnlessItAdmitsThisRelease(t *testing.T) {
	t.Parallel()
	ours := release(silent, silent)
	for name, c := range map[string]struct {
		later []string
		want  error
	}{
		"none":                        {nil, nil},
		"undeclared":                  {[]string{silent}, migrate.ErrTooNew},
		"admits it":                   {[]string{declare("app", 3, 2)}, nil},
		"both admit it":               {[]string{declare("app", 3, 1), declare("app", 4, 2)}, nil},
		"the second needs the first":  {[]string{declare("app", 3, 2), declare("app", 4, 3)}, migrate.ErrTooNew},
		"the first is undeclared":     {[]string{silent, declare("app", 4, 2)}, migrate.ErrTooNew},
		"declared for another's sake": {[]string{declare("engine", 3, 2)}, migrate.ErrTooNew},
	} {
		t.Run(name, func(t *testing.T) {
			db, _ := testenv.Database(t)
			harness.Must(t, release(append([]string{silent, silent}, c.later...)...).Up(t.Context(), db))
			if err := ours.Check(t.Context(), db); !errors.Is(err, c.want) {
				t.Errorf("Check: got %v, want %v", err, c.want)
			}
			if err := ours.Up(t.Context(), db); !errors.Is(err, c.want) {
				t.Errorf("Up: got %v, want %v", err, c.want)
			}
		})
	}
}

func TestADatabaseIsTooOldUntilItHasEveryMigration(t *testing.T) {
	t.Parallel()
	db, _ := testenv.Database(t)
	ours := release(silent, silent)
	for _, next := range []migrate.Set{release(silent), ours} {
		if err := ours.Check(t.Context(), db); !errors.Is(err, migrate.ErrTooOld) {
			t.Errorf("got %v, want %v", err, migrate.ErrTooOld)
		}
		harness.Must(t, next.Up(t.Context(), db))
	}
	harness.Must(t, ours.Check(t.Context(), db))
}
