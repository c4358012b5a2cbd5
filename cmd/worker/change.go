package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/amends/amends/admin"
	"github.com/amends/amends/internal/cli"
	"github.com/amends/amends/internal/humanize"
	"github.com/amends/amends/message"
)

type retryCommand struct {
	Messages selection `embed:""`
}

func (c retryCommand) Run(ctx context.Context, env *cli.Env, t terminal) error {
	return c.Messages.change(ctx, env, t, admin.Change{Verb: admin.Retry})
}

type revokeCommand struct {
	Messages selection `embed:""`
}

func (c revokeCommand) Run(ctx context.Context, env *cli.Env, t terminal) error {
	return c.Messages.change(ctx, env, t, admin.Change{Verb: admin.Revoke})
}

type resolveCommand struct {
	Verdict  verdict   `required:"" help:"What really happened at the consumer: applied or rejected."`
	Result   string    `placeholder:"JSON" help:"The result, for the sender's handler of an applied message."`
	Force    bool      `help:"Resolve also where a revoke would be safer."`
	Messages selection `embed:""`
}

type verdict message.Verdict

func (v *verdict) UnmarshalText(text []byte) error {
	word, err := choose(text, string(message.Applied), string(message.Rejected))
	*v = verdict(word)
	return err
}

func (c resolveCommand) Run(ctx context.Context, env *cli.Env, t terminal) error {
	change := admin.Change{Verb: admin.Resolve, Verdict: message.Verdict(c.Verdict), Result: json.RawMessage(c.Result), Force: c.Force}
	return c.Messages.change(ctx, env, t, change)
}

type dismissCommand struct {
	Force    bool      `help:"Dismiss also a verdict that a saga or listener waits for."`
	Messages selection `embed:""`
}

func (c dismissCommand) Run(ctx context.Context, env *cli.Env, t terminal) error {
	return c.Messages.change(ctx, env, t, admin.Change{Verb: admin.Dismiss, Force: c.Force})
}

// A selection is the messages that a command is to change.
type selection struct {
	IDs []admin.Handle `arg:"" optional:"" name:"id" help:"Messages' whole or shortened ids, or their rows' integer ids."`
	filter
	DryRun bool `help:"Say what would change, and change nothing."`
	Yes    bool `short:"y" help:"Do not ask before a change by filter."`
	signature
	output
}

func (s selection) change(ctx context.Context, env *cli.Env, t terminal, c admin.Change) error {
	client, err := connect(ctx, env)
	if err != nil {
		return err
	}
	c.By = s.signed()
	plan, err := client.Plan(ctx, c, s.adminFilter(), s.IDs...)
	if err != nil {
		return err
	}
	o := plan.Preview()
	if !s.DryRun {
		if len(s.IDs) == 0 && !s.Yes && o.Changed > 0 {
			if err := t.showSample(ctx, client, o); err != nil {
				return err
			}
			if err := t.confirm(ctx, changeText(c, o.Changed)); err != nil {
				return err
			}
		}
		if o, err = plan.Apply(ctx); err != nil {
			return err
		}
	}
	return errors.Join(s.print(env, o, func(p *page) { describeOutcome(p, o) }), o.Err())
}

// showSample shows the payloads of the first messages that a change is about to touch.
func (t terminal) showSample(ctx context.Context, client *admin.Client, o admin.Outcome) error {
	if t.keys == nil {
		return nil
	}
	details, err := client.Details(ctx, o.Sample)
	if err != nil {
		return err
	}
	var p page
	for _, d := range details {
		p.say("%s  %s to %s  %s", d.ID, d.Type, d.Consumer, brief(string(d.Payload)))
	}
	if o.Changed > len(details) {
		p.say("and %d more", o.Changed-len(details))
	}
	_, err = p.text.WriteTo(t.screen)
	return err
}

func changeText(c admin.Change, count int) string {
	text := fmt.Sprint(c.Verb, " ", humanize.Plural(count, "message"))
	if c.Verdict != "" {
		text += " as " + string(c.Verdict)
	}
	return text
}

var pastTense = map[admin.Verb]string{
	admin.Retry: "Retried", admin.Revoke: "Asked to revoke", admin.Resolve: "Resolved", admin.Dismiss: "Dismissed",
}

func describeOutcome(p *page, o admin.Outcome) {
	if o.DryRun {
		p.say("Would %s %s.", o.Verb, humanize.Plural(o.Changed, "message"))
	} else {
		p.say("%s %s.", pastTense[o.Verb], humanize.Plural(o.Changed, "message"))
	}
	if !o.DryRun && o.Changed == 0 {
		p.row(nothingChanged)
	}
	for _, ref := range o.Sample {
		p.say("  %s for %s", ref.ID, ref.Consumer)
	}
	if o.DryRun && o.Changed > len(o.Sample) {
		p.say("  and %d more", o.Changed-len(o.Sample))
	}
	for _, s := range o.Skipped {
		p.say("Skipped %d: %s.", s.Count, s.Why)
	}
}
