package main

import (
	"context"
	"fmt"
	"time"

	"github.com/amends/amends/internal/servers"
	"github.com/amends/amends/internal/stack"
)

// waitTimeout is how long the story waits for anything before it gives up.
const waitTimeout = time.Minute

// A stage is what every story needs: servers, a way to run the programs, and a
// narrator.
type stage struct {
	out      *narrator
	stack    stack.Stack
	postgres *servers.Postgres
	redis    *servers.Redis
	// instructions says what to try by hand. A story sets it once its apps are up.
	instructions func() string
	// console is set at the same time.
	console consoleSettings
}

// open starts the servers. Call close even if it fails.
func (s *stage) open() (err error) {
	s.out.heading("Amends: services with separate databases, kept consistent over Redis")
	if s.postgres, err = s.stack.StartPostgres(); err != nil {
		return err
	}
	if s.redis, err = s.stack.StartRedis(); err != nil {
		return err
	}
	s.out.say("PostgreSQL is up on %s, Redis on %s", s.postgres.Addr(), s.redis.Addr())
	return nil
}

func (s *stage) close() error {
	if err := s.stack.Close(); err != nil {
		return err
	}
	s.out.verbatim("\n")
	s.out.say("Everything is stopped, and its data deleted.")
	return nil
}

func (s *stage) createDatabase(ctx context.Context, name string) (stack.Database, error) {
	return s.stack.CreateDatabase(ctx, s.postgres, name)
}

// serve is [stack.Stack.Serve] on the stage's Redis.
func (s *stage) serve(name, command string, db stack.Database, env ...string) (*servers.Process, error) {
	return s.stack.Serve(name, command, db, s.redis.URL(), env...)
}

// waitFor polls until done says so, fails, or takes too long.
func waitFor(ctx context.Context, what string, done func() (bool, error)) error {
	for deadline := time.Now().Add(waitTimeout); time.Now().Before(deadline); {
		if ok, err := done(); ok || err != nil {
			return err
		}
		if err := sleep(ctx, 40*time.Millisecond); err != nil {
			return err
		}
	}
	return fmt.Errorf("waited %s for %s", waitTimeout, what)
}
