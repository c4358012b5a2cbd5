// Package sell is the demo's consumer. It records each order as exactly one
// sale, or rejects it so that reserve puts the stock back.
package sell

import (
	"context"

	"github.com/amends/amends/apps/shop/sale"
	"github.com/amends/amends/inbox"
	"github.com/amends/amends/internal/cli"
	"github.com/amends/amends/jobs"
	"github.com/amends/amends/message"
	sellsql "github.com/amends/amends/sql/sell"
)

// Program returns the sell binary.
func Program() cli.Program {
	return cli.Program{
		Name:    "sell",
		Summary: "Records the orders that reserve sends, each exactly once.",
		Listen:  "127.0.0.1:8471",
		Migrate: sellsql.Migrate,
		Check:   sellsql.Check,
		Commands: &struct {
			Serve   serveCommand       `cmd:"" help:"Record sales as orders arrive."`
			Migrate cli.MigrateCommand `cmd:"" help:"Create or update the tables."`
		}{},
	}
}

type serveCommand struct{}

func (serveCommand) Run(ctx context.Context, env *cli.Env) error {
	return env.Serve(ctx, func(_ context.Context, t message.Transport) (*cli.Service, error) {
		in := env.Inbox(t, inbox.Config{
			Consumer:     sale.Consumer,
			SendChannel:  sale.SendChannel,
			ReplyChannel: sale.ReplyChannel,
			Mode:         message.Mode(env.Settings.Transport),
			Format:       message.Format(env.Settings.Format),
		})
		if err := Handle(in, env.Log); err != nil {
			return nil, err
		}
		config := env.Jobs()
		config.Resend = "" // sell sends nothing.
		purge, err := jobs.New(env.DB, config)
		if err != nil {
			return nil, err
		}
		return &cli.Service{Tasks: []cli.Task{in.Run, purge.Run}, Ready: in.Ready}, nil
	})
}
