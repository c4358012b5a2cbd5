package main

import (
	"context"
	"os"
	"os/user"
	"strconv"

	"github.com/google/uuid"

	"github.com/amends/amends/admin"
	"github.com/amends/amends/internal/cli"
	"github.com/amends/amends/internal/humanize"
)

// A signature is the flags of every command that is recorded.
type signature struct {
	Operator name   `help:"Who to record as acting. The default is user@host."`
	Reason   string `help:"Why, for the record."`
}

func (s signature) signed() admin.Signature {
	return admin.Signature{Operator: s.operator(), Reason: s.Reason}
}

func (s signature) operator() string {
	if s.Operator != "" {
		return string(s.Operator)
	}
	// A container's user often has no name.
	who := strconv.Itoa(os.Getuid())
	if u, err := user.Current(); err == nil {
		who = u.Username
	}
	host, _ := os.Hostname()
	return who + "@" + host
}

type actionsCommand struct {
	Verb   name      `help:"Only actions with this verb, such as revoke."`
	Kind   name      `help:"Only those on this kind of thing, such as message, saga or consumer."`
	Search string    `placeholder:"TEXT" help:"Only those with this text in their operator, verb, kind, subject, consumer, detail or reason."`
	Batch  uuid.UUID `help:"List each message of one change to many."`
	paging
	output
}

type actionListing struct {
	Actions []admin.Action `json:"actions"`
	continuation
}

func (c actionsCommand) Run(ctx context.Context, env *cli.Env) error {
	client, err := connect(ctx, env)
	if err != nil {
		return err
	}
	found, err := client.Actions(ctx, admin.ActionQuery{
		Verb: string(c.Verb), Kind: string(c.Kind), Text: c.Search, Batch: c.Batch, After: c.After, Limit: int(c.Limit),
	})
	if err != nil {
		return err
	}
	l := actionListing{found.Items, continuation{found.More, found.Next}}
	filtered := c.Verb != "" || c.Kind != "" || c.Search != "" || c.Batch != uuid.Nil || c.After != ""
	return c.print(env, l, func(p *page) { l.describe(p, filtered) })
}

func (l actionListing) describe(p *page, filtered bool) {
	switch {
	case len(l.Actions) > 0:
		describeActions(p, l.Actions)
		p.more(l.continuation)
	case filtered:
		p.row("No action matches.")
	default:
		p.row("No action is on record.")
	}
}

func describeActions(p *page, records []admin.Action) {
	p.row("TIME", "OPERATOR", "ACTION", "ON", "DETAIL", "REASON")
	for _, r := range records {
		on := r.Kind + " " + r.Subject
		if r.Count > 1 {
			on = humanize.Plural(r.Count, r.Kind) + " (--batch " + r.Batch.String() + ")"
		}
		p.row(humanize.Stamp(r.Time), r.Operator, r.Verb, on, r.Detail, r.Reason)
	}
}
