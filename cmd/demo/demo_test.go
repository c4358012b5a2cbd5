package main

import (
	"database/sql"
	"errors"
	"net"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/amends/amends/internal/servers"
	"github.com/amends/amends/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// A show is a run of the demo.
type show struct {
	*testing.T
	process *servers.Process
	tmp     string
	read    int // How much of the output has been matched.
}

func start(t *testing.T, args ...string) *show {
	t.Helper()
	for _, app := range []string{"reserve", "sell", "worker"} {
		testenv.Build(t, "cmd/"+app)
	}
	return startAt(t, testenv.Build(t, "cmd/demo"), args...)
}

func startAt(t *testing.T, path string, args ...string) *show {
	t.Helper()
	s := &show{T: t}
	tmp, err := servers.TempDir("test")
	s.must(err)
	t.Cleanup(func() { s.must(tmp.Remove()) })
	s.must(os.Chmod(tmp.Path, 0o755)) // PostgreSQL may run as another user.
	s.tmp = tmp.Path

	s.process = &servers.Process{Path: path, Args: args, Output: t.Output(), Env: []string{
		"TMPDIR=" + s.tmp,
		"AMENDS_POSTGRES_BIN=" + os.Getenv("AMENDS_POSTGRES_BIN"),
		"AMENDS_REDIS_BIN=" + os.Getenv("AMENDS_REDIS_BIN"),
		// The user's own settings must not reach the story.
		"AMENDS_FORMAT=bare", "PGGSSENCMODE=require",
	}}
	s.must(s.process.Start())
	t.Cleanup(s.process.Kill)
	return s
}

func (s *show) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// expect waits for a match in the output after the last one, and returns it.
func (s *show) expect(pattern string) (match string) {
	s.Helper()
	re := regexp.MustCompile(pattern)
	testenv.Eventually(s, "the demo prints "+pattern, func() bool {
		running, rest := s.process.Running(), s.process.Log()[s.read:]
		at := re.FindStringIndex(rest)
		if at == nil && !running {
			s.Fatalf("the demo ended without printing %s", pattern)
		}
		if at != nil {
			match, s.read = rest[at[0]:at[1]], s.read+at[1]
		}
		return at != nil
	})
	return match
}

const address = `127\.0\.0\.1:\d+`

// expectEnd checks the exit status, and that nothing is left behind.
func (s *show) expectEnd(want int) {
	s.Helper()
	testenv.Eventually(s, "the demo exits", func() bool { return !s.process.Running() })
	status := 0
	if exit, ok := errors.AsType[*exec.ExitError](s.process.Wait(s.Context())); ok {
		status = exit.ExitCode()
	}
	if status != want {
		s.Errorf("exit status %d, want %d", status, want)
	}
	if left, err := os.ReadDir(s.tmp); err != nil || len(left) > 0 {
		s.Errorf("left behind: %v (%v)", left, err)
	}
	for _, addr := range regexp.MustCompile(address).FindAllString(s.process.Log(), -1) {
		// The demo's claim on the port has ended, so servers.FreePort may have given it out again.
		claim, err := net.ListenPacket("udp", addr)
		if err != nil {
			continue
		}
		if conn, err := net.Dial("tcp", addr); err == nil {
			conn.Close()
			s.Errorf("%s still listens", addr)
		}
		s.must(claim.Close())
	}
}

func TestTheStoryEndsWithBalancedBooksAndAShopToTry(t *testing.T) {
	t.Parallel()
	s := start(t, "--keep", "--pause=0")
	for _, pattern := range []string{
		`\+ teapot  4998`, `\+ \S+  2 × teapot  pending`, `"specversion"`,
		`\+ \S+  applied`, `\+ \S+  2 × teapot  customer 7`, `- \S+  2 × teapot  pending`,
		`\+ teapot  4993`, `\+ \S+  rejected`, `\+ teapot  4998`,
		`sell is gone`, `200 rows wait`, `sell is back`, `empty again`,
		`Redis is gone`, `[1-9]\d\d rows wait`, `Redis is back`, `empty again`,
		`✓ 1402 orders: 1331 sold, 71 rejected, 0 wrong`,
		`\d\d:\d\d:\d\d\.\d+  The books balance`,
	} {
		s.expect(pattern)
	}

	settings := s.expect(`(export .*\n)+\n`)
	out, err := exec.Command("/bin/sh", "-ec", settings+s.expect(`reserve order .* --wait\nworker status`)).CombinedOutput()
	if err != nil || !strings.Contains(string(out), "customer 13 is blocked") {
		t.Errorf("the suggested commands gave %v:\n%s", err, out)
	}
	s.expectConsoleWithTraffic()
	s.must(s.process.Signal(os.Interrupt))
	s.expectEnd(0)
}

func TestStockThatGoesMissingFailsTheDemo(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := start(t, "--pause=0")
	db, err := sql.Open("postgres", "postgres://postgres@"+s.expect(address)+"/reserve?sslmode=disable")
	s.must(err)
	defer db.Close()
	s.expect(`teapots in stock`)
	_, err = db.Exec(`UPDATE product_stock SET amount = amount - 1`)
	s.must(err)

	s.expect(`✗ 5000 in stock at the start ≠`)
	s.expect(`the books do not balance`)
	s.expectEnd(1)
}

func TestCtrlCCleansUpWhileAnAppIsPaused(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := start(t, "--pause=2s")
	s.expect(`The message goes out`)
	s.must(s.process.Signal(os.Interrupt))
	s.expect(`interrupted`)
	s.expectEnd(1)
}

func TestAnUnknownStoryIsWrongUse(t *testing.T) {
	t.Parallel()
	s := start(t, "fables")
	s.expect(`fables.*--help`)
	s.expectEnd(2)
}
