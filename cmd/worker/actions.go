package main

import (
	"context"
	"os"
	"os/user"
	"strconv"

	"github.com/amends/amends/admin"
	"github.com/amends/amends/internal/adminsql"
	"github.com/amends/amends/internal/cli"
	"github.com/amends/amends/internal/pg"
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
	Actions []adminsql.Record `json:"actions"`
	// More means that the limit cut the list short.
	More bool `json:"more"`
}

func (c actionsCommand) Run(ctx context.Context, env *cli.Env) error {
	records, err := ask(ctx, env, func(tx *pg.Tx) ([]adminsql.Record, error) { return adminsql.Records(ctx, tx, c.Limit.probe()) })
	if err != nil {
		return err
	}
	var l actionListing
	l.Actions, l.More = cut(records, c.Limit)
	return c.print(env, l, l.describe)
}

func (l actionListing) describe(p *page) {
	if len(l.Actions) == 0 {
		p.row("No action is on record.")
		return
	}
	if describeRecords(p, l.Actions); l.More {
		p.row("There are more: raise --limit.")
	}
}

func describeRecords(p *page, records []adminsql.Record) {
	p.row("TIME", "OPERATOR", "ACTION", "ON", "DETAIL", "REASON")
	for _, r := range records {
		p.row(admin.Stamp(r.Time), r.Operator, r.Verb, r.Kind+" "+r.Subject, r.Detail, r.Reason)
	}
}
