package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/admin"
	"github.com/amends/amends/internal/adminsql"
	"github.com/amends/amends/internal/cli"
	"github.com/amends/amends/internal/cli/settings"
	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/message"
)

type consumersCommands struct {
	List    listConsumersCommand `cmd:"" help:"List the consumers, with their settings and routes."`
	Add     addCommand           `cmd:"" help:"Declare a consumer, or change the given settings of one."`
	Route   routeCommand         `cmd:"" help:"Send events of these types to a consumer from now on."`
	Unroute unrouteCommand       `cmd:"" help:"Stop sending new events of these types to a consumer."`
	Pause   pauseCommand         `cmd:"" help:"Hold a consumer's messages in the outbox."`
	Resume  resumeCommand        `cmd:"" help:"Lift a pause."`
	Pair    pairCommand          `cmd:"" help:"Pair a consumer with another database."`
}

type consumer struct {
	Name         string         `json:"name"`
	Paused       bool           `json:"paused"`
	Events       []string       `json:"events"`
	SendChannel  string         `json:"send_channel"`
	ReplyChannel string         `json:"reply_channel"`
	Transport    message.Mode   `json:"transport"`
	Format       message.Format `json:"format"`
	BareType     string         `json:"bare_type,omitempty"`
	ResendAfter  string         `json:"resend_after"`
	RetryAfter   string         `json:"retry_after"`
	MaxFailures  int            `json:"max_failures"`
	PairedWith   string         `json:"paired_with,omitempty"`
}

func readConsumers(ctx context.Context, tx *pg.Tx) ([]consumer, error) {
	declared, err := outboxsql.Consumers(ctx, tx)
	if err != nil {
		return nil, err
	}
	routes, err := outboxsql.Routes(ctx, tx)
	events := map[string][]string{}
	for _, route := range routes {
		events[route.Consumer] = append(events[route.Consumer], route.Type)
	}
	all := make([]consumer, len(declared))
	for i, c := range declared {
		all[i] = consumer{
			c.Name, c.Paused, admin.OrEmpty(events[c.Name]), c.SendChannel, c.ReplyChannel, c.Mode, c.Format, c.BareType,
			c.ResendAfter.String(), c.RetryAfter.String(), c.MaxFailures, "",
		}
		if c.Paired != uuid.Nil {
			all[i].PairedWith = c.Paired.String()
		}
	}
	return all, err
}

func (o output) printConsumers(env *cli.Env, all []consumer) error {
	return o.print(env, map[string][]consumer{"consumers": all}, func(p *page) {
		if len(all) == 0 {
			p.row(noConsumers)
			return
		}
		p.row("CONSUMER", "PAUSED", "TRANSPORT", "FORMAT", "SEND", "REPLY", "RESEND", "RETRY", "FAILURES", "EVENTS", "PAIRED")
		for _, c := range all {
			p.row(c.Name, c.Paused, c.Transport, c.Format, c.SendChannel, c.ReplyChannel, c.ResendAfter, c.RetryAfter,
				c.MaxFailures, strings.Join(c.Events, ", "), c.PairedWith)
		}
	})
}

type listConsumersCommand struct{ output }

func (c listConsumersCommand) Run(ctx context.Context, env *cli.Env) error {
	all, err := ask(ctx, env, func(tx *pg.Tx) ([]consumer, error) { return readConsumers(ctx, tx) })
	if err != nil {
		return err
	}
	return c.printConsumers(env, all)
}

// A subject is the consumer that a command changes.
type subject struct {
	Name name `arg:"" name:"consumer" help:"The consumer's name."`
	signature
	output
}

// change does the work and records it, in one transaction, and prints the
// consumer as that leaves it.
func (s subject) change(ctx context.Context, env *cli.Env, verb, detail string, work func(tx *pg.Tx, consumer string) error) error {
	action := adminsql.Action{Operator: s.operator(), Verb: verb, Kind: adminsql.KindConsumer, Detail: detail, Reason: s.Reason}
	all, err := ask(ctx, env, func(tx *pg.Tx) ([]consumer, error) {
		if err := work(tx, string(s.Name)); err != nil {
			return nil, err
		}
		if err := adminsql.RecordAction(ctx, tx, action, string(s.Name)); err != nil {
			return nil, err
		}
		return readConsumers(ctx, tx)
	})
	switch {
	case errors.Is(err, message.ErrInvalid):
		return misuse(verb, err)
	case err != nil:
		return fmt.Errorf("%s: %w", verb, err)
	}
	return s.printConsumers(env, slices.DeleteFunc(all, func(c consumer) bool { return c.Name != string(s.Name) }))
}

type addCommand struct {
	subject
	SendChannel  name              `help:"Where frames go. At first amends.CONSUMER.send."`
	ReplyChannel name              `help:"Where replies come back. At first amends.CONSUMER.success."`
	Transport    settings.Mode     `placeholder:"pubsub|streams" help:"At first pubsub."`
	Format       settings.Format   `placeholder:"cloudevents|bare" help:"At first cloudevents."`
	BareType     name              `help:"The one type that the bare format carries."`
	ResendAfter  settings.Duration `placeholder:"5s" help:"The silence after which a message is due again."`
	RetryAfter   settings.Duration `placeholder:"1s" help:"The wait after a first failure."`
	MaxFailures  settings.Count    `placeholder:"10" help:"The failures after which a message is dead."`
}

func (c addCommand) Run(ctx context.Context, env *cli.Env) error {
	return c.change(ctx, env, "add", c.given(), func(tx *pg.Tx, consumer string) error {
		return outboxsql.Declare(ctx, tx, outboxsql.Consumer{
			Name: consumer,
			Path: outboxsql.Path{
				SendChannel: string(c.SendChannel), ReplyChannel: string(c.ReplyChannel), BareType: string(c.BareType),
				Mode: message.Mode(c.Transport), Format: message.Format(c.Format),
			},
			ResendAfter: time.Duration(c.ResendAfter), RetryAfter: time.Duration(c.RetryAfter), MaxFailures: int(c.MaxFailures),
		})
	})
}

// given returns the settings that the command names, for the record.
func (c addCommand) given() string {
	return strings.TrimSpace(flagText("send-channel", c.SendChannel) + flagText("reply-channel", c.ReplyChannel) +
		flagText("transport", c.Transport) + flagText("format", c.Format) + flagText("bare-type", c.BareType) +
		flagText("resend-after", c.ResendAfter) + flagText("retry-after", c.RetryAfter) + flagText("max-failures", c.MaxFailures))
}

// flagText writes a flag as it is typed, after a space, unless it was left out.
func flagText[T comparable](name string, value T) string {
	if value == *new(T) {
		return ""
	}
	return fmt.Sprintf(" --%s=%v", name, value)
}

// A routing is the routes that a command changes.
type routing struct {
	subject
	Types []name `arg:"" name:"type" help:"Types of event."`
}

func (r routing) each(ctx context.Context, env *cli.Env, verb string, change func(context.Context, *pg.Tx, string, string) error) error {
	return r.change(ctx, env, verb, fmt.Sprintf("%q", r.Types), func(tx *pg.Tx, consumer string) error {
		for _, event := range r.Types {
			if err := change(ctx, tx, string(event), consumer); err != nil {
				return err
			}
		}
		return nil
	})
}

type routeCommand struct{ routing }

func (c routeCommand) Run(ctx context.Context, env *cli.Env) error {
	return c.each(ctx, env, "route", outboxsql.Route)
}

type unrouteCommand struct{ routing }

func (c unrouteCommand) Run(ctx context.Context, env *cli.Env) error {
	return c.each(ctx, env, "unroute", outboxsql.Unroute)
}

type pauseCommand struct{ subject }

func (c pauseCommand) Run(ctx context.Context, env *cli.Env) error {
	return c.change(ctx, env, "pause", "", func(tx *pg.Tx, consumer string) error { return outboxsql.SetPaused(ctx, tx, consumer, true) })
}

type resumeCommand struct{ subject }

func (c resumeCommand) Run(ctx context.Context, env *cli.Env) error {
	return c.change(ctx, env, "resume", "", func(tx *pg.Tx, consumer string) error { return outboxsql.SetPaused(ctx, tx, consumer, false) })
}
