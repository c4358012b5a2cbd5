package compat

import (
	"context"
	"database/sql"
	"io"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/amends/amends/internal/servers"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/test/harness"
)

// A site is one database, and the built programs that work on it.
type site struct {
	t     *testing.T
	db    *sql.DB
	url   string
	redis *servers.Redis
	// settings are added to every program's.
	settings []string
	// version chooses the programs; by default, today's.
	version version
}

func newSite(t *testing.T, redis *servers.Redis, settings ...string) *site {
	s := &site{t: t, redis: redis, settings: settings}
	s.db, s.url = testenv.Database(t)
	return s
}

// with returns the same site, with more settings.
func (s site) with(settings ...string) *site {
	s.settings = slices.Concat(s.settings, settings)
	return &s
}

// as returns the same site, with the programs of another version.
func (s site) as(v version) *site {
	s.version = v
	return &s
}

func (s *site) env() []string {
	return append([]string{
		"AMENDS_DATABASE_URL=" + s.url + "&application_name=" + s.version.String(),
		"AMENDS_REDIS_URL=" + s.redis.URL(), "AMENDS_RESEND_SCHEDULE=100ms",
		"GORACE=atexit_sleep_ms=0 halt_on_error=1",
	}, s.settings...)
}

// try runs a command line whose words hold no spaces, and returns all that it printed.
func (s *site) try(line string) (string, error) {
	words := strings.Fields(line)
	path := s.version.path(s.t, words[0])
	ctx, cancel := context.WithTimeout(s.t.Context(), 2*time.Minute)
	defer cancel()
	command := exec.CommandContext(ctx, path, words[1:]...)
	command.Env = s.env()
	output, err := command.CombinedOutput()
	return string(output), err
}

// run runs command lines that must succeed.
func (s *site) run(lines ...string) {
	s.t.Helper()
	for _, line := range lines {
		if output, err := s.try(line); err != nil {
			s.t.Fatalf("%s: %v\n%s", line, err, output)
		}
	}
}

// A service is a program that is running.
type service struct {
	*servers.Process
	t *testing.T
}

// start starts a program's long-running command, and waits until it is ready.
func (s *site) start(program, command string) service {
	s.t.Helper()
	port, err := servers.FreePort()
	harness.Must(s.t, err)
	p := &servers.Process{
		Path: s.version.path(s.t, program), Args: []string{command}, Env: s.env(), Listen: servers.Addr(port), Output: s.t.Output(),
	}
	harness.Must(s.t, p.Start())
	s.t.Cleanup(p.Kill)
	harness.Must(s.t, p.WaitReady(s.t.Context()))
	return service{p, s.t}
}

func (s service) stop() {
	s.t.Helper()
	harness.Must(s.t, s.Stop())
}

// post makes a request under an idempotency key, checks its status, and returns the answer.
func (s service) post(path, key, body string, status int) string {
	s.t.Helper()
	request, err := http.NewRequestWithContext(s.t.Context(), http.MethodPost, "http://"+s.Listen+path, strings.NewReader(body))
	harness.Must(s.t, err)
	if request.Close = true; key != "" {
		request.Header.Set("Idempotency-Key", key)
	}
	response, err := http.DefaultClient.Do(request)
	harness.Must(s.t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	harness.Must(s.t, err)
	if response.StatusCode != status {
		s.t.Fatalf("POST %s %s: got %s, want %d: %s", path, body, response.Status, status, answer)
	}
	return string(answer)
}
