// Package stack runs the project's programs on private servers, for the commands
// that show them at work or break them. It leaves nothing behind.
package stack

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/amends/amends/internal/servers"
)

// A Stack owns servers and processes until it is closed. The zero value is ready.
type Stack struct {
	// Bin is the directory of the programs; by default, that of this one.
	Bin string
	// Logs is the directory of their logs; by default, a temporary one.
	Logs string

	started  map[string]int // by program
	cleanups []func() error
}

// OnClose adds to what Close does, last in first out.
func (s *Stack) OnClose(cleanup func() error) { s.cleanups = append(s.cleanups, cleanup) }

// Close ends all that was started, and deletes its data.
func (s *Stack) Close() (err error) {
	for _, cleanup := range slices.Backward(s.cleanups) {
		err = errors.Join(err, cleanup())
	}
	s.cleanups = nil
	return err
}

// StartPostgres starts a server.
func (s *Stack) StartPostgres() (*servers.Postgres, error) {
	pg, err := servers.StartPostgres(servers.PostgresOptions{})
	if err == nil {
		s.OnClose(pg.Close)
	}
	return pg, err
}

// StartRedis starts a server.
func (s *Stack) StartRedis() (*servers.Redis, error) {
	redis, err := servers.StartRedis()
	if err == nil {
		s.OnClose(redis.Close)
	}
	return redis, err
}

// A Database is one service's own.
type Database struct {
	*sql.DB
	// URL is how the service's programs reach it.
	URL string
}

// CreateDatabase creates a database on pg, and opens it.
func (s *Stack) CreateDatabase(ctx context.Context, pg *servers.Postgres, name string) (Database, error) {
	url, err := pg.CreateDatabase(ctx, name)
	if err != nil {
		return Database{}, err
	}
	db, err := sql.Open("postgres", url)
	if err != nil {
		return Database{}, err
	}
	s.OnClose(db.Close)
	return Database{db, url}, nil
}

// Serve starts a long-running command of one of the programs, with its other
// settings in env. It does not wait until the program is ready.
func (s *Stack) Serve(name, command string, db Database, redisURL string, env ...string) (*servers.Process, error) {
	path, err := s.find(name)
	if err != nil {
		return nil, err
	}
	port, err := servers.FreePort()
	if err != nil {
		return nil, err
	}
	log, err := s.createLog(name)
	if err != nil {
		return nil, err
	}
	p := &servers.Process{
		Path:   path,
		Args:   []string{command},
		Env:    slices.Concat(env, []string{"AMENDS_DATABASE_URL=" + db.URL, "AMENDS_REDIS_URL=" + redisURL}),
		Listen: servers.Addr(port),
		Output: log,
	}
	s.OnClose(func() error {
		p.Kill()
		return log.Close()
	})
	return p, p.Start()
}

// find returns the path of one of the programs. It never looks on PATH, where a
// name such as worker could be anything.
func (s *Stack) find(name string) (string, error) {
	if s.Bin == "" {
		self, err := os.Executable()
		if err == nil {
			self, err = filepath.EvalSymlinks(self) // On macOS it may be a link.
		}
		if err != nil {
			return "", fmt.Errorf("look for %s beside this program: %w", name, err)
		}
		s.Bin = filepath.Dir(self)
	}
	path, err := exec.LookPath(filepath.Join(s.Bin, name))
	if err != nil {
		return "", fmt.Errorf("%w; %s must be beside this program, so unpack the whole archive, "+
			"or in a clone run: go install ./cmd/... ./examples/checkout ./examples/trip", err, name)
	}
	return path, nil
}

// createLog creates NAME.log, or for a further process NAME-2.log and so on.
func (s *Stack) createLog(name string) (*os.File, error) {
	if s.Logs == "" {
		dir, err := servers.TempDir("logs")
		if err != nil {
			return nil, err
		}
		s.OnClose(dir.Remove)
		s.Logs = dir.Path
	}
	if s.started == nil {
		s.started = map[string]int{}
	}
	s.started[name]++
	if s.started[name] > 1 {
		name = fmt.Sprintf("%s-%d", name, s.started[name])
	}
	if err := os.MkdirAll(s.Logs, 0o755); err != nil {
		return nil, err
	}
	return os.Create(filepath.Join(s.Logs, name+".log"))
}
