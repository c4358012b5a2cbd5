package main

import (
	"context"
	"os"
	"os/user"
	"strconv"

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
	Limit limit `default:"100" help:"List at most this many."`
	output
}

type actionListing struct {
	Actions []admin.Action `json:"actions"`
	// More means that the limit cut the list short.
	More bool `json:"more"`
}

func (c actionsCommand) Run(ctx context.Context, env *cli.Env) error {
	client, err := connect(ctx, env)
	if err != nil {
		return err
	}
	found, err := client.Actions(ctx, admin.ActionQuery{Limit: int(c.Limit)})
	if err != nil {
		return err
	}
	l := actionListing{found.Items, found.More}
	return c.print(env, l, l.describe)
}

func (l actionListing) describe(p *page) {
	if len(l.Actions) == 0 {
		p.row("No action is on record.")
		return
	}
	describeActions(p, l.Actions)
	if l.More {
		p.row("There are more: raise --limit.")
	}
}

func describeActions(p *page, records []admin.Action) {
	p.row("TIME", "OPERATOR", "ACTION", "ON", "DETAIL", "REASON")
	for _, r := range records {
		p.row(humanize.Stamp(r.Time), r.Operator, r.Verb, r.Kind+" "+r.Subject, r.Detail, r.Reason)
	}
}
