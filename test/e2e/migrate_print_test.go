package e2e

import (
	"database/sql"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/amends/amends/internal/migrate"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/sql/schema"
	sellsql "github.com/amends/amends/sql/sell"
	"github.com/amends/amends/test/harness"
)

// printMigrations runs a program's migrate command with no settings at all.
func printMigrations(t *testing.T, program string, args ...string) (output string, exitCode int) {
	command := exec.CommandContext(t.Context(), testenv.Build(t, "cmd/"+program), append([]string{"migrate"}, args...)...)
	command.Env = []string{}
	text, err := command.CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		harness.Must(t, err)
	}
	return string(text), command.ProcessState.ExitCode()
}

func postgresTool(t *testing.T, db *sql.DB, input, name string, args ...string) string {
	tool := filepath.Join(harness.Value[string](t, db, `SELECT setting FROM pg_config WHERE name = 'BINDIR'`), name)
	command := exec.CommandContext(t.Context(), tool, args...)
	command.Stdin = strings.NewReader(input)
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", name, err, output)
	}
	return string(output)
}

// particulars are what differs between any two databases: times, ids and the dump's own key.
var particulars = regexp.MustCompile(`\d{4}-\d\d-\d\d \d\d:[\d:.+-]+|[0-9a-f-]{36}|\\(un)?restrict .*|INSERT INTO amends.identity .*`)

func dumpOf(t *testing.T, db *sql.DB, url string) []string {
	return strings.Split(particulars.ReplaceAllString(postgresTool(t, db, "", "pg_dump", "--inserts", url), "?"), "\n")
}

// firstReleaseTables migrates as the first release did, and grants what an operator would.
func firstReleaseTables(t *testing.T, db *sql.DB) {
	names, err := filepath.Glob("../../sql/schema/0000[1-4]_*.sql")
	harness.Must(t, err)
	files := fstest.MapFS{}
	for _, name := range names {
		data, err := os.ReadFile(name)
		harness.Must(t, err)
		files[filepath.Base(name)] = &fstest.MapFile{Data: data}
	}
	harness.Must(t, migrate.Set{Name: "engine", Files: files}.Up(t.Context(), db))
	harness.Exec(t, db, `GRANT SELECT, INSERT ON ALL TABLES IN SCHEMA amends TO pg_monitor`)
}

func TestPrintedMigrationsGiveTheSameDatabase(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for name, args := range map[string][]string{"new": {"--print"}, "upgrade": {"--print", "--after", "4,0"}} {
		t.Run(name, func(t *testing.T) {
			migrated, migratedURL := testenv.Database(t)
			scripted, scriptedURL := testenv.Database(t)
			if name == "upgrade" {
				firstReleaseTables(t, migrated)
				firstReleaseTables(t, scripted)
			}
			harness.Must(t, errors.Join(schema.Migrate(t.Context(), migrated), sellsql.Migrate(t.Context(), migrated)))

			script, _ := printMigrations(t, "sell", args...)
			postgresTool(t, scripted, script, "psql", "-X", "-v", "ON_ERROR_STOP=1", scriptedURL)
			// Plain psql goes on after an error.
			if again := postgresTool(t, scripted, script, "psql", "-X", scriptedURL); !strings.Contains(again, "this script is for version") {
				t.Errorf("a second run said: %s", again)
			}

			harness.Must(t, errors.Join(schema.Check(t.Context(), scripted), sellsql.Check(t.Context(), scripted)))
			want, got := dumpOf(t, migrated, migratedURL), dumpOf(t, scripted, scriptedURL)
			for i := range min(len(want), len(got)) {
				if got[i] != want[i] {
					t.Fatalf("line %d of the dump is\n%s\nand should be\n%s", i+1, got[i], want[i])
				}
			}
			if len(got) != len(want) {
				t.Errorf("the dump has %d lines, and should have %d", len(got), len(want))
			}
		})
	}
}

func TestMigrateRefusesVersionsThatItCannotPrint(t *testing.T) {
	t.Parallel()
	for args, want := range map[string]string{
		"--after 4,1":           "needs --print",
		"--print --after 4":     "two versions",
		"--print --after 4,999": "sell tables have no version 999",
		"--print --after=-1,0":  "engine tables have no version -1",
	} {
		if output, code := printMigrations(t, "sell", strings.Fields(args)...); code != 2 || !strings.Contains(output, want) {
			t.Errorf("%s: exit code %d: %.200s", args, code, output)
		}
	}
}
