package main

import (
	"context"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/admin"
	"github.com/amends/amends/internal/cli"
	"github.com/amends/amends/internal/cli/settings"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
)

type consumersCommands struct {
	List    listConsumersCommand `cmd:"" help:"List the consumers, with their settings and routes."`
	Add     addCommand           `cmd:"" help:"Declare a consumer, or change the given settings of one."`
	Route   routeCommand         `cmd:"" help:"Send events of these types to a consumer from now on."`
	Unroute unrouteCommand       `cmd:"" help:"Stop sending new events of these types to a consumer."`
	Pause   pauseCommand         `cmd:"" help:"Hold a consumer's messages in the outbox."`
	Resume  resumeCommand        `cmd:"" help:"Resume a paused consumer."`
	Pair    pairCommand          `cmd:"" help:"Pair a consumer with another database."`
}

// A consumerJSON shows a consumer's durations as text, such as "5s".
type consumerJSON struct {
	admin.Consumer
	ResendAfter string `json:"resend_after"`
	RetryAfter  string `json:"retry_after"`
}

func (o output) printConsumers(env *cli.Env, all ...admin.Consumer) error {
	shown := make([]consumerJSON, len(all))
	for i, c := range all {
		shown[i] = consumerJSON{c, c.ResendAfter.String(), c.RetryAfter.String()}
	}
	return o.print(env, map[string][]consumerJSON{"consumers": shown}, func(p *page) {
		if len(all) == 0 {
			p.row(noConsumers)
			return
		}
		p.row("CONSUMER", "PAUSED", "TRANSPORT", "FORMAT", "SEND", "REPLY", "RESEND", "RETRY", "FAILURES", "EVENTS", "PAIRED")
		for _, c := range all {
			var paired string
			if c.PairedWith != uuid.Nil {
				paired = c.PairedWith.String()
			}
			p.row(c.Name, c.Paused, c.Mode, c.Format, c.SendChannel, c.ReplyChannel, c.ResendAfter, c.RetryAfter,
				c.MaxFailures, strings.Join(c.Events, ", "), paired)
			if c.Unchanged {
				p.row(nothingChanged)
			}
		}
	})
}

type listConsumersCommand struct{ output }

func (c listConsumersCommand) Run(ctx context.Context, env *cli.Env) error {
	client, err := connect(ctx, env)
	if err != nil {
		return err
	}
	all, err := client.Consumers(ctx)
	if err != nil {
		return err
	}
	return c.printConsumers(env, all...)
}

// A subject is the consumer that a command changes.
type subject struct {
	Name name `arg:"" name:"consumer" help:"The consumer's name."`
	signature
	output
}

// change makes a change, and prints the consumer as that leaves it.
func (s subject) change(ctx context.Context, env *cli.Env, change func(*admin.Client, string, admin.Signature) (admin.Consumer, error)) error {
	client, err := connect(ctx, env)
	if err != nil {
		return err
	}
	changed, err := change(client, string(s.Name), s.signed())
	if err != nil {
		return err
	}
	return s.printConsumers(env, changed)
}

type addCommand struct {
	Subject      subject           `embed:""`
	SendChannel  name              `help:"Where frames go. The default is amends.CONSUMER.send."`
	ReplyChannel name              `help:"Where replies come back. The default is amends.CONSUMER.success."`
	Transport    settings.Mode     `placeholder:"pubsub|streams" help:"The default is pubsub."`
	Format       settings.Format   `placeholder:"cloudevents|bare" help:"The default is cloudevents."`
	BareType     name              `help:"The one type that the bare format carries."`
	ResendAfter  settings.Duration `placeholder:"5s" help:"How long to wait for a reply before a message is sent again."`
	RetryAfter   settings.Duration `placeholder:"1s" help:"The wait after a first failure."`
	MaxFailures  settings.Count    `placeholder:"10" help:"The failures after which a message is dead."`
}

func (c addCommand) Run(ctx context.Context, env *cli.Env) error {
	return c.Subject.change(ctx, env, func(client *admin.Client, consumer string, by admin.Signature) (admin.Consumer, error) {
		return client.Declare(ctx, outbox.Consumer{
			Name: consumer, SendChannel: string(c.SendChannel), ReplyChannel: string(c.ReplyChannel),
			Mode: message.Mode(c.Transport), Format: message.Format(c.Format), BareType: string(c.BareType),
			ResendAfter: time.Duration(c.ResendAfter), RetryAfter: time.Duration(c.RetryAfter), MaxFailures: int(c.MaxFailures),
		}, by)
	})
}

type routeCommand struct {
	Subject subject           `embed:""`
	Types   []name            `arg:"" name:"type" help:"Types of event."`
	Since   settings.Duration `placeholder:"24h" help:"Also deliver the retained events of this period."`
}

func (c routeCommand) Run(ctx context.Context, env *cli.Env) error {
	return c.Subject.change(ctx, env, func(client *admin.Client, consumer string, by admin.Signature) (admin.Consumer, error) {
		if c.Since == 0 {
			return client.Route(ctx, consumer, nameStrings(c.Types), by)
		}
		routed, written, err := client.Backfill(ctx, consumer, nameStrings(c.Types), time.Duration(c.Since), by)
		if err == nil {
			env.Log.InfoContext(ctx, "backfilled the consumer", "consumer", consumer, "events", written)
		}
		return routed, err
	})
}

type unrouteCommand struct {
	Subject subject `embed:""`
	Types   []name  `arg:"" name:"type" help:"Types of event."`
}

func (c unrouteCommand) Run(ctx context.Context, env *cli.Env) error {
	return c.Subject.change(ctx, env, func(client *admin.Client, consumer string, by admin.Signature) (admin.Consumer, error) {
		return client.Unroute(ctx, consumer, nameStrings(c.Types), by)
	})
}

type pauseCommand struct {
	Subject subject `embed:""`
}

func (c pauseCommand) Run(ctx context.Context, env *cli.Env) error {
	return c.Subject.change(ctx, env, func(client *admin.Client, consumer string, by admin.Signature) (admin.Consumer, error) {
		return client.Pause(ctx, consumer, by)
	})
}

type resumeCommand struct {
	Subject subject `embed:""`
}

func (c resumeCommand) Run(ctx context.Context, env *cli.Env) error {
	return c.Subject.change(ctx, env, func(client *admin.Client, consumer string, by admin.Signature) (admin.Consumer, error) {
		return client.Resume(ctx, consumer, by)
	})
}

type pairCommand struct {
	Subject subject   `embed:""`
	With    uuid.UUID `placeholder:"IDENTITY" help:"What 'worker identity show' prints on the consumer's database. The default is the next one that answers."`
	Force   bool      `help:"Do it though sent messages have no verdict, and so may be applied by both databases."`
}

func (c pairCommand) Run(ctx context.Context, env *cli.Env) error {
	return c.Subject.change(ctx, env, func(client *admin.Client, consumer string, by admin.Signature) (admin.Consumer, error) {
		return client.Pair(ctx, consumer, c.With, c.Force, by)
	})
}
