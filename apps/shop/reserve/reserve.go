// Package reserve is the demo's sender. It deducts an order's stock and writes
// its message in one transaction, and puts the stock back if sell rejects it.
// Stock never goes negative, however many orders race.
package reserve

import (
	"context"
	"strings"
	"time"

	"github.com/amends/amends/apps/shop/sale"
	"github.com/amends/amends/internal/cli"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	reservesql "github.com/amends/amends/sql/reserve"
	"github.com/amends/amends/tables"
)

// Program returns the reserve binary.
func Program() cli.Program {
	return cli.Program{
		Name:    "reserve",
		Summary: "Takes orders, deducts their stock, and restocks those that sell rejects.",
		Listen:  "127.0.0.1:8470",
		Migrate: reservesql.Migrate,
		Check:   reservesql.Check,
		Commands: &struct {
			Serve serveCommand `cmd:"" help:"Take orders over HTTP, relay them and settle them."`
			Order orderCommand `cmd:"" help:"Place an order, or many."`
			Stock struct {
				Set setStockCommand `cmd:"" help:"Say how much of a product there is."`
			} `cmd:"" help:"Manage the stock."`
			Migrate migrateCommand `cmd:"" help:"Create or update the tables."`
		}{},
	}
}

type serveCommand struct{}

func (serveCommand) Run(ctx context.Context, env *cli.Env) error {
	return env.ServeAPI(ctx, func(ctx context.Context, t message.Transport) (*cli.Service, error) {
		s, err := newShop(ctx, env, t)
		if err != nil {
			return nil, err
		}
		return &cli.Service{
			Tasks:  []cli.Task{s.out.Run, s.forgetKeys},
			Ready:  s.out.Ready,
			Routes: s.routes(),
		}, nil
	})
}

type migrateCommand struct{ cli.MigrateCommand }

// Run also declares sell, so that SQL can send to it before any reserve has served.
func (c migrateCommand) Run(ctx context.Context, env *cli.Env) error {
	if err := c.MigrateCommand.Run(ctx, env); err != nil {
		return err
	}
	_, err := newShop(ctx, env, nil)
	return err
}

// A shop is a Desk, with the routes and commands around it.
type shop struct{ *OrderBatcher }

// newShop declares sell as a consumer, in a database that is migrated.
func newShop(ctx context.Context, env *cli.Env, t message.Transport) (*shop, error) {
	out := env.Outbox(t)
	s := &shop{NewOrderBatcher(env.DB, out, env.Log, time.Duration(env.Settings.HistoryRetention))}
	if err := outbox.OnRejected(s.out, sale.Message, s.restock); err != nil {
		return nil, err
	}
	return s, s.out.Declare(ctx, outbox.Consumer{
		Name:         sale.Consumer,
		SendChannel:  sale.SendChannel,
		ReplyChannel: sale.ReplyChannel,
		BareType:     sale.Message.Name(),
		Mode:         message.Mode(env.Settings.Transport),
		Format:       message.Format(env.Settings.Format),
		ResendAfter:  time.Duration(env.Settings.ResendAfter),
		RetryAfter:   time.Duration(env.Settings.RetryAfter),
		MaxFailures:  int(env.Settings.MaxFailures),
	})
}

// openShop is newShop for a one-off command, which does not wait for a
// database that is away.
func openShop(ctx context.Context, env *cli.Env) (*shop, error) {
	t, err := env.Transport()
	if err != nil {
		return nil, err
	}
	if err := env.Connect(ctx); err != nil {
		return nil, err
	}
	return newShop(ctx, env, t)
}

// restock runs in the transaction that deletes a rejected order's message.
func (s *shop) restock(ctx context.Context, tx message.Tx, m outbox.Rejected[sale.Order]) error {
	order := m.Payload
	if order.Amount <= 0 || order.Product == "" || strings.ContainsRune(order.Product, 0) {
		return nil // Only a row put in by hand looks like this, and it took no stock.
	}
	if err := tables.Restock(ctx, tx, order.Product, order.Amount); err != nil {
		return err
	}
	s.log.InfoContext(ctx, "restocking", append(order.LogArgs(ctx, m.ID), "reason", m.Reason)...)
	return nil
}
