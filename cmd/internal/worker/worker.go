// Package worker holds the commands that work on any sending database: the
// relay with its scheduled jobs, and what an operator runs by hand. All that
// they need to know about a consumer is in amends.consumers.
package worker

import (
	"context"
	"errors"
	"time"

	"github.com/amends/amends/cmd/internal/program"
	"github.com/amends/amends/jobs"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
)

// Program returns the worker binary.
func Program() program.Program {
	return program.Program{
		Name:    "worker",
		Summary: "Relays and resends the messages of one sending database.",
		Listen:  "127.0.0.1:8472",
		Commands: &struct {
			Run     runCommand             `cmd:"" help:"Relay messages and run the scheduled jobs."`
			Resend  resendCommand          `cmd:"" help:"Send what is due and wait for the verdicts, once; for crontab."`
			Status  statusCommand          `cmd:"" help:"Show each consumer's backlog."`
			Migrate program.MigrateCommand `cmd:"" help:"Create or update the engine's tables."`
		}{},
	}
}

type runCommand struct{}

func (runCommand) Run(ctx context.Context, env *program.Env) error {
	return env.Serve(ctx, func(_ context.Context, t message.Transport) (*program.Service, error) {
		scheduler, err := jobs.New(env.DB, jobs.Config{Resend: string(env.Settings.ResendSchedule), Logger: env.Log})
		if err != nil {
			return nil, err
		}
		out := outbox.New(env.DB, t, outbox.Config{Logger: env.Log})
		return &program.Service{Tasks: []program.Task{out.Run, scheduler.Run}, Ready: out.Ready}, nil
	})
}

type resendCommand struct {
	Now     bool          `help:"Send every pending message, however recently it was sent."`
	Timeout time.Duration `default:"1m" help:"Fail after this long without an answer."`
}

func (c resendCommand) Validate() error {
	if c.Timeout <= 0 {
		return errors.New("--timeout must be above zero")
	}
	return nil
}

func (c resendCommand) Run(ctx context.Context, env *program.Env) error {
	t, err := env.Transport()
	if err != nil {
		return err
	}
	if err := env.Connect(ctx); err != nil {
		return err
	}
	out := outbox.New(env.DB, t, outbox.Config{Logger: env.Log})
	return jobs.Drain(ctx, env.DB, out, jobs.DrainConfig{Now: c.Now, Silence: c.Timeout})
}
