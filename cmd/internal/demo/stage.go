package demo

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/amends/amends/internal/servers"
)

// patience is how long the story waits for anything before it gives up.
const patience = time.Minute

// A stage is what every story needs: servers, a way to run the programs, and a
// narrator.
type stage struct {
	*narrator
	bin      string // The directory of the programs.
	logs     *servers.Dir
	postgres *servers.Postgres
	redis    *servers.Redis
	// invitation says what to try by hand. A story sets it once its apps are up.
	invitation func() string

	cleanups []func() error
}

// open starts the servers. Call close even if it fails.
func (s *stage) open() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	s.bin = filepath.Dir(self)

	s.heading("Amends: services with separate databases, kept consistent over Redis")
	if s.logs, err = servers.TempDir("demo"); err != nil {
		return err
	}
	s.onClose(s.logs.Remove)
	if s.postgres, err = servers.StartPostgres(servers.PostgresOptions{}); err != nil {
		return err
	}
	s.onClose(s.postgres.Close)
	if s.redis, err = servers.StartRedis(); err != nil {
		return err
	}
	s.onClose(s.redis.Close)
	s.say("PostgreSQL is up on %s, Redis on %s", s.postgres.Addr(), s.redis.Addr())
	return nil
}

func (s *stage) onClose(cleanup func() error) { s.cleanups = append(s.cleanups, cleanup) }

func (s *stage) close() (err error) {
	for _, cleanup := range slices.Backward(s.cleanups) {
		err = errors.Join(err, cleanup())
	}
	if err == nil {
		s.verbatim("\n")
		s.say("Everything is stopped, and its data deleted.")
	}
	return err
}

// A database is one service's own.
type database struct {
	*sql.DB
	url string
}

func (s *stage) createDatabase(ctx context.Context, name string) (database, error) {
	url, err := s.postgres.CreateDatabase(ctx, name)
	if err != nil {
		return database{}, err
	}
	db, err := sql.Open("postgres", url)
	if err != nil {
		return database{}, err
	}
	s.onClose(db.Close)
	return database{db, url}, nil
}

// serve starts a long-running command of one of the programs, with its settings
// in env. It does not wait until the program is ready.
func (s *stage) serve(name, command string, db database, env ...string) (*servers.Process, error) {
	path, err := exec.LookPath(filepath.Join(s.bin, name))
	if err != nil {
		return nil, fmt.Errorf("%s must be beside demo, where scripts/demo builds it: %w", name, err)
	}
	port, err := servers.FreePort()
	if err != nil {
		return nil, err
	}
	log, err := os.Create(filepath.Join(s.logs.Path, name+".log"))
	if err != nil {
		return nil, err
	}
	p := &servers.Process{
		Path:   path,
		Args:   []string{command},
		Env:    slices.Concat(env, []string{"AMENDS_DATABASE_URL=" + db.url, "AMENDS_REDIS_URL=" + s.redis.URL()}),
		Listen: servers.Addr(port),
		Output: log,
	}
	s.onClose(func() error {
		p.Kill()
		return log.Close()
	})
	return p, p.Start()
}

// waitFor polls until done says so, fails, or takes too long.
func waitFor(ctx context.Context, what string, done func() (bool, error)) error {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		if ok, err := done(); ok || err != nil {
			return err
		}
		if err := sleep(ctx, 40*time.Millisecond); err != nil {
			return err
		}
	}
	return fmt.Errorf("waited %s for %s", patience, what)
}
