package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/google/uuid"

	"github.com/amends/amends/admin"
	"github.com/amends/amends/internal/cli"
)

type traceCommand struct {
	ID     name   `arg:"" help:"A message id, a correlation id, a key or a saga's key."`
	All    bool   `help:"Search the whole of a long history, and not just its latest million messages. Take up to 5,000 matches, and not just 200."`
	Search string `placeholder:"TEXT" help:"Only the lines with this text."`
	Limit  limit  `default:"1000" help:"Print at most this many lines."`
	After  string `placeholder:"NEXT" help:"Continue where an earlier trace stopped."`
	output
}

func (c traceCommand) Run(ctx context.Context, env *cli.Env) error {
	client, err := connect(ctx, env)
	if err != nil {
		return err
	}
	t, err := client.Trace(ctx, admin.TraceQuery{ID: string(c.ID), All: c.All, Text: c.Search, After: c.After, Limit: int(c.Limit)})
	if err != nil {
		return err
	}
	err = c.print(env, t, func(p *page) { describeTrace(p, t) })
	if err == nil && t.Start.IsZero() {
		err = fmt.Errorf(`found no message id, correlation id, key or saga key "%s"; it may have been purged`, c.ID)
	}
	return err
}

func describeTrace(p *page, t admin.Trace) {
	p.field("correlation", strings.Join(t.CorrelationIDs, ", "))
	table(p, t.Events, func(e admin.Event) {
		var id string
		if e.Message != uuid.Nil {
			id = e.Message.String()
		}
		p.row(e.Time.Format("2006-01-02T15:04:05.000Z"), e.Service, id, e.Text)
	}, "TIME", "SERVICE", "MESSAGE", "WHAT")
	if len(t.Events) == 0 && !t.Start.IsZero() {
		p.row("No line matches.")
	}
	p.more(continuation{t.More, t.Next})
	table(p, t.Gaps, func(g admin.Gap) { p.row(g.Service, g.Text) }, "SERVICE", "NOT SHOWN")
}
