package compat

import (
	"database/sql"
	"errors"
	"log/slog"
	"os/exec"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/jobs"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/redispub"
	"github.com/amends/amends/saga"
	"github.com/amends/amends/sql/schema"
	"github.com/amends/amends/test/harness"
)

// advance records a migration from the future, as goose would.
func (s *site) advance(tables string) {
	harness.Exec(s.t, s.db, `INSERT INTO amends.`+tables+`_migrations (version_id, is_applied) VALUES (9999, true)`)
}

// contents is every table's name and rows, with the transactions that wrote them.
func contents(t *testing.T, db *sql.DB) string {
	return harness.Value[string](t, db, `
		SELECT string_agg(relid::regclass || query_to_xml('SELECT xmin::text AS writer, t::text FROM ' || relid::regclass || ' t ORDER BY 2',
			false, true, '')::text, E'\n' ORDER BY relid)
		FROM pg_stat_user_tables`)
}

// mustNotChange returns a check that the database is still as it is now.
func (s *site) mustNotChange() (check func()) {
	before := contents(s.t, s.db)
	return func() {
		if after := contents(s.t, s.db); after != before {
			s.t.Errorf("the database was changed from\n%s\nto\n%s", before, after)
		}
	}
}

func (s *site) refuses(line string) {
	s.t.Helper()
	output, err := s.try(line)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 1 || !strings.Contains(output, "too new") {
		s.t.Errorf("%s, with %s: %v\n%s", line, s.settings, err, output)
	}
}

const someID = "01a2aebc-c0fe-7225-bec3-b92e25645ffd"

// validArguments is for the commands that do not take 1 for every argument.
var validArguments = map[string]string{
	"payouts account set":     "B1 M1 --name Nord --iban DE89370400440532013000 --cutoff 16:00 --zone UTC",
	"worker schedules add":    "nightly --cron @daily --consumer reports --type BuildReport",
	"worker messages retry":   someID,
	"worker messages revoke":  someID,
	"worker messages dismiss": someID,
	"worker messages resolve": someID + " --verdict rejected --reason lost",
}

// helpLine matches a command in a program's help, and its required arguments.
var helpLine = regexp.MustCompile(`(?m)^  ([a-z]+(?: [a-z]+)*)((?: <[^>]+>)*)`)

// commandLines returns a valid command line for each command in a program's help.
func (s *site) commandLines(program string) (lines []string) {
	help, err := s.try(program + " --help")
	harness.Must(s.t, err)
	for _, match := range helpLine.FindAllStringSubmatch(help, -1) {
		name := program + " " + match[1]
		if arguments, ok := validArguments[name]; ok {
			lines = append(lines, name+" "+arguments)
		} else {
			lines = append(lines, name+strings.Repeat(" 1", strings.Count(match[2], "<")))
		}
	}
	if len(lines) == 0 {
		s.t.Fatalf("the help of %s lists no command:\n%s", program, help)
	}
	return lines
}

func TestEveryCommandRefusesASchemaThatIsTooNew(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := newSite(t, testenv.Redis(t), "AMENDS_LISTEN=127.0.0.1:0", "AMENDS_PAYOUTS_DIR="+t.TempDir())
	s.run("worker migrate") // The other programs are yet to make their own tables, and must not.
	s.advance("engine")
	defer s.mustNotChange()()
	for _, program := range []string{"payouts", "reserve", "sell", "worker"} {
		for _, line := range s.commandLines(program) {
			s.refuses(line)
			s.with("AMENDS_MIGRATE=false").refuses(line)
		}
	}
}

func TestAProgramWhoseOwnTablesAreTooNewDoesNotMigrateTheEngines(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.Redis(t), "AMENDS_LISTEN=127.0.0.1:0", "AMENDS_PAYOUTS_DIR="+t.TempDir())
	apps := []string{"reserve", "sell", "payouts"}
	for _, app := range apps {
		s.run(app + " migrate")
		s.advance(app)
	}
	harness.Exec(t, s.db, `DELETE FROM amends.engine_migrations WHERE version_id > 1`)
	defer s.mustNotChange()()
	for _, app := range apps {
		s.refuses(app + " migrate")
		s.with("AMENDS_MIGRATE=false").refuses(app + " serve")
	}
}

func TestProgramsGoOnAfterAMigrationThatAdmitsThem(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.Redis(t))
	s.run("reserve migrate")
	for _, tables := range []string{"engine", "reserve"} {
		harness.Exec(t, s.db, `INSERT INTO amends.compatibility SELECT $1, 9999, max(version_id) FROM amends.`+tables+`_migrations`, tables)
		s.advance(tables)
	}
	s.run("reserve stock set Kettle 5")
	s.with("AMENDS_MIGRATE=false").run("reserve order Kettle 2")
	harness.Expect(t, s.db, 2, `SELECT amount FROM product_message_detail`)
}

func TestTheLibraryLeavesASchemaThatIsTooNewAlone(t *testing.T) {
	t.Parallel()
	ctx, log := t.Context(), testenv.Logger(t)
	a := &agency{site: newSite(t, testenv.Redis(t))}
	a.open()
	a.begin("due")
	harness.Exec(t, a.db, `SELECT amends.send('hotel', 'BookRoom', '{}')`)
	a.advance("engine")
	defer a.mustNotChange()()

	in := inbox.New(a.db, a.transport, inbox.Config{Consumer: "hotel", Logger: log})
	out := outbox.New(a.db, a.transport, outbox.Config{Logger: log})
	engine := saga.New(a.db, saga.Config{Outbox: out, Logger: log})
	_, registering := saga.Register(ctx, engine, a.definition())
	_, purging := jobs.Purge(ctx, a.db, jobs.Config{})
	for call, err := range map[string]error{
		"Check": schema.Check(ctx, a.db), "Migrate": schema.Migrate(ctx, a.db), "Register": registering, "Purge": purging,
		"Declare": out.Declare(ctx, outbox.Consumer{Name: "airline"}), "Drain": jobs.Drain(ctx, a.db, out, jobs.DrainConfig{Now: true}),
	} {
		if !errors.Is(err, schema.ErrTooNew) {
			t.Errorf("%s: got %v, want %v", call, err, schema.ErrTooNew)
		}
	}

	for _, part := range []interface {
		harness.Runner
		Ready() error
	}{in, out, engine} {
		stop := harness.Start(t, struct{ harness.Runner }{part}) // which does not wait for it to be ready
		testenv.Eventually(t, "Ready says why not", func() bool { return errors.Is(part.Ready(), schema.ErrTooNew) })
		stop()
	}
}

func TestAnInboxIsNotReadyUntilItsDatabaseIsMigrated(t *testing.T) {
	t.Parallel()
	s := newSite(t, nil)
	transport, err := redispub.Open(testenv.Redis(t).URL())
	harness.Must(t, err)
	defer transport.Close()
	in := inbox.New(s.db, transport, inbox.Config{Consumer: "hotel", Logger: testenv.Logger(t)})
	defer harness.Start(t, struct{ harness.Runner }{in})()

	// The identity cannot be read either, and that error must not hide the cause.
	harness.Await(t, s.db, true, `SELECT xact_rollback >= 3 FROM pg_stat_database WHERE datname = current_database()`)
	testenv.Eventually(t, "Ready says why not", func() bool { return errors.Is(in.Ready(), schema.ErrTooOld) })
	harness.Must(t, schema.Migrate(t.Context(), s.db))
	testenv.Eventually(t, "it is ready", func() bool { return in.Ready() == nil })
}

// A latestLine is a log that keeps only its last line.
type latestLine struct{ atomic.Value }

func (l *latestLine) Write(line []byte) (int, error) {
	l.Store(string(line))
	return len(line), nil
}

// A Scheduler has no Ready, and may run with no outbox or inbox to speak for it.
func TestASchedulerSaysThatTheSchemaIsTooNew(t *testing.T) {
	t.Parallel()
	s := newSite(t, nil)
	harness.Must(t, schema.Migrate(t.Context(), s.db))
	s.advance("engine")
	defer s.mustNotChange()()

	var log latestLine
	scheduler, err := jobs.New(s.db, jobs.Config{Resend: "10ms", Purge: "10ms", Logger: slog.New(slog.NewTextHandler(&log, nil))})
	harness.Must(t, err)
	defer harness.Start(t, scheduler)()
	testenv.Eventually(t, "it says why no job runs", func() bool {
		line, _ := log.Load().(string)
		return strings.Contains(line, "too new")
	})
}
