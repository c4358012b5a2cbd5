package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/amends/amends/internal/adminsql"
	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/internal/pg"
)

// A Plan is a change to messages that has been counted, and not yet made.
type Plan struct {
	db     *pg.DB
	stored *adminsql.Plan
	verb   adminsql.Verb
	named  int
}

// Plan works out a change to the messages that the filter picks: among those with
// the ids, or with no ids in the whole outbox. It needs one or the other.
func (d *Client) Plan(ctx context.Context, c adminsql.Change, f adminsql.Filter, ids []Handle) (*Plan, error) {
	if len(ids) == 0 && f == (adminsql.Filter{}) {
		return nil, misuse(string(c.Verb), "give a message's id, or --consumer, --state, --type or --key")
	}
	if len(ids) == 0 {
		if err := d.CheckConsumer(ctx, f.Consumer); err != nil {
			return nil, err
		}
	}
	refs, err := read(ctx, d.db, func(tx *pg.Tx) ([]outboxsql.Ref, error) { return named(ctx, tx, c.Verb, f.Consumer, ids) })
	if err != nil {
		return nil, err
	}
	stored, err := adminsql.PlanChange(ctx, d.db, c, f, refs)
	return &Plan{d.db, stored, c.Verb, len(refs)}, err
}

// named returns the outbox's rows that the ids name. One bad id fails them all.
func named(ctx context.Context, tx *pg.Tx, verb adminsql.Verb, consumer string, ids []Handle) (refs []outboxsql.Ref, err error) {
	for _, id := range ids {
		found, err := id.find(ctx, tx, consumer)
		if err != nil {
			return nil, err
		}
		settled := found[0].State
		found = slices.DeleteFunc(found, func(m adminsql.Message) bool { return m.Waiting == "" })
		switch {
		case len(found) == 0:
			return nil, fmt.Errorf("message %s has settled already, as %s", id, settled)
		case len(found) > 1 && (verb == adminsql.ResolveVerb || verb == adminsql.DismissVerb):
			return nil, misuse("--consumer", fmt.Sprintf("needed, as message %s is an event with a verdict of its own for each of %d consumers", id, len(found)))
		}
		for _, m := range found {
			if !slices.Contains(refs, m.Ref) {
				refs = append(refs, m.Ref)
			}
		}
	}
	return refs, nil
}

// StopAt leaves out of the plan the rows after one. It is for an operator who was
// asked before the plan was made, and so has not seen them.
func (p *Plan) StopAt(row int64) { p.stored.StopAt(row) }

// Preview says what Apply would do if nothing moved meanwhile.
func (p *Plan) Preview() Outcome {
	o := p.outcome(p.stored.Tally)
	o.DryRun, o.Sample = true, p.stored.Sample
	return o
}

// Apply makes the change, and records it for each message in the same transaction.
func (p *Plan) Apply(ctx context.Context) (Outcome, error) {
	if p.stored.Changed == 0 {
		return p.outcome(p.stored.Tally), nil
	}
	tally, err := adminsql.Apply(ctx, p.db, p.stored)
	if err != nil {
		err = fmt.Errorf("stopped after changing %s: %w", Plural(tally.Changed, "message"), err)
	}
	return p.outcome(tally), err
}

// An Outcome is what a change did, or would do.
type Outcome struct {
	Verb    adminsql.Verb   `json:"verb"`
	DryRun  bool            `json:"dry_run"`
	Changed int             `json:"changed"`
	Skipped []Skipped       `json:"skipped"`
	Sample  []outboxsql.Ref `json:"sample,omitempty"`

	named int
}

// Skipped counts the messages that were left alone for one reason.
type Skipped struct {
	Count int              `json:"count"`
	Why   adminsql.Refusal `json:"why"`
}

func (p *Plan) outcome(t adminsql.Tally) Outcome {
	o := Outcome{Verb: p.verb, Changed: t.Changed, Skipped: []Skipped{}, named: p.named}
	for _, why := range slices.Sorted(maps.Keys(t.Refused)) {
		o.Skipped = append(o.Skipped, Skipped{t.Refused[why], why})
	}
	return o
}

// Shortfall returns an error if a named message was left alone. A filter is expected
// to pick some that the change does not suit, but not to miss one that it does.
func (o Outcome) Shortfall() error {
	if o.Changed >= o.named && !slices.ContainsFunc(o.Skipped, func(s Skipped) bool { return s.Why == adminsql.RefusedBusy }) {
		return nil
	}
	var causes []error
	for _, s := range o.Skipped {
		causes = append(causes, fmt.Errorf("%s left alone: %s", Plural(s.Count, "message"), s.Why))
	}
	if len(causes) == 0 {
		return errors.New("a named message does not match the filter, or has just settled")
	}
	return errors.Join(causes...)
}
