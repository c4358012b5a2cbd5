package main

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/amends/amends"
	shopapp "github.com/amends/amends/apps/shop"
	"github.com/amends/amends/inbox"
	"github.com/amends/amends/internal/cli/observe"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/redispub"
	"github.com/amends/amends/tables"
)

func init() {
	shops.add(contestant{name: "amends", about: "InTx for each order, and sell's batch handler"},
		func(t *trial) (shop, error) { return openAmends(t, (*amendsShop).handleBatches) })

	shops.add(contestant{name: "amends-each", about: "Handle, with a transaction for each message"},
		func(t *trial) (shop, error) {
			return openAmends(t, func(a *amendsShop) error { return a.handleEach() })
		})

	shops.add(contestant{name: "amends-batchsize", about: "Handle, with BatchSize"}, func(t *trial) (shop, error) {
		return openAmends(t, func(a *amendsShop) error { return a.handleEach(inbox.BatchSize(1024)) })
	})

	shops.add(contestant{name: "amends-own-commit", about: "amends, but the caller begins and commits by itself"},
		func(t *trial) (shop, error) {
			a, err := openAmends(t, (*amendsShop).handleBatches)
			return amendsOwnCommit{a}, err
		})

	shops.add(contestant{
		name: "amends-reserve", about: "reserve's order path, where waiting orders commit together, and sell's batch handler",
	}, func(t *trial) (shop, error) {
		a, err := openAmends(t, (*amendsShop).handleBatches)
		if err != nil {
			return nil, err
		}
		batcher, err := shopapp.NewOrderBatcher(t.ctx, a.reserveDB, a.reserve, logger)
		return amendsBatched{a, batcher}, err
	})
}

// newClient adds a transport, the logger and the trial's retention to config.
func (t *trial) newClient(db *sql.DB, config amends.Config) (*amends.Client, error) {
	transport, err := redispub.Open(t.redis.URL())
	if err != nil {
		return nil, err
	}
	t.atEnd(func() { _ = transport.Close() })
	config.Transport, config.Logger = transport, logger
	if t.retention > 0 {
		config.Purge, config.InboxRetention, config.HistoryRetention = (t.retention / 10).String(), t.retention, t.retention
	}
	return amends.New(db, config)
}

// sellConsumer is declared as reserve declares it, so that the sell binary can receive too.
var sellConsumer = outbox.Consumer{Name: shopapp.Consumer, SendChannel: shopapp.SendChannel, ReplyChannel: shopapp.ReplyChannel}

// amendsShop is two clients with no setting changed.
type amendsShop struct {
	trial             *trial
	reserveDB, sellDB *sql.DB
	reserve, sell     *amends.Client
	deduct            *sql.Stmt
}

func openAmends(t *trial, handle func(*amendsShop) error) (*amendsShop, error) {
	return openAmendsWith(t, observe.Telemetry{}, handle)
}

func openAmendsWith(t *trial, telemetry observe.Telemetry, handle func(*amendsShop) error) (_ *amendsShop, err error) {
	a := &amendsShop{trial: t}
	if a.reserveDB, err = t.sqlPool(reserveDB, callers); err != nil {
		return nil, err
	}
	if a.sellDB, err = t.sqlPool(sellDB, callers); err != nil {
		return nil, err
	}
	if a.deduct, err = a.reserveDB.PrepareContext(t.ctx, deductStock); err != nil {
		return nil, err
	}
	a.reserve, err = t.newClient(a.reserveDB, amends.Config{
		Consumers:      []outbox.Consumer{sellConsumer},
		TracerProvider: telemetry.Traces, MeterProvider: telemetry.Meters,
	})
	if err != nil {
		return nil, err
	}
	a.sell, err = t.newClient(a.sellDB, amends.Config{
		Name: sellConsumer.Name, SendChannel: sellConsumer.SendChannel, ReplyChannel: sellConsumer.ReplyChannel,
		TracerProvider: telemetry.Traces, MeterProvider: telemetry.Meters,
	})
	if err != nil {
		return nil, err
	}
	restock := func(ctx context.Context, tx message.Tx, m outbox.Rejected[shopapp.Order]) error {
		return tables.Restock(ctx, tx, m.Payload.Product, m.Payload.Amount)
	}
	return a, errors.Join(handle(a), outbox.OnRejected(a.reserve.Outbox, shopapp.ProductMessage, restock), a.reserve.Declare(t.ctx))
}

func (a *amendsShop) handleBatches() error { return shopapp.HandleOrders(a.sell.Inbox, logger) }

func (a *amendsShop) handleEach(options ...inbox.Option) error {
	record, err := a.sellDB.PrepareContext(a.trial.ctx, recordSale)
	if err != nil {
		return err
	}
	return inbox.Handle(a.sell.Inbox, shopapp.ProductMessage, func(ctx context.Context, tx message.Tx, m inbox.Message[shopapp.Order]) (message.None, error) {
		result, err := tx.StmtContext(ctx, record).ExecContext(ctx, m.ID, m.Payload.Product, m.Payload.Customer, m.Payload.Amount)
		if err != nil {
			return nil, err
		}
		if n, err := result.RowsAffected(); n == 0 {
			return nil, cmp.Or(err, inbox.Reject("the customer is blocked"))
		}
		return nil, nil
	}, options...)
}

func (a *amendsShop) start() error {
	if err := a.trial.startAndAwait(a.sell.Run, a.sell.Delivering); err != nil {
		return err
	}
	return a.trial.startAndAwait(a.reserve.Run, a.reserve.Delivering)
}

func (a *amendsShop) place(ctx context.Context, o shopapp.Order) error {
	return a.reserve.InTx(ctx, func(tx *sqlx.Tx) error { return a.deductAndSend(ctx, tx.Tx, o) })
}

func (a *amendsShop) deductAndSend(ctx context.Context, tx *sql.Tx, o shopapp.Order) error {
	if _, err := tx.StmtContext(ctx, a.deduct).ExecContext(ctx, o.Product, o.Amount); err != nil {
		return err
	}
	_, err := a.reserve.Send(ctx, tx, shopapp.Consumer, shopapp.ProductMessage.New(o))
	return err
}

func (a *amendsShop) load(ctx context.Context, orders []shopapp.Order) error {
	return a.sendAll(ctx, envelopes(shopapp.Consumer, orders))
}

func (a *amendsShop) loadInOrder(ctx context.Context, orders []shopapp.Order) error {
	return a.sendAll(ctx, envelopes(shopapp.Consumer, orders, outbox.Key("all")))
}

func envelopes(consumer string, orders []shopapp.Order, options ...outbox.Option) []outbox.Envelope {
	all := make([]outbox.Envelope, len(orders))
	for i, o := range orders {
		all[i] = outbox.Envelope{Consumer: consumer, Message: shopapp.ProductMessage.New(o), Options: options}
	}
	return all
}

func (a *amendsShop) sendAll(ctx context.Context, messages []outbox.Envelope) error {
	return a.reserve.InTx(ctx, func(tx *sqlx.Tx) error {
		_, err := a.reserve.Outbox.SendMany(ctx, tx, messages)
		return err
	})
}

func (*amendsShop) backlog() string { return `SELECT FROM amends.outbox` }

// amendsOwnCommit uses a transaction of database/sql in place of InTx.
type amendsOwnCommit struct{ *amendsShop }

func (a amendsOwnCommit) place(ctx context.Context, o shopapp.Order) error {
	tx, err := a.reserveDB.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if err := a.deductAndSend(ctx, tx, o); err != nil {
		return err
	}
	return tx.Commit()
}

// amendsBatched takes its orders as POST /orders does.
type amendsBatched struct {
	*amendsShop
	orders *shopapp.OrderBatcher
}

func (a amendsBatched) place(ctx context.Context, o shopapp.Order) error {
	_, err := a.orders.Place(ctx, o, time.Time{})
	return err
}
