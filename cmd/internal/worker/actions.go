package worker

import (
	"context"
	"os"
	"os/user"
	"strconv"

	"github.com/amends/amends/cmd/internal/oncall"
	"github.com/amends/amends/cmd/internal/program"
	"github.com/amends/amends/internal/store"
)

// A signature is the flags of every command that is recorded.
type signature struct {
	Operator name   `help:"Who to record as acting. The default is user@host."`
	Reason   string `help:"Why, for the record."`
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

func (c actionsCommand) Run(ctx context.Context, env *program.Env) error {
	records, err := ask(ctx, env, func(tx *store.Tx) ([]store.Record, error) { return tx.Records(ctx, int(c.Limit)) })
	if err != nil {
		return err
	}
	return c.print(env, map[string][]store.Record{"actions": orEmpty(records)}, func(p *page) { describeRecords(p, records) })
}

func describeRecords(p *page, records []store.Record) {
	p.row("TIME", "OPERATOR", "ACTION", "ON", "DETAIL", "REASON")
	for _, r := range records {
		p.row(oncall.Stamp(r.Time), r.Operator, r.Verb, r.Kind+" "+r.Subject, r.Detail, r.Reason)
	}
}
