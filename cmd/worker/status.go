package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/amends/amends/admin"
	"github.com/amends/amends/internal/cli"
	"github.com/amends/amends/internal/cli/settings"
	"github.com/amends/amends/internal/humanize"
	"github.com/amends/amends/internal/loop"
)

type statusCommand struct {
	Check bool              `xor:"mode" help:"Exit with 1 if something needs a person."`
	Watch bool              `xor:"mode" help:"Refresh until interrupted."`
	Every settings.Duration `default:"2s" help:"The pause between refreshes."`
	output
}

func (c statusCommand) Run(ctx context.Context, env *cli.Env) error {
	client, err := connect(ctx, env)
	if err != nil {
		return err
	}
	if c.Watch {
		return c.watch(ctx, env, client)
	}
	s, err := client.Status(ctx)
	if err != nil {
		return err
	}
	err = c.print(env, s, status(s).describe)
	if err == nil && c.Check && s.NeedsPerson() {
		err = errors.New("something needs a person")
	}
	return err
}

// lateAfter is how long watch waits for a status before it says that the last one is out of date.
const lateAfter = 4 * time.Second

// watch outlasts an outage, since that is when someone is watching.
func (c statusCommand) watch(ctx context.Context, env *cli.Env, client *admin.Client) error {
	var between string
	if !c.JSON {
		between = "\n"
		if isTerminal(env.Stdout) {
			between = "\x1b[H\x1b[2J"
		}
	}
	for {
		late := time.AfterFunc(lateAfter, func() { env.Log.Warn("the status is out of date: the database has not answered yet") })
		s, err := client.Status(ctx)
		late.Stop()
		switch {
		case ctx.Err() != nil:
			return nil
		case err != nil:
			env.Log.Warn("the status is out of date: cannot refresh; trying again", "error", err)
		default:
			if _, err := io.WriteString(env.Stdout, between); err != nil {
				return err
			}
			if err := c.print(env, s, status(s).describe); err != nil {
				return err
			}
		}
		if !loop.Sleep(ctx, time.Duration(c.Every)) {
			return nil
		}
	}
}

const noConsumers = "No consumer is declared here. AMENDS_DATABASE_URL should name a sender's database."

type status admin.Status

func (s status) describe(p *page) {
	if len(s.Consumers)+len(s.Sources)+len(s.Sagas) == 0 {
		p.row(noConsumers)
	}
	s.describeFindings(p)
	table(p, s.Consumers, func(c admin.ConsumerStatus) {
		var oldest, subscribed, empty string
		if c.Pending+c.Dead+c.Unsettled > 0 {
			oldest = seconds(c.OldestSeconds)
		}
		if c.Subscribed != nil {
			subscribed = yesNo(*c.Subscribed)
		}
		if c.EmptySeconds != nil {
			empty = seconds(*c.EmptySeconds)
		}
		p.row(c.Name, c.Pending, c.Dead, c.Unsettled, oldest, s.ago(c.LastReply), subscribed, c.ArrivalRate, c.DrainRate, c.Delayed, empty)
	}, "CONSUMER", "PENDING", "DEAD", "UNSETTLED", "OLDEST", "REPLIED", "SUBSCRIBED", "IN/S", "OUT/S", "DELAYED", "EMPTY IN")
	for _, c := range s.Consumers {
		describeCauses(p, c)
	}
	table(p, s.Sagas, func(g admin.SagaStatus) {
		p.row(g.Name, g.Version, g.Running, g.Compensating, g.Stuck, yesNo(g.Served))
	}, "SAGA", "VERSION", "RUNNING", "COMPENSATING", "STUCK", "SERVED")
	describeSchedules(p, s.Schedules)
	table(p, s.Jobs, func(j admin.JobStatus) { p.row(j.Name, s.ago(j.LastRun), yesNo(j.Overdue), brief(j.Error)) }, "JOB", "RAN", "OVERDUE", "ERROR")
	table(p, s.AppliedHandlers, func(h admin.AppliedHandler) { p.row(h.Type, h.Waiting) }, "ONAPPLIED HANDLER", "WAITING")
	table(p, s.Unrouted, func(u admin.Unrouted) { p.row(u.Type, u.Count) }, "UNROUTED EVENT", "COUNT")
	table(p, s.Sources, func(m admin.Source) {
		p.row(m.Consumer, m.Source, humanize.Stamp(m.Oldest), humanize.Stamp(m.Horizon))
	}, "INBOX", "SOURCE", "HOLDS NOTHING BEFORE", "HORIZON")
}

func (s status) describeFindings(p *page) {
	if !admin.Status(s).NeedsPerson() {
		p.say("Nothing needs a person at %s.", humanize.Stamp(s.Time))
	} else {
		p.say("Something needs a person at %s.", humanize.Stamp(s.Time))
	}
	for _, f := range s.Findings {
		level := "Note"
		if f.NeedsPerson {
			level = "Problem"
		}
		p.paragraph()
		p.say("%s (%s): %s", level, f.Kind, f.Text)
		p.say("    %s", f.Command)
	}
}

func describeCauses(p *page, c admin.ConsumerStatus) {
	table(p, c.Errors, func(e admin.CommonError) {
		p.row(fmt.Sprint(humanize.About(e.Estimated), e.Count), e.Example, e.Error)
	}, "MESSAGES", "SUCH AS", "ERROR")
	table(p, c.Keys, func(k admin.BlockingKey) {
		p.row(brief(k.Key), fmt.Sprint(humanize.About(k.Estimated), k.Waiting), k.Head, cmp.Or(brief(k.HeadError), k.HeadState))
	}, "KEY", "WAITING", "BEHIND", "WHY")
}

func (s status) ago(t time.Time) string {
	if t.IsZero() {
		return "never"
	}
	return humanize.Span(s.Time.Sub(t)) + " ago"
}

func seconds(n int) string { return humanize.Span(time.Duration(n) * time.Second) }

func yesNo(yes bool) string {
	if yes {
		return "yes"
	}
	return "no"
}
