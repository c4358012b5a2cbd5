package e2e

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/amends/amends/internal/servers"
	"github.com/amends/amends/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const (
	product         = "ProductCode"
	startingStock   = 10_000_000
	blockedCustomer = 13
)

// A world is reserve's database, sell's database and a Redis.
type world struct {
	t                   testing.TB
	postgres            *servers.Postgres // nil where the server is shared
	redis               *servers.Redis
	reserveDB, sellDB   *sql.DB
	reserveURL, sellURL string
}

// newWorld returns a migrated world, with product in stock and one customer blocked.
func newWorld(t testing.TB) *world {
	t.Helper()
	return emptyWorld(t).furnish()
}

// emptyWorld returns a world whose databases have no tables.
func emptyWorld(t testing.TB) *world {
	t.Helper()
	w := &world{t: t, redis: testenv.Redis(t)}
	w.reserveDB, w.reserveURL = testenv.Database(t)
	w.sellDB, w.sellURL = testenv.Database(t)
	return w
}

// breakableWorld is newWorld on a PostgreSQL server of the test's own.
func breakableWorld(t testing.TB) *world {
	t.Helper()
	w := &world{t: t, redis: testenv.Redis(t), postgres: testenv.Postgres(t)}
	create := func(name string) (*sql.DB, string) {
		url, err := w.postgres.CreateDatabase(t.Context(), name)
		must(t, err)
		db, err := sql.Open("postgres", url)
		must(t, err)
		db.SetMaxIdleConns(0) // None survives a restart.
		t.Cleanup(func() { must(t, db.Close()) })
		return db, url
	}
	w.reserveDB, w.reserveURL = create("reserve")
	w.sellDB, w.sellURL = create("sell")
	return w.furnish()
}

func (w *world) furnish() *world {
	w.t.Helper()
	w.succeed("reserve", "stock", "set", product, strconv.Itoa(startingStock))
	w.succeed("sell", "migrate")
	w.exec(w.sellDB, `INSERT INTO blocked_customer VALUES ($1)`, blockedCustomer)
	return w
}

// settings returns a program's environment. Resends are quick, to keep tests short.
func (w *world) settings(program string, overrides []string) []string {
	url := w.reserveURL
	if program == "sell" {
		url = w.sellURL
	}
	return append([]string{
		"AMENDS_DATABASE_URL=" + url,
		"AMENDS_REDIS_URL=" + w.redis.URL(),
		"AMENDS_RESEND_AFTER=500ms",
		"AMENDS_RESEND_SCHEDULE=200ms",
		"GORACE=atexit_sleep_ms=0",
	}, overrides...)
}

// launch starts a program's long-running command, and kills it after the test.
func (w *world) launch(program string, settings ...string) *servers.Process {
	w.t.Helper()
	port, err := servers.FreePort()
	must(w.t, err)
	p := &servers.Process{
		Path:   testenv.Build(w.t, "cmd/"+program),
		Args:   []string{serveCommand[program]},
		Env:    w.settings(program, settings),
		Listen: servers.Addr(port),
	}
	must(w.t, p.Start())
	w.t.Cleanup(func() {
		p.Kill()
		if _, race, found := strings.Cut(p.Log(), "WARNING: DATA RACE"); found {
			w.t.Errorf("%s has a data race:%.4000s", program, race)
		}
		if w.t.Failed() {
			w.t.Logf("%s logged:\n%s", program, strings.Join(notable(p), "\n"))
		}
	})
	return p
}

var serveCommand = map[string]string{"reserve": "serve", "sell": "serve", "worker": "run"}

// start is launch, and returns once the program is ready.
func (w *world) start(program string, settings ...string) *servers.Process {
	w.t.Helper()
	p := w.launch(program, settings...)
	must(w.t, p.WaitReady(w.t.Context()))
	return p
}

// startAll starts one of each program, and returns them by name.
func (w *world) startAll(settings ...string) map[string]*servers.Process {
	w.t.Helper()
	all := map[string]*servers.Process{}
	for program := range serveCommand {
		all[program] = w.launch(program, settings...)
	}
	for _, p := range all {
		must(w.t, p.WaitReady(w.t.Context()))
	}
	return all
}

// notable returns a program's log without the line for each order.
func notable(p *servers.Process) []string {
	return slices.DeleteFunc(lines(p.Log()), func(line string) bool {
		return strings.Contains(line, "level=INFO") && strings.Contains(line, " correlation_id=")
	})
}

func lines(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == '\n' })
}

// A result is how a one-off command ended.
type result struct {
	status         int
	stdout, stderr string
}

// run runs a one-off command, with settings that override the world's.
func (w *world) run(settings []string, program string, args ...string) result {
	w.t.Helper()
	return run(w.t, w.settings(program, settings), program, args...)
}

// succeed runs a one-off command that must exit with 0, and returns its output.
func (w *world) succeed(program string, args ...string) string {
	w.t.Helper()
	r := w.run(nil, program, args...)
	if r.status != 0 {
		w.t.Fatalf("%s %q: %+v", program, args, r)
	}
	return r.stdout
}

// run runs a program with no AMENDS_ settings but those given.
func run(t testing.TB, settings []string, program string, args ...string) result {
	t.Helper()
	path := testenv.Build(t, "cmd/"+program)
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "AMENDS_") || strings.HasPrefix(v, "OTEL_") })
	cmd.Env = append(append(cmd.Env, "GORACE=atexit_sleep_ms=0"), settings...)
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		must(t, err)
	}
	return result{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

func (w *world) exec(db *sql.DB, statement string, args ...any) {
	w.t.Helper()
	_, err := db.ExecContext(w.t.Context(), statement, args...)
	must(w.t, err)
}

// number runs a query that gives one.
func (w *world) number(db *sql.DB, query string, args ...any) (n int64) {
	w.t.Helper()
	must(w.t, db.QueryRowContext(w.t.Context(), query, args...).Scan(&n))
	return n
}

// await waits until a query gives want.
func (w *world) await(db *sql.DB, query string, want int64) {
	w.t.Helper()
	testenv.Eventually(w.t, query+" to give "+strconv.FormatInt(want, 10), func() bool { return w.number(db, query) == want })
}

func (w *world) stock() int64 {
	w.t.Helper()
	return w.number(w.reserveDB, `SELECT amount FROM product_stock WHERE product = $1`, product)
}

func (w *world) unsettled() int64 {
	w.t.Helper()
	return w.number(w.reserveDB, `SELECT count(*) FROM product_message`)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func contains(t testing.TB, what, text, want string) {
	t.Helper()
	if !strings.Contains(text, want) {
		t.Errorf("%s lacks %q:\n%s", what, want, text)
	}
}
