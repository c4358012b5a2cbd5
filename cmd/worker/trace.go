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
	ID  name `arg:"" help:"A message id, a correlation id, a key or a saga's key."`
	All bool `help:"Search the whole of a long history, and not just its latest million messages."`
	output
}

func (c traceCommand) Run(ctx context.Context, env *cli.Env) error {
	client, err := connect(ctx, env)
	if err != nil {
		return err
	}
	t, err := client.Trace(ctx, admin.TraceQuery{ID: string(c.ID), All: c.All})
	if err != nil {
		return err
	}
	err = c.print(env, t, func(p *page) { describeTrace(p, t) })
	if err == nil && len(t.Events) == 0 {
		err = fmt.Errorf("found no message id, correlation id, key or saga key %q; it may have been purged", c.ID)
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
	table(p, t.Gaps, func(g admin.Gap) { p.row(g.Service, g.Text) }, "SERVICE", "NOT SHOWN")
}
