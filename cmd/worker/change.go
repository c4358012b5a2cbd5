package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/amends/amends/admin"
	"github.com/amends/amends/internal/adminsql"
	"github.com/amends/amends/internal/cli"
	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
)

type retryCommand struct{ selection }

func (c retryCommand) Run(ctx context.Context, env *cli.Env, t terminal) error {
	return c.change(ctx, env, t, adminsql.Change{Verb: adminsql.RetryVerb})
}

type revokeCommand struct{ selection }

func (c revokeCommand) Run(ctx context.Context, env *cli.Env, t terminal) error {
	return c.change(ctx, env, t, adminsql.Change{Verb: adminsql.RevokeVerb})
}

type resolveCommand struct {
	Verdict verdict `required:"" help:"What really happened at the consumer: applied or rejected."`
	Result  string  `placeholder:"JSON" help:"The result, for the sender's handler of an applied message."`
	Force   bool    `help:"Resolve also where a revoke would be safer."`
	selection
}

type verdict message.Verdict

func (v *verdict) UnmarshalText(text []byte) error {
	word, err := choose(text, string(message.Applied), string(message.Rejected))
	*v = verdict(word)
	return err
}

func (c resolveCommand) Run(ctx context.Context, env *cli.Env, t terminal) (err error) {
	change := adminsql.Change{Verb: adminsql.ResolveVerb, Verdict: message.Verdict(c.Verdict), Force: c.Force}
	if c.Result != "" {
		if change.Verdict != message.Applied {
			return misuse("--result", errors.New("only an applied message has one; a rejection takes --reason"))
		}
		if change.Result, err = wire.Marshal("result", json.RawMessage(c.Result)); err != nil {
			return misuse("--result", err)
		}
	}
	return c.change(ctx, env, t, change)
}

type dismissCommand struct {
	Force bool `help:"Dismiss also a verdict that a saga or listener waits for."`
	selection
}

func (c dismissCommand) Run(ctx context.Context, env *cli.Env, t terminal) error {
	return c.change(ctx, env, t, adminsql.Change{Verb: adminsql.DismissVerb, Force: c.Force})
}

// A selection is the messages that a command is to change.
type selection struct {
	IDs []admin.Handle `arg:"" optional:"" name:"id" help:"Messages' ids, or their rows' integer ids."`
	filter
	DryRun bool `help:"Say what would change, and change nothing."`
	Yes    bool `short:"y" help:"Do not ask before a change by filter."`
	signature
	output
}

func (s selection) change(ctx context.Context, env *cli.Env, t terminal, c adminsql.Change) error {
	desk, err := openDesk(ctx, env)
	if err != nil {
		return err
	}
	c.Operator, c.Reason = s.operator(), s.Reason
	plan, err := desk.Plan(ctx, c, s.stored(), s.IDs)
	if err != nil {
		return err
	}
	o := plan.Preview()
	if !s.DryRun {
		if len(s.IDs) == 0 && !s.Yes && o.Changed > 0 {
			if err := t.confirm(ctx, deed(c, o.Changed)); err != nil {
				return err
			}
		}
		if o, err = plan.Apply(ctx); err != nil {
			return err
		}
	}
	return errors.Join(s.print(env, o, func(p *page) { describeOutcome(p, o) }), o.Shortfall())
}

func deed(c adminsql.Change, count int) string {
	text := fmt.Sprint(c.Verb, " ", admin.Plural(count, "message"))
	if c.Verdict != "" {
		text += " as " + string(c.Verdict)
	}
	return text
}

var pastTense = map[adminsql.Verb]string{
	adminsql.RetryVerb: "Retried", adminsql.RevokeVerb: "Asked to revoke", adminsql.ResolveVerb: "Resolved", adminsql.DismissVerb: "Dismissed",
}

func describeOutcome(p *page, o admin.Outcome) {
	if o.DryRun {
		p.say("Would %s %s.", o.Verb, admin.Plural(o.Changed, "message"))
	} else {
		p.say("%s %s.", pastTense[o.Verb], admin.Plural(o.Changed, "message"))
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
