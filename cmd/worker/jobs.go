package main

import (
	"context"
	"fmt"
	"time"

	"github.com/amends/amends"
	"github.com/amends/amends/internal/cli"
	"github.com/amends/amends/internal/cli/settings"
	"github.com/amends/amends/jobs"
)

type runCommand struct {
	NoRedis bool `help:"Run without AMENDS_REDIS_URL, beside a service that sends only to itself."`
}

func (c runCommand) Run(ctx context.Context, env *cli.Env) error {
	if err := env.Settings.RequireRedis(); err != nil && !c.NoRedis {
		return fmt.Errorf("%w, or pass --no-redis if the service sends only to itself", err)
	}
	env.RedisOptional = c.NoRedis
	return env.Serve(ctx, func(context.Context) (*cli.Service, error) {
		client, err := env.Client(amends.Config{})
		if err != nil {
			return nil, err
		}
		routes, err := newConsole(env)
		if err != nil {
			return nil, err
		}
		return &cli.Service{Client: client, Routes: routes}, nil
	})
}

type resendCommand struct {
	Now     bool              `help:"Send every pending message, however recently it was sent."`
	Timeout settings.Duration `default:"1m" help:"Fail after this long without an answer."`
}

func (c resendCommand) Run(ctx context.Context, env *cli.Env) error {
	if err := env.Settings.RequireRedis(); err != nil {
		return err
	}
	if err := env.Connect(ctx); err != nil {
		return err
	}
	client, err := env.Client(amends.Config{})
	if err != nil {
		return err
	}
	return jobs.Drain(ctx, env.DB, client.Outbox, jobs.DrainConfig{Now: c.Now, Silence: time.Duration(c.Timeout), Logger: env.Log})
}

type purgeCommand struct{ output }

func (c purgeCommand) Run(ctx context.Context, env *cli.Env) error {
	if err := env.Connect(ctx); err != nil {
		return err
	}
	purged, err := jobs.Purge(ctx, env.DB, jobs.Config{
		InboxRetention: time.Duration(env.Settings.InboxRetention), HistoryRetention: time.Duration(env.Settings.HistoryRetention),
		Logger: env.Log,
	})
	if err != nil {
		return err
	}
	return c.print(env, purged, func(p *page) {
		p.row("INBOX", "HISTORY", "UNROUTED", "ACTIONS", "SAGAS", "UNPARKED", "UNSTARTED")
		p.row(purged.Inbox, purged.History, purged.Unrouted, purged.Actions, purged.Sagas, purged.Unparked, purged.Unstarted)
	})
}
