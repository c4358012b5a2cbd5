package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/amends/amends/internal/humanize"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/outbox"
)

// A Plan is a change to messages that has been counted, and not yet made. It changes
// only the messages that it counted. It holds just their row ids, so it can cover millions.
type Plan struct {
	db     *pg.DB
	change Change
	filter Filter
	// byID means that the plan covers named, and not all that filter matches.
	byID     bool
	named    []Ref
	made     time.Time
	counted  Selection
	expected tally
	sample   []Ref
}

// Plan counts a change to the messages that match the filter: among those with the
// ids or, with no ids, in the whole outbox. It needs ids or a filter, and changes nothing.
func (c *Client) Plan(ctx context.Context, change Change, f Filter, ids ...Handle) (*Plan, error) {
	change, err := change.check()
	if err := cmp.Or(err, f.check()); err != nil {
		return nil, err
	}
	if len(ids) == 0 && f.IsZero() {
		return nil, usageError(string(change.Verb), "give a message's id, or --consumer, --state, --type, --key or --header")
	}
	p := &Plan{db: c.db, change: change, filter: f, byID: len(ids) > 0, expected: tally{refused: map[refusal]int{}}}
	err = c.db.View(ctx, func(tx *pg.Tx) (err error) {
		if p.made, err = tx.Now(ctx); err != nil {
			return err
		}
		if len(ids) == 0 {
			return checkConsumer(ctx, tx, f.Consumer)
		}
		p.named, err = named(ctx, tx, change.Verb, f.Consumer, ids)
		return err
	})
	if err != nil {
		return nil, err
	}
	return p, p.count(ctx)
}

// A Pick names a message, and for one row of an event its consumer.
type Pick struct {
	Handle   Handle
	Consumer string
}

// PlanPicks counts a change to messages that were picked from a list. Unlike
// [Client.Plan], it skips those that have settled or are gone.
func (c *Client) PlanPicks(ctx context.Context, change Change, picks ...Pick) (*Plan, error) {
	change, err := change.check()
	if err != nil {
		return nil, err
	}
	p := &Plan{db: c.db, change: change, byID: true, expected: tally{refused: map[refusal]int{}}}
	err = c.db.View(ctx, func(tx *pg.Tx) (err error) {
		if p.made, err = tx.Now(ctx); err != nil {
			return err
		}
		for _, pick := range picks {
			refs, err := named(ctx, tx, change.Verb, pick.Consumer, []Handle{pick.Handle})
			switch {
			case errors.Is(err, errSettled):
				p.expected.refuse(refusedSettled, 1)
			case errors.Is(err, outbox.ErrNotFound):
				p.expected.refuse(refusedUnknown, 1)
			case err != nil:
				return err
			}
			p.named = append(p.named, refs...)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	p.named = distinct(p.named, func(r Ref) Ref { return r })
	return p, p.count(ctx)
}

var errSettled = errors.New("has settled already")

// named returns the outbox's rows that the ids name. One bad id fails them all.
func named(ctx context.Context, tx *pg.Tx, verb Verb, consumer string, ids []Handle) (refs []Ref, err error) {
	for _, id := range ids {
		found, err := id.find(ctx, tx, consumer)
		if err != nil {
			return nil, err
		}
		settled := found[0].State
		found = slices.DeleteFunc(found, func(m Message) bool { return m.Waiting == "" })
		switch {
		case len(found) == 0:
			return nil, fmt.Errorf("message %s %w, as %s", id, errSettled, settled)
		case len(found) > 1 && (verb == Resolve || verb == Dismiss):
			return nil, usageError("--consumer", fmt.Sprintf("needed, as message %s is an event with a verdict of its own for each of %d consumers", id, len(found)))
		}
		for _, m := range found {
			if !slices.Contains(refs, m.Ref()) {
				refs = append(refs, m.Ref())
			}
		}
	}
	return refs, nil
}

// Selection returns the messages that Apply would change.
func (p *Plan) Selection() Selection { return p.counted }

// Restrict makes the plan cover what an earlier plan of the same change counted, and
// nothing else. It is for an operator who was asked about that earlier plan.
func (p *Plan) Restrict(s Selection) {
	p.counted, p.sample = s, nil
	p.expected = tally{changed: s.size(), refused: map[refusal]int{}}
}

// Preview says what Apply would do if nothing moved meanwhile.
func (p *Plan) Preview() Outcome {
	o := p.outcome(p.expected)
	o.DryRun = true
	o.Sample = p.sample
	return o
}

// Apply makes the change, and records it for each message in the same transaction.
// [Client.Actions] lists those records as one entry.
func (p *Plan) Apply(ctx context.Context) (Outcome, error) {
	if p.expected.changed == 0 {
		return p.outcome(p.expected), nil
	}
	done, err := p.apply(ctx)
	if err != nil {
		err = fmt.Errorf("stopped after changing %s: %w", humanize.Plural(done.changed, "message"), err)
	}
	return p.outcome(done), err
}

// An Outcome is what a change did, or would do.
type Outcome struct {
	Verb    Verb      `json:"verb"`
	DryRun  bool      `json:"dry_run"`
	Changed int       `json:"changed"`
	Skipped []Skipped `json:"skipped"`
	Sample  []Ref     `json:"sample,omitempty"`

	named int
}

// Skipped counts the messages that were left alone for one reason.
type Skipped struct {
	Count int    `json:"count"`
	Why   string `json:"why"`
}

func (p *Plan) outcome(t tally) Outcome {
	o := Outcome{Verb: p.change.Verb, Changed: t.changed, Skipped: []Skipped{}, named: len(p.named)}
	for _, why := range slices.Sorted(maps.Keys(t.refused)) {
		o.Skipped = append(o.Skipped, Skipped{t.refused[why], string(why)})
	}
	return o
}

// Err returns an error if a message that was named by id was skipped, or if any
// message was skipped only because another transaction had locked it.
func (o Outcome) Err() error {
	if o.Changed >= o.named && !slices.ContainsFunc(o.Skipped, func(s Skipped) bool { return s.Why == string(refusedBusy) }) {
		return nil
	}
	var causes []error
	for _, s := range o.Skipped {
		causes = append(causes, fmt.Errorf("%s left alone: %s", humanize.Plural(s.Count, "message"), s.Why))
	}
	if len(causes) == 0 {
		return errors.New("a named message does not match the filter, or has just settled")
	}
	return errors.Join(causes...)
}
