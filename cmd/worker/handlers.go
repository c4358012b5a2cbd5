package main

import (
	"context"
	"fmt"

	"github.com/amends/amends/internal/cli"
	"github.com/amends/amends/internal/humanize"
)

type handlersCommands struct {
	Remove removeHandlerCommand `cmd:"" help:"Stop waiting for a type's OnApplied handler, and settle the verdicts that wait for it."`
}

type removeHandlerCommand struct {
	Type name `arg:"" help:"The type whose handler is gone for good."`
	signature
	output
}

type removedHandler struct {
	Type    string `json:"type"`
	Settled int    `json:"settled"`
}

func (c removeHandlerCommand) Run(ctx context.Context, env *cli.Env) error {
	client, err := connect(ctx, env)
	if err != nil {
		return err
	}
	removed := removedHandler{Type: string(c.Type)}
	if removed.Settled, err = client.RemoveAppliedHandler(ctx, removed.Type, c.signed()); err != nil {
		return fmt.Errorf(`remove the OnApplied handler of "%s": %w`, removed.Type, err)
	}
	return c.print(env, removed, func(p *page) {
		p.say("Messages of type %s no longer wait for an OnApplied handler. Settled %s without it.",
			removed.Type, humanize.Plural(removed.Settled, "waiting verdict"))
	})
}
