package main

import (
	"context"
	"io"
	"maps"
	"slices"

	"github.com/google/uuid"

	"github.com/amends/amends/admin"
	"github.com/amends/amends/internal/cli"
	"github.com/amends/amends/internal/humanize"
	"github.com/amends/amends/saga"
)

type sagasCommands struct {
	List   listSagasCommand  `cmd:"" help:"List instances, newest first."`
	Show   showSagaCommand   `cmd:"" help:"Show where an instance is, and how it got there."`
	Retry  retrySagaCommand  `cmd:"" help:"Give a stuck instance's tasks their attempts again."`
	Skip   skipSagaCommand   `cmd:"" help:"End a stuck task as if it had succeeded, once you have done its work by hand."`
	Cancel cancelSagaCommand `cmd:"" help:"Ask an instance to stop and compensate for what it did."`
	Graph  graphCommand      `cmd:"" help:"Print a saga's diagram, as Mermaid."`
}

type sagaStatus saga.Status

func (s *sagaStatus) UnmarshalText(text []byte) error {
	word, err := choose(text, "running", "compensating", "completed", "compensated", "stuck", "unstarted")
	*s = sagaStatus(word)
	return err
}

type listSagasCommand struct {
	Name   name       `help:"Only instances of this saga."`
	Key    name       `help:"Only those with this key."`
	Status sagaStatus `help:"Only those that are running, compensating, completed, compensated, stuck or unstarted."`
	Search name       `placeholder:"TEXT" help:"Only those whose key contains this."`
	Oldest bool       `help:"List the oldest first."`
	paging
	output
}

type sagaListing struct {
	Sagas []saga.Summary `json:"sagas"`
	continuation
}

func (c listSagasCommand) Run(ctx context.Context, env *cli.Env) error {
	client, err := connect(ctx, env)
	if err != nil {
		return err
	}
	found, err := client.Sagas(ctx, saga.Filter{
		Name: string(c.Name), Key: string(c.Key), Status: saga.Status(c.Status),
		KeyContains: string(c.Search), OldestFirst: c.Oldest, After: c.After, Limit: int(c.Limit),
	})
	if err != nil {
		return err
	}
	l := sagaListing{found.Items, continuation{found.More, found.Next}}
	return c.print(env, l, l.describe)
}

func (l sagaListing) describe(p *page) {
	if len(l.Sagas) == 0 {
		p.row("No saga matches.")
	}
	table(p, l.Sagas, func(s saga.Summary) {
		var failure string
		if i := slices.IndexFunc(s.Tasks, func(t saga.Task) bool { return t.Error != "" }); i >= 0 {
			failure = s.Tasks[i].Error
		}
		p.row(s.Name, s.Key, s.Version, s.Status, s.State, humanize.Stamp(s.UpdateTime), brief(failure))
	}, "SAGA", "KEY", "VERSION", "STATUS", "STATE", "CHANGED", "ERROR")
	p.more(l.continuation)
}

// An instance holds the arguments that name a saga's instance.
type instance struct {
	Name name `arg:"" help:"The saga's name."`
	Key  name `arg:"" help:"The instance's key."`
}

type showSagaCommand struct {
	Saga instance `embed:""`
	output
}

func (c showSagaCommand) Run(ctx context.Context, env *cli.Env) error {
	client, err := connect(ctx, env)
	if err != nil {
		return err
	}
	s, err := client.Saga(ctx, string(c.Saga.Name), string(c.Saga.Key))
	if err != nil {
		return err
	}
	return c.print(env, s, func(p *page) { describeSaga(p, s) })
}

func describeSaga(p *page, s admin.SagaDetail) {
	p.field("saga", s.Name)
	p.field("key", s.Key)
	p.row("version:", s.Version)
	p.field("status", string(s.Status))
	p.field("state", s.State)
	p.field("reason", s.Reason)
	p.field("started", humanize.Stamp(s.CreateTime))
	p.field("changed", humanize.Stamp(s.UpdateTime))
	p.field("correlation", s.CorrelationID)
	p.field("data", string(s.Data))
	table(p, s.Tasks, func(t saga.Task) {
		var awaited string
		if t.Message != uuid.Nil {
			awaited = t.Message.String()
		}
		p.row(t.Name, yesNo(t.Stuck), t.Failures, humanize.Stamp(t.RetryTime), awaited, t.Error)
	}, "TASK", "STUCK", "FAILURES", "RETRY", "MESSAGE", "ERROR")
	table(p, slices.Sorted(maps.Keys(s.Timers)), func(timer string) { p.row(timer, humanize.Stamp(s.Timers[timer])) }, "TIMER", "FIRES")
	entry := func(e saga.Entry) { p.row(humanize.Stamp(e.Time), e) }
	table(p, s.Kept, entry, "TIME", "NOT YET HANDLED")
	table(p, s.UndoFailures, entry, "TIME", "COMPENSATION FAILURE")
	table(p, s.History, entry, "TIME", "HISTORY")
	if s.HistoryCut() {
		p.row("Earlier entries may be left out. `worker trace` shows them.")
	}
	if len(s.History) == 0 && s.Status.Finished() {
		p.paragraph()
		p.row("Its history has been purged.")
	}
	if len(s.Actions) > 0 {
		p.paragraph()
		describeActions(p, s.Actions)
	}
}

// A request is what the commands that change an instance share.
type request struct {
	Saga instance `embed:""`
	signature
	output
}

func (r request) post(ctx context.Context, env *cli.Env, verb admin.SagaVerb, task name) error {
	client, err := connect(ctx, env)
	if err != nil {
		return err
	}
	c := admin.SagaChange{Verb: verb, Name: string(r.Saga.Name), Key: string(r.Saga.Key), Task: string(task)}
	if err := client.ChangeSaga(ctx, c, r.signed()); err != nil {
		return err
	}
	return r.print(env, c, func(p *page) {
		p.say("Asked to %s saga %s for %s. A process that has the saga will carry it out.", verb, c.Name, c.Key)
	})
}

type retrySagaCommand struct {
	Request request `embed:""`
	Task    name    `arg:"" optional:"" help:"Only this stuck task."`
}

func (c retrySagaCommand) Run(ctx context.Context, env *cli.Env) error {
	return c.Request.post(ctx, env, admin.RetrySaga, c.Task)
}

type skipSagaCommand struct {
	Request request `embed:""`
	Task    name    `arg:"" optional:"" help:"The stuck task, if there are several."`
}

func (c skipSagaCommand) Run(ctx context.Context, env *cli.Env) error {
	return c.Request.post(ctx, env, admin.SkipSaga, c.Task)
}

type cancelSagaCommand struct {
	Request request `embed:""`
}

func (c cancelSagaCommand) Run(ctx context.Context, env *cli.Env) error {
	return c.Request.post(ctx, env, admin.CancelSaga, "")
}

type graphCommand struct {
	Name    name  `arg:"" help:"The saga's name."`
	Version int32 `arg:"" optional:"" help:"Its version. The default is the newest."`
	output
}

func (c graphCommand) Run(ctx context.Context, env *cli.Env) error {
	client, err := connect(ctx, env)
	if err != nil {
		return err
	}
	graph, err := client.SagaGraph(ctx, string(c.Name), int(c.Version))
	switch {
	case err != nil:
	case c.JSON:
		err = c.print(env, graph, nil)
	default:
		_, err = io.WriteString(env.Stdout, graph.Mermaid())
	}
	return err
}
