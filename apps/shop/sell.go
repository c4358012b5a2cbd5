package shop

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/amends/amends"
	"github.com/amends/amends/inbox"
	"github.com/amends/amends/internal/cli"
	"github.com/amends/amends/message"
	sellsql "github.com/amends/amends/sql/sell"
)

// SellProgram returns the sell binary.
func SellProgram() cli.Program {
	return cli.Program{
		Name:    "sell",
		Summary: "Records the orders that reserve sends, each exactly once.",
		Listen:  "127.0.0.1:8471",
		Migrate: sellsql.Migrate,
		SQL:     sellsql.SQL,
		Check:   sellsql.Check,
		Commands: &struct {
			Serve   sellServeCommand   `cmd:"" help:"Record sales as orders arrive."`
			Migrate cli.MigrateCommand `cmd:"" help:"Create or update the tables."`
		}{},
	}
}

type sellServeCommand struct{}

func (sellServeCommand) Run(ctx context.Context, env *cli.Env) error {
	return env.Serve(ctx, func(context.Context) (*cli.Service, error) {
		client, err := env.Client(amends.Config{
			Name:         Consumer,
			SendChannel:  SendChannel,
			ReplyChannel: ReplyChannel,
			Mode:         message.Mode(env.Settings.Transport),
			Format:       message.Format(env.Settings.Format),
			Resend:       amends.Off, // sell sends nothing.
		})
		if err != nil {
			return nil, err
		}
		return &cli.Service{Client: client}, HandleOrders(client.Inbox, env.Log)
	})
}

type (
	orderMessage = inbox.Message[Order]
	saleOutcome  = inbox.Outcome[message.None]
)

// HandleOrders makes recordSales the inbox's handler for orders.
func HandleOrders(in *inbox.Inbox, log *slog.Logger) error {
	return inbox.HandleBatch(in, ProductMessage, func(ctx context.Context, tx message.Tx, orders []orderMessage) ([]saleOutcome, error) {
		return recordSales(ctx, tx, log, orders)
	})
}

// rejectionReason returns "" for an order that can be sold.
func rejectionReason(o Order, blockedCustomers []int64) string {
	switch {
	case o.Amount <= 0:
		return fmt.Sprintf("amount %d is not positive", o.Amount)
	case o.Customer != nil && slices.Contains(blockedCustomers, *o.Customer):
		return fmt.Sprintf("customer %d is blocked", *o.Customer)
	}
	return ""
}

// failUnstorable fails the orders that would make PostgreSQL refuse the whole INSERT,
// and returns nil if there are none. The inbox would find them too, by halving the
// batch, but more slowly and with a less clear error.
func failUnstorable(orders []orderMessage) (outcomes []saleOutcome) {
	for i, m := range orders {
		if strings.ContainsRune(m.Payload.Product, 0) {
			if outcomes == nil {
				outcomes = make([]saleOutcome, len(orders))
			}
			outcomes[i].Err = errors.New("product holds a NUL character, which PostgreSQL cannot store")
		}
	}
	return outcomes
}

func logSale(ctx context.Context, log *slog.Logger, event string, m orderMessage, args ...any) {
	if log.Enabled(ctx, slog.LevelInfo) {
		ctx = m.Context(ctx)
		log.InfoContext(ctx, event, append(m.Payload.logArgs(ctx, m.ID), args...)...)
	}
}
