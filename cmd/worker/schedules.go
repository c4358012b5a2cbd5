package main

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"github.com/amends/amends"
	"github.com/amends/amends/admin"
	"github.com/amends/amends/internal/cli"
	"github.com/amends/amends/internal/humanize"
	"github.com/amends/amends/message"
)

type schedulesCommands struct {
	List   listSchedulesCommand  `cmd:"" help:"List the schedules, with their last and next runs."`
	Add    addScheduleCommand    `cmd:"" help:"Add a schedule, or replace the settings of one."`
	Pause  pauseScheduleCommand  `cmd:"" help:"Keep a schedule from sending."`
	Resume resumeScheduleCommand `cmd:"" help:"Resume a paused schedule at its next tick."`
	Run    runScheduleCommand    `cmd:"" help:"Send a schedule's message now, in addition to its ticks."`
	Remove removeScheduleCommand `cmd:"" help:"Delete a schedule."`
}

func (o output) printSchedules(env *cli.Env, all ...admin.Schedule) error {
	return o.print(env, map[string][]admin.Schedule{"schedules": all}, func(p *page) {
		if len(all) == 0 {
			p.row("There are no schedules.")
		}
		describeSchedules(p, all)
	})
}

func describeSchedules(p *page, all []admin.Schedule) {
	stampOr := func(t time.Time, otherwise string) string {
		if t.IsZero() {
			return otherwise
		}
		return humanize.Stamp(t)
	}
	table(p, all, func(s admin.Schedule) {
		p.row(s.Name, s.Cron, s.Consumer, s.Type, yesNo(s.CatchUp), stampOr(s.LastRun, "never"), stampOr(s.NextRun, "paused"), headerText(s.Headers), s.Error)
		if s.Unchanged {
			p.row(nothingChanged)
		}
	}, "SCHEDULE", "CRON", "CONSUMER", "TYPE", "CATCH UP", "LAST RUN", "NEXT RUN", "HEADERS", "ERROR")
}

func headerText(byName map[string]string) string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		pairs = append(pairs, name+"="+byName[name])
	}
	return brief(strings.Join(pairs, " "))
}

type listSchedulesCommand struct{ output }

func (c listSchedulesCommand) Run(ctx context.Context, env *cli.Env) error {
	client, err := connect(ctx, env)
	if err != nil {
		return err
	}
	all, err := client.Schedules(ctx)
	if err != nil {
		return err
	}
	return c.printSchedules(env, all...)
}

// A scheduleSubject is the schedule that a command changes.
type scheduleSubject struct {
	Name name `arg:"" name:"schedule" help:"The schedule's name."`
	signature
	output
}

// change makes a change, and prints the schedule as that leaves it.
func (s scheduleSubject) change(ctx context.Context, env *cli.Env, change func(*admin.Client, string, admin.Signature) (admin.Schedule, error)) error {
	client, err := connect(ctx, env)
	if err != nil {
		return err
	}
	changed, err := change(client, string(s.Name), s.signed())
	if err != nil {
		return err
	}
	return s.printSchedules(env, changed)
}

// A payload is JSON from the command line.
type payload struct{ data json.RawMessage }

func (p *payload) Decode(ctx *kong.DecodeContext) error {
	text, err := popText(ctx, "JSON")
	if err != nil {
		return err
	}
	if err := json.Unmarshal([]byte(text), &p.data); err != nil {
		return fmt.Errorf("want JSON: %w", err)
	}
	return nil
}

type addScheduleCommand struct {
	Subject  scheduleSubject `embed:""`
	Cron     string          `required:"" placeholder:"EXPR" help:"A cron expression or a duration. It is in UTC unless it starts with a zone, as in 'TZ=Europe/Paris 0 3 * * *'."`
	Consumer name            `required:"" help:"The consumer that gets the message."`
	Type     name            `required:"" help:"The message's type."`
	Payload  payload         `placeholder:"JSON" help:"The message's payload. The default is null."`
	Header   headers         `placeholder:"NAME=VALUE" help:"A header for the messages. It can be repeated. With none, an existing schedule keeps its headers."`
	CatchUp  bool            `help:"After downtime, send every missed tick and not only the latest."`
}

func (c addScheduleCommand) Run(ctx context.Context, env *cli.Env) error {
	return c.Subject.change(ctx, env, func(client *admin.Client, schedule string, by admin.Signature) (admin.Schedule, error) {
		return client.AddSchedule(message.WithHeaders(ctx, c.Header.byName), amends.Schedule{
			Name: schedule, Cron: c.Cron, Consumer: string(c.Consumer), CatchUp: c.CatchUp,
			Message: message.Message{Type: string(c.Type), Payload: c.Payload.data},
		}, by)
	})
}

type pauseScheduleCommand struct {
	Subject scheduleSubject `embed:""`
}

func (c pauseScheduleCommand) Run(ctx context.Context, env *cli.Env) error {
	return c.Subject.change(ctx, env, func(client *admin.Client, schedule string, by admin.Signature) (admin.Schedule, error) {
		return client.PauseSchedule(ctx, schedule, by)
	})
}

type resumeScheduleCommand struct {
	Subject scheduleSubject `embed:""`
}

func (c resumeScheduleCommand) Run(ctx context.Context, env *cli.Env) error {
	return c.Subject.change(ctx, env, func(client *admin.Client, schedule string, by admin.Signature) (admin.Schedule, error) {
		return client.ResumeSchedule(ctx, schedule, by)
	})
}

type runScheduleCommand struct {
	Subject scheduleSubject `embed:""`
}

func (c runScheduleCommand) Run(ctx context.Context, env *cli.Env) error {
	client, err := connect(ctx, env)
	if err != nil {
		return err
	}
	id, err := client.RunSchedule(ctx, string(c.Subject.Name), c.Subject.signed())
	if err != nil {
		return err
	}
	return c.Subject.print(env, map[string]string{"id": id.String()}, func(p *page) { p.say("Sent message %s.", id) })
}

type removeScheduleCommand struct {
	Subject scheduleSubject `embed:""`
}

func (c removeScheduleCommand) Run(ctx context.Context, env *cli.Env) error {
	client, err := connect(ctx, env)
	if err != nil {
		return err
	}
	schedule := string(c.Subject.Name)
	if err := client.RemoveSchedule(ctx, schedule, c.Subject.signed()); err != nil {
		return err
	}
	return c.Subject.print(env, map[string]string{"removed": schedule}, func(p *page) { p.say("Removed the schedule %s.", schedule) })
}
