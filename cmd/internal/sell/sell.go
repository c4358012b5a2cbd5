// Package sell is the demo's consumer. It records each order as exactly one
// sale, or rejects it so that reserve puts the stock back.
package sell

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/amends/amends/cmd/internal/program"
	"github.com/amends/amends/cmd/internal/sale"
	"github.com/amends/amends/inbox"
	"github.com/amends/amends/message"
	sellsql "github.com/amends/amends/sql/sell"
	"github.com/amends/amends/tables"
)

// Program returns the sell binary.
func Program() program.Program {
	return program.Program{
		Name:    "sell",
		Summary: "Records the orders that reserve sends, each exactly once.",
		Listen:  "127.0.0.1:8471",
		Migrate: sellsql.Migrate,
		Commands: &struct {
			Serve   serveCommand           `cmd:"" help:"Record sales as orders arrive."`
			Migrate program.MigrateCommand `cmd:"" help:"Create or update the tables."`
		}{},
	}
}

type serveCommand struct{}

func (serveCommand) Run(ctx context.Context, env *program.Env) error {
	return env.Serve(ctx, func(ctx context.Context, t message.Transport) (*program.Service, error) {
		sales, err := tables.PrepareSales(ctx, env.DB)
		if err != nil {
			return nil, err
		}
		in := inbox.New(env.DB, t, inbox.Config{
			Consumer:     sale.Consumer,
			SendChannel:  sale.SendChannel,
			ReplyChannel: sale.ReplyChannel,
			Mode:         message.Mode(env.Settings.Transport),
			Format:       message.Format(env.Settings.Format),
			Logger:       env.Log,
		})
		if err := inbox.Handle(in, sale.Message, till{sales, env.Log}.sell); err != nil {
			return nil, err
		}
		return &program.Service{Tasks: []program.Task{in.Run}, Ready: in.Ready}, nil
	})
}

// A till turns orders into sales.
type till struct {
	sales *tables.Sales
	log   *slog.Logger
}

func (t till) sell(ctx context.Context, tx message.Tx, m inbox.Message[sale.Order]) (message.None, error) {
	order := m.Payload
	if order.Amount <= 0 {
		return nil, t.reject(ctx, m, fmt.Sprintf("amount %d is not positive", order.Amount))
	}
	recorded, err := t.sales.RecordUnlessBlocked(ctx, tx, tables.ProductSell{
		MessageID: m.ID, Product: order.Product, Customer: order.Customer, Amount: order.Amount,
	})
	if err != nil {
		return nil, err
	}
	if !recorded {
		return nil, t.reject(ctx, m, fmt.Sprintf("customer %d is blocked", *order.Customer))
	}
	t.log.InfoContext(ctx, "selling", order.LogArgs(ctx, m.ID)...)
	return nil, nil
}

func (t till) reject(ctx context.Context, m inbox.Message[sale.Order], reason string) error {
	t.log.InfoContext(ctx, "rejecting", append(m.Payload.LogArgs(ctx, m.ID), "reason", reason)...)
	return inbox.Reject(reason)
}
