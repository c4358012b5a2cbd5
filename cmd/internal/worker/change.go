package worker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/amends/amends/cmd/internal/program"
	"github.com/amends/amends/internal/store"
	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
)

type retryCommand struct{ selection }

func (c retryCommand) Run(ctx context.Context, env *program.Env, t terminal) error {
	return c.change(ctx, env, t, store.Change{Verb: store.RetryVerb})
}

type revokeCommand struct{ selection }

func (c revokeCommand) Run(ctx context.Context, env *program.Env, t terminal) error {
	return c.change(ctx, env, t, store.Change{Verb: store.RevokeVerb})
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

func (c resolveCommand) Run(ctx context.Context, env *program.Env, t terminal) (err error) {
	change := store.Change{Verb: store.ResolveVerb, Verdict: message.Verdict(c.Verdict), Force: c.Force}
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

func (c dismissCommand) Run(ctx context.Context, env *program.Env, t terminal) error {
	return c.change(ctx, env, t, store.Change{Verb: store.DismissVerb, Force: c.Force})
}

// A selection is the messages that a command is to change.
type selection struct {
	IDs []handle `arg:"" optional:"" name:"id" help:"Messages' ids, or their rows' integer ids."`
	filter
	DryRun bool `help:"Say what would change, and change nothing."`
	Yes    bool `short:"y" help:"Do not ask before a change by filter."`
	signature
	output
}

func (s selection) change(ctx context.Context, env *program.Env, t terminal, c store.Change) error {
	if len(s.IDs) == 0 && s.filter == (filter{}) {
		return misuse(string(c.Verb), errors.New("give a message's id, or --consumer, --state, --type or --key"))
	}
	db, err := connect(ctx, env)
	if err != nil {
		return err
	}
	named, err := store.Get(ctx, db, func(tx *store.Tx) ([]store.Ref, error) { return s.named(ctx, tx, c.Verb) })
	if err != nil {
		return err
	}
	c.Operator, c.Reason = s.operator(), s.Reason
	plan, err := db.Plan(ctx, c, s.stored(), named)
	if err != nil {
		return err
	}

	tally := plan.Tally
	if !s.DryRun && plan.Changed > 0 {
		if len(named) == 0 && !s.Yes {
			if err := t.confirm(ctx, deed(c, plan.Changed)); err != nil {
				return err
			}
		}
		if tally, err = db.Apply(ctx, plan); err != nil {
			return fmt.Errorf("stopped after changing %s: %w", plural(tally.Changed, "message"), err)
		}
	}
	o := newOutcome(c.Verb, tally)
	if o.DryRun = s.DryRun; s.DryRun {
		o.Sample = plan.Sample
	}
	return errors.Join(s.print(env, o, o.describe), shortfall(tally, len(named)))
}

// named returns the outbox's rows that the ids name. One bad id fails them all.
func (s selection) named(ctx context.Context, tx *store.Tx, verb store.Verb) (refs []store.Ref, err error) {
	for _, id := range s.IDs {
		found, err := id.find(ctx, tx, s.Consumer)
		if err != nil {
			return nil, err
		}
		settled := found[0].State
		found = slices.DeleteFunc(found, func(m store.Message) bool { return m.Waiting == "" })
		switch {
		case len(found) == 0:
			return nil, fmt.Errorf("message %s has settled already, as %s", id, settled)
		case len(found) > 1 && (verb == store.ResolveVerb || verb == store.DismissVerb):
			return nil, misuse("--consumer", fmt.Errorf("needed, as message %s is an event with a verdict of its own for each of %d consumers", id, len(found)))
		}
		for _, m := range found {
			if !slices.Contains(refs, m.Ref) {
				refs = append(refs, m.Ref)
			}
		}
	}
	return refs, nil
}

func deed(c store.Change, count int) string {
	text := fmt.Sprint(c.Verb, " ", plural(count, "message"))
	if c.Verdict != "" {
		text += " as " + string(c.Verdict)
	}
	return text
}

// shortfall fails a command that left a named message alone. A filter is expected
// to pick some that the change does not suit, but not to miss one that it does.
func shortfall(t store.Tally, named int) error {
	if t.Changed >= named && t.Refused[store.RefusedBusy] == 0 {
		return nil
	}
	var causes []error
	for _, why := range slices.Sorted(maps.Keys(t.Refused)) {
		causes = append(causes, fmt.Errorf("%s left alone: %s", plural(t.Refused[why], "message"), why))
	}
	if len(causes) == 0 {
		return errors.New("a named message does not match the filter, or has just settled")
	}
	return errors.Join(causes...)
}

type outcome struct {
	Verb    store.Verb  `json:"action"`
	DryRun  bool        `json:"dry_run"`
	Changed int         `json:"changed"`
	Skipped []skipped   `json:"skipped"`
	Sample  []store.Ref `json:"sample,omitempty"`
}

type skipped struct {
	Count int           `json:"count"`
	Why   store.Refusal `json:"why"`
}

func newOutcome(verb store.Verb, t store.Tally) outcome {
	o := outcome{Verb: verb, Changed: t.Changed, Skipped: []skipped{}}
	for _, why := range slices.Sorted(maps.Keys(t.Refused)) {
		o.Skipped = append(o.Skipped, skipped{t.Refused[why], why})
	}
	return o
}

var pastTense = map[store.Verb]string{
	store.RetryVerb: "Retried", store.RevokeVerb: "Asked to revoke", store.ResolveVerb: "Resolved", store.DismissVerb: "Dismissed",
}

func (o outcome) describe(p *page) {
	if o.DryRun {
		p.say("Would %s %s.", o.Verb, plural(o.Changed, "message"))
	} else {
		p.say("%s %s.", pastTense[o.Verb], plural(o.Changed, "message"))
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
