package main

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/amends/amends/admin"
	"github.com/amends/amends/internal/cli"
	"github.com/amends/amends/internal/humanize"
)

type messagesCommands struct {
	List    listCommand    `cmd:"" help:"List the messages that have not settled, oldest first."`
	Show    showCommand    `cmd:"" help:"Show a message, and why it is waiting."`
	Retry   retryCommand   `cmd:"" help:"Try dead or failing messages again now."`
	Revoke  revokeCommand  `cmd:"" help:"Ask the consumer to reject messages, unless it has applied them. The safe way to give up."`
	Resolve resolveCommand `cmd:"" help:"Record your own verdict on dead messages that their consumer cannot decide."`
	Dismiss dismissCommand `cmd:"" help:"Settle stored verdicts without running their handlers."`
}

type listCommand struct {
	filter
	Search  string `placeholder:"TEXT" help:"Only those with this text in their id, type, key, correlation id, error, reason or payload."`
	Settled bool   `help:"List the settled messages instead, last settled first."`
	paging
	output
}

type listing struct {
	Messages []admin.Message `json:"messages"`
	continuation
}

func (c listCommand) Run(ctx context.Context, env *cli.Env) error {
	client, err := connect(ctx, env)
	if err != nil {
		return err
	}
	found, err := client.Messages(ctx, admin.MessageQuery{
		Filter: c.adminFilter(), Text: c.Search, Settled: c.Settled, After: c.After, Limit: int(c.Limit),
	})
	if err != nil {
		return err
	}
	l := listing{found.Items, continuation{found.More, found.Next}}
	return c.print(env, l, func(p *page) { l.describe(p, c.Settled) })
}

func (l listing) describe(p *page, settled bool) {
	if len(l.Messages) == 0 {
		p.row("No message matches.")
		return
	}
	if settled {
		table(p, l.Messages, func(m admin.Message) {
			p.row(m.ID, m.Row, m.Consumer, m.Type, brief(m.Key), m.State, humanize.Stamp(m.Settled), brief(m.Reason))
		}, "ID", "ROW", "CONSUMER", "TYPE", "KEY", "STATE", "SETTLED", "REASON")
	} else {
		table(p, l.Messages, func(m admin.Message) {
			p.row(m.ID, m.Row, m.Consumer, m.Type, brief(m.Key), m.State, m.Waiting, m.Failures, humanize.Stamp(m.Created), brief(m.Error))
		}, "ID", "ROW", "CONSUMER", "TYPE", "KEY", "STATE", "WAITING", "FAILURES", "CREATED", "ERROR")
	}
	p.more(l.continuation)
}

type showCommand struct {
	ID       admin.Handle `arg:"" help:"The message's whole or shortened id, or its row's integer id."`
	Consumer name         `help:"Only this consumer's row of an event."`
	output
}

func (c showCommand) Run(ctx context.Context, env *cli.Env) error {
	client, err := connect(ctx, env)
	if err != nil {
		return err
	}
	all, err := client.Message(ctx, c.ID, string(c.Consumer))
	if err != nil {
		return err
	}
	return c.print(env, map[string][]admin.Detail{"messages": all}, func(p *page) {
		for _, s := range all {
			describeMessage(p, s)
		}
	})
}

func describeMessage(p *page, s admin.Detail) {
	p.paragraph()
	p.field("id", s.ID.String())
	p.field("row", fmt.Sprint(s.Row))
	p.field("consumer", s.Consumer)
	p.field("type", s.Type)
	p.field("key", s.Key)
	p.field("state", s.State)
	p.field("why", s.Why)
	if s.Revoked {
		p.field("revoked", "yes")
	}
	p.field("tried", humanize.Plural(s.Attempt, "attempt")+", "+humanize.Plural(s.Failures, "failure"))
	p.field("error", s.Error)
	p.field("reason", s.Reason)
	p.field("created", humanize.Stamp(s.Created))
	p.field("deadline", humanize.Stamp(s.Deadline))
	p.field("correlation", s.CorrelationID)
	for _, name := range slices.Sorted(maps.Keys(s.Headers)) {
		p.field("header", name+"="+s.Headers[name])
	}
	p.field("payload", string(s.Payload))
	p.field("result", string(s.Result))
	if len(s.Actions) > 0 {
		p.paragraph()
		describeActions(p, s.Actions)
	}
}
