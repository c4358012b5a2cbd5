package main

import (
	"context"
	"fmt"
	"time"

	"github.com/amends/amends/internal/servers"
	"github.com/amends/amends/internal/stack"
	"github.com/amends/amends/saga"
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

// startService starts one of an example's services on a new database, and waits until it is ready.
func (s *stage) startService(ctx context.Context, example, name string, env ...string) (stack.Database, *servers.Process, error) {
	db, err := s.createDatabase(ctx, name)
	if err != nil {
		return db, nil, err
	}
	p, err := s.serve(example, name, db, env...)
	if err != nil {
		return db, nil, err
	}
	s.out.say("%s (pid %d) starts, with a database of its own", name, p.PID())
	return db, p, p.WaitReady(ctx)
}

// A step is a part of a story.
type step func(context.Context) error

// steps returns a step that runs its parts until one fails.
func steps(parts ...step) step {
	return func(ctx context.Context) error {
		for _, part := range parts {
			if err := part(ctx); err != nil {
				return err
			}
		}
		return nil
	}
}

// A scene is a step with a numbered heading.
type scene struct {
	title string
	play  step
}

func (s *stage) playScenes(ctx context.Context, scenes []scene) error {
	for i, scene := range scenes {
		if err := s.out.pause(ctx); err != nil {
			return err
		}
		s.out.heading(fmt.Sprintf("%d. %s", i+1, scene.title))
		if err := scene.play(ctx); err != nil {
			return err
		}
	}
	return nil
}

// awaitSaga waits for a saga in db to finish, and shows its history.
func (s *stage) awaitSaga(db stack.Database, name, key string, want saga.Status) step {
	return func(ctx context.Context) error {
		sagas := saga.New(db.DB, saga.Config{}) // It only reads. The example runs the sagas.
		var instance saga.Instance
		err := waitFor(ctx, name+" "+key+" to end", func() (_ bool, err error) {
			instance, err = sagas.Lookup(ctx, name, key)
			return instance.Status.Finished(), err
		})
		if err != nil {
			return err
		}
		var lines []string
		for _, entry := range instance.History {
			lines = append(lines, s.out.paint(faint, entry.Time.Local().Format("15:04:05.000"))+"  "+entry.String())
		}
		s.out.say("The saga's history:")
		s.out.show(lines)
		if instance.Status != want {
			return fmt.Errorf("%s %s is %s, not %s", name, key, instance.Status, want)
		}
		return nil
	}
}

// reportViolations prints the violations, and fails if there are any.
func (s *stage) reportViolations(violations []stack.Violation) error {
	for _, v := range violations {
		s.out.sayIn(red, "✗ %s: %s", v.Subject, v.Detail)
	}
	if len(violations) > 0 {
		return errUnbalanced
	}
	return nil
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
