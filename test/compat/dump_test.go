package compat

import (
	"database/sql"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/amends/amends/test/harness"
)

// oldestPostgres makes the dumps, as a later one's may not restore on it.
const oldestPostgres = 15

// noise is the lines of a dump that only psql reads, or nobody.
var noise = regexp.MustCompile(`(?m)^(--.*|\\(un)?restrict .*)?\n`)

// dump returns the site's database as plain SQL.
func (s *site) dump() string {
	s.t.Helper()
	if major := harness.Value[int](s.t, s.db, `SELECT current_setting('server_version_num')::int / 10000`); major != oldestPostgres {
		s.t.Fatalf("this is PostgreSQL %d: to record, set AMENDS_POSTGRES_BIN to the directory of version %d", major, oldestPostgres)
	}
	pgDump := filepath.Join(harness.Value[string](s.t, s.db, `SELECT setting FROM pg_config WHERE name = 'BINDIR'`), "pg_dump")
	command := exec.CommandContext(s.t.Context(), pgDump, "--inserts", "--no-owner", "--no-privileges", s.url)
	command.Env, command.Stderr = append(os.Environ(), "PGTZ=UTC"), s.t.Output()
	output, err := command.Output()
	harness.Must(s.t, err)
	return backdate(noise.ReplaceAllString(string(output), ""))
}

// backdate moves the recording years into the past. So the first run of a test
// meets as old a dump as a later one, and no slow clock finds its work not yet due.
func backdate(dump string) string {
	now := time.Now().UTC()
	return strings.NewReplacer(
		now.AddDate(0, 0, -1).Format(time.DateOnly), "2020-06-02",
		now.Format(time.DateOnly), "2020-06-03",
	).Replace(dump)
}

// restore loads a dump, in a session of its own since it empties the search path.
func (s *site) restore(dump string) {
	s.t.Helper()
	db, err := sql.Open("postgres", s.url)
	harness.Must(s.t, err)
	defer db.Close()
	harness.Exec(s.t, db, dump)
}

// purge deletes all that any retention could. The unfinished work must survive it.
func (s *site) purge() {
	s.t.Helper()
	s.with("AMENDS_INBOX_RETENTION=1ms", "AMENDS_HISTORY_RETENTION=1ms").run("worker purge")
}
