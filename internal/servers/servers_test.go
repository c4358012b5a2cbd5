package servers_test

import (
	"bufio"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/amends/amends/internal/servers"
	"github.com/amends/amends/internal/testenv"
)

func TestMain(m *testing.M) {
	if os.Getenv("SERVERS_TEST_OWNER") != "" {
		ownServersUntilKilled()
	}
	testenv.Main(m)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, url string) *sql.DB {
	t.Helper()
	db, err := sql.Open("postgres", url)
	must(t, err)
	t.Cleanup(func() { db.Close() })
	return db
}

func listening(addr string) bool {
	conn, err := net.Dial("tcp", addr)
	if err == nil {
		conn.Close()
	}
	return err == nil
}

func TestPostgresKeepsCommitsThroughACrashAndAStop(t *testing.T) {
	t.Parallel()
	pg := testenv.Postgres(t)
	url, err := pg.CreateDatabase(t.Context(), "shop")
	must(t, err)
	_, err = open(t, url).Exec("CREATE TABLE kept AS SELECT 7 AS n")
	must(t, err)

	for _, end := range []func() error{pg.Crash, pg.Stop} {
		must(t, end())
		if listening(pg.Addr()) {
			t.Fatal("the server still listens")
		}
		must(t, pg.Start())
		var n int
		must(t, open(t, url).QueryRow("SELECT n FROM kept").Scan(&n))
		if n != 7 {
			t.Fatalf("read %d, want 7", n)
		}
	}
	if n := strings.Count(pg.Log(), "automatic recovery in progress"); n != 1 {
		t.Errorf("%d recoveries, want one, after the crash:\n%s", n, pg.Log())
	}
}

func TestFrozenPostgresAnswersOnlyOnceThawed(t *testing.T) {
	t.Parallel()
	pg := testenv.Postgres(t)
	db := open(t, pg.URL("postgres"))
	must(t, db.Ping())

	must(t, pg.Freeze())
	answer := make(chan error, 1)
	go func() { answer <- db.Ping() }()
	select {
	case err := <-answer:
		t.Fatalf("a frozen backend answered: %v", err)
	case <-time.After(300 * time.Millisecond):
	}
	must(t, pg.Thaw())
	must(t, <-answer)
}

func TestRedisComesBackOnItsPort(t *testing.T) {
	t.Parallel()
	redis := testenv.Redis(t)
	redis.Kill()
	if listening(redis.Addr()) {
		t.Fatal("the killed server still listens")
	}
	must(t, redis.Start())
	if !listening(redis.Addr()) {
		t.Fatal("the restarted server does not listen")
	}
}

func TestAServerThatCannotStartSaysWhy(t *testing.T) {
	t.Parallel()
	_, err := servers.StartRedis("--no-such-setting", "1")
	if err == nil || !strings.Contains(err.Error(), "no-such-setting") {
		t.Fatalf("got %v, want the server's own complaint", err)
	}
}

func TestAProcessGetsOnlyItsOwnSettingsAndReportsItsExit(t *testing.T) {
	t.Setenv("AMENDS_DATABASE_URL", "somebody's")
	p := &servers.Process{
		Path: "/bin/sh",
		Args: []string{"-c", `echo "[$AMENDS_DATABASE_URL] $AMENDS_FORMAT"; exit 3`},
		Env:  []string{"AMENDS_FORMAT=bare"},
	}
	for range 2 {
		must(t, p.Start())
		if exit, ok := errors.AsType[*exec.ExitError](p.Wait(t.Context())); !ok || exit.ExitCode() != 3 {
			t.Fatalf("got %v, want exit status 3", exit)
		}
	}
	if got, want := p.Log(), "[] bare\n[] bare\n"; got != want {
		t.Errorf("log is %q, want %q", got, want)
	}
}

// ownServersUntilKilled plays a program that never gets to clean up.
func ownServersUntilKilled() {
	pg, err := servers.StartPostgres(servers.PostgresOptions{})
	if err != nil {
		panic(err)
	}
	redis, err := servers.StartRedis()
	if err != nil {
		panic(err)
	}
	if err := errors.Join(pg.Freeze(), redis.Freeze()); err != nil {
		panic(err)
	}
	fmt.Println(pg.Addr(), redis.Addr())
	_, _ = io.Copy(io.Discard, os.Stdin)
	os.Exit(1)
}

func TestEvenFrozenServersDieWithAKilledOwner(t *testing.T) {
	t.Parallel()
	tmp, err := servers.TempDir("owner")
	must(t, err)
	t.Cleanup(func() { must(t, tmp.Remove()) })
	must(t, os.Chmod(tmp.Path, 0o755))

	owner := exec.Command(os.Args[0])
	owner.Env = append(os.Environ(), "SERVERS_TEST_OWNER=1", "TMPDIR="+tmp.Path)
	owner.Stderr = t.Output()
	_, err = owner.StdinPipe()
	must(t, err)
	out, err := owner.StdoutPipe()
	must(t, err)
	must(t, owner.Start())
	line, err := bufio.NewReader(out).ReadString('\n')
	must(t, err)

	must(t, owner.Process.Kill())
	_ = owner.Wait()
	for addr := range strings.FieldsSeq(line) {
		testenv.Eventually(t, addr+" is closed", func() bool { return !listening(addr) })
	}
	testenv.Eventually(t, "the data is deleted", func() bool {
		left, err := os.ReadDir(tmp.Path)
		return err == nil && len(left) == 0
	})
}
