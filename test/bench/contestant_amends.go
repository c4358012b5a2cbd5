package main

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"time"

	library "github.com/amends/amends"
	shopapp "github.com/amends/amends/apps/shop"
	"github.com/amends/amends/inbox"
	"github.com/amends/amends/internal/cli/observe"
	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/jobs"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/redispub"
	"github.com/amends/amends/tables"
)

func init() {
	shops.enter(contestant{
		name: "amends", about: "a transaction for each order, and sell's batch handler",
		only: []string{"drain", "orders", "hot", "latency", "rejected", "failing", "key", "drain-100k", "drain-1m"},
	}, func(t *trial) (shop, error) { return openAmends(t, (*amends).handleBatches) })

	shops.enter(contestant{
		name: "amends-each", about: "a handler for each message", only: []string{"drain", "rejected", "failing"},
	}, func(t *trial) (shop, error) { return openAmends(t, (*amends).handleEach) })

	shops.enter(contestant{
		name: "amends-reserve", about: "reserve's order path, where waiting orders commit together, and sell's batch handler",
		only: []string{"orders", "hot", "steady"},
	}, func(t *trial) (shop, error) {
		a, err := openAmends(t, (*amends).handleBatches)
		if err != nil {
			return nil, err
		}
		orders, err := shopapp.NewOrderBatcher(t.ctx, a.reserve, a.client, logger)
		return amendsBatched{a, orders}, err
	})
}

// amends is the library with no setting changed.
type amends struct {
	trial         *trial
	reserve, sell *sql.DB
	deduct        *sql.Stmt
	client        *library.Client
	out           *outbox.Outbox
	in            *inbox.Inbox
}

func openAmends(t *trial, handle func(*amends) error) (*amends, error) {
	return openAmendsWith(t, observe.Telemetry{}, handle)
}

func openAmendsWith(t *trial, telemetry observe.Telemetry, handle func(*amends) error) (*amends, error) {
	reserve, errReserve := t.sqlPool(reserveDB, callers)
	sell, errSell := t.sqlPool(sellDB, callers)
	transport, errRedis := redispub.Open(t.redis.URL())
	if err := errors.Join(errReserve, errSell, errRedis); err != nil {
		return nil, err
	}
	t.atEnd(func() { _ = transport.Close() })
	client, err := library.New(reserve, library.Config{
		Transport: transport, Logger: logger, TracerProvider: telemetry.Traces, MeterProvider: telemetry.Meters,
	})
	if err != nil {
		return nil, err
	}
	deduct, err := reserve.PrepareContext(t.ctx, deductStock)
	a := &amends{
		trial: t, reserve: reserve, sell: sell, deduct: deduct,
		client: client, out: client.Outbox,
		in: inbox.New(sell, transport, inbox.Config{
			Consumer: shopapp.Consumer, Logger: logger, TracerProvider: telemetry.Traces, MeterProvider: telemetry.Meters,
		}),
	}
	restock := func(ctx context.Context, tx message.Tx, m outbox.Rejected[shopapp.Order]) error {
		return tables.Restock(ctx, tx, m.Payload.Product, m.Payload.Amount)
	}
	return a, errors.Join(err, handle(a), outbox.OnRejected(a.out, shopapp.ProductMessage, restock),
		a.out.Declare(t.ctx, outbox.Consumer{Name: shopapp.Consumer}))
}

func (a *amends) handleBatches() error { return shopapp.HandleOrders(a.in, logger) }

func (a *amends) handleEach() error {
	record, err := a.sell.PrepareContext(a.trial.ctx, recordSale)
	if err != nil {
		return err
	}
	return inbox.Handle(a.in, shopapp.ProductMessage, func(ctx context.Context, tx message.Tx, m inbox.Message[shopapp.Order]) (message.None, error) {
		result, err := tx.StmtContext(ctx, record).ExecContext(ctx, m.ID, m.Payload.Product, m.Payload.Customer, m.Payload.Amount)
		if err != nil {
			return nil, err
		}
		if n, err := result.RowsAffected(); n == 0 {
			return nil, cmp.Or(err, inbox.Reject("the customer is blocked"))
		}
		return nil, nil
	})
}

// start runs what reserve, sell and the worker would.
func (a *amends) start() error {
	receiving := jobs.Config{Purge: "10m", Logger: logger}
	if retention := a.trial.retention; retention > 0 {
		receiving.Purge, receiving.InboxRetention, receiving.HistoryRetention = (retention / 10).String(), retention, retention
	}
	sending := receiving
	sending.Resend = "1s"
	for db, config := range map[*sql.DB]jobs.Config{a.reserve: sending, a.sell: receiving} {
		scheduler, err := jobs.New(db, config)
		if err != nil {
			return err
		}
		a.trial.spawn(scheduler.Run)
	}
	return errors.Join(a.trial.bringUp(a.in.Run, a.in.Ready), a.trial.bringUp(a.out.Run, a.out.Ready))
}

func (t *trial) bringUp(run func(context.Context) error, ready func() error) error {
	t.spawn(run)
	ctx, cancel := context.WithTimeout(t.ctx, patience)
	defer cancel()
	for {
		if err := ready(); err == nil || !loop.Sleep(ctx, time.Millisecond) {
			return err
		}
	}
}

func (a *amends) place(ctx context.Context, o shopapp.Order) error {
	return inTx(ctx, a.reserve, func(tx *sql.Tx) error {
		if _, err := tx.StmtContext(ctx, a.deduct).ExecContext(ctx, o.Product, o.Amount); err != nil {
			return err
		}
		_, err := a.out.Send(ctx, tx, shopapp.Consumer, shopapp.ProductMessage.New(o))
		return err
	})
}

func (a *amends) load(ctx context.Context, orders []shopapp.Order) error {
	return a.sendAll(ctx, orders)
}

func (a *amends) loadInOrder(ctx context.Context, orders []shopapp.Order) error {
	return a.sendAll(ctx, orders, outbox.Key("all"))
}

func (a *amends) sendAll(ctx context.Context, orders []shopapp.Order, options ...outbox.Option) error {
	envelopes := make([]outbox.Envelope, len(orders))
	for i, o := range orders {
		envelopes[i] = outbox.Envelope{Consumer: shopapp.Consumer, Message: shopapp.ProductMessage.New(o), Options: options}
	}
	return inTx(ctx, a.reserve, func(tx *sql.Tx) error {
		_, err := a.out.SendMany(ctx, tx, envelopes)
		return err
	})
}

func inTx(ctx context.Context, db *sql.DB, work func(*sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if err := work(tx); err != nil {
		return err
	}
	return tx.Commit()
}

func (*amends) backlog() string { return `SELECT FROM amends.outbox` }

// amendsBatched takes its orders as POST /orders does.
type amendsBatched struct {
	*amends
	orders *shopapp.OrderBatcher
}

func (a amendsBatched) place(ctx context.Context, o shopapp.Order) error {
	_, err := a.orders.Place(ctx, o, time.Time{})
	return err
}
