package main

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"

	shopapp "github.com/amends/amends/apps/shop"
)

func init() {
	shops.add(contestant{name: "river", role: peer, about: "2,000 workers, and a cooldown and poll of 20 ms"},
		func(t *trial) (shop, error) { return openRiver(t, 20*time.Millisecond, 20*time.Millisecond, false) })
	shops.add(contestant{name: "river-tx", role: peer, about: "river, with a transaction for each sale"},
		func(t *trial) (shop, error) { return openRiver(t, 20*time.Millisecond, 20*time.Millisecond, true) })
	shops.add(contestant{name: "river-eager", role: peer, about: "the least cooldown, 1 ms, and a poll of 5 ms"},
		func(t *trial) (shop, error) { return openRiver(t, river.FetchCooldownMin, 5*time.Millisecond, false) })
}

// riverShop keeps its jobs in the reserve database, and its workers write to the
// sell database themselves. It has no broker to cross.
type riverShop struct {
	peerSQL
	client *river.Client[pgx.Tx]
}

type saleJob struct{ orderMessage }

func (saleJob) Kind() string { return "sale" }

func openRiver(t *trial, cooldown, poll time.Duration, transactional bool) (shop, error) {
	c, err := openPeerSQL(t)
	if err != nil {
		return nil, err
	}
	c.transactional = transactional
	driver := riverpgxv5.New(c.reserve)
	migrator, err := rivermigrate.New(driver, &rivermigrate.Config{Logger: logger})
	if err != nil {
		return nil, err
	}
	if _, err := migrator.Migrate(t.ctx, rivermigrate.DirectionUp, nil); err != nil {
		return nil, err
	}
	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(func(ctx context.Context, job *river.Job[saleJob]) error {
		return c.record(ctx, job.Args.orderMessage)
	}))
	client, err := river.NewClient(driver, &river.Config{
		FetchCooldown: cooldown, FetchPollInterval: poll, Logger: logger, Workers: workers,
		Queues: map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: 2000}},
	})
	return riverShop{c, client}, err
}

func (r riverShop) start() error {
	err := r.client.Start(r.trial.ctx)
	if err == nil {
		r.trial.atEnd(func() { <-r.client.Stopped() })
	}
	return err
}

func (r riverShop) place(ctx context.Context, o shopapp.Order) error {
	return r.deduct(ctx, o, func(tx pgx.Tx) error {
		_, err := r.client.InsertTx(ctx, tx, saleJob{newOrderMessage(o)}, nil)
		return err
	})
}

func (r riverShop) load(ctx context.Context, orders []shopapp.Order) error {
	params := make([]river.InsertManyParams, len(orders))
	for i, o := range orders {
		params[i].Args = saleJob{newOrderMessage(o)}
	}
	_, err := r.client.InsertManyFast(ctx, params)
	return err
}

func (riverShop) backlog() string {
	return `SELECT FROM river_job WHERE state IN ('available', 'running', 'retryable')`
}
