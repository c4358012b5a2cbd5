package main

import (
	"context"
	"errors"
	"time"

	shopapp "github.com/amends/amends/apps/shop"
)

func init() {
	const size = 20_000
	amendsOnly, batchSize := []string{"amends"}, []string{"amends-batchsize"}
	half := map[string]goal{"amends": {rate: 0.5}, "amends-batchsize": {rate: 0.5}}

	define(&shops, workload{
		name: "drain", rank: 10, size: size,
		contestants: []string{"amends", "amends-binaries", "amends-batchsize", "river", "watermill"},
		extras:      []string{"one-at-a-time"},
		goals:       map[string]goal{"amends": {rate: 5}, "amends-binaries": {rate: 4}, "amends-batchsize": {rate: 2}},
		about:       "a backlog is already in the outbox",
	}, drain(plan{}))
	define(&shops, workload{
		name: "drain-tx", rank: 11, size: 5000,
		contestants: []string{"amends-each", "river-tx", "watermill-tx"},
		goals:       map[string]goal{"amends-each": {rate: 1}},
		about:       "drain, with a transaction for each message: BEGIN, deduplicate, sale, COMMIT",
	}, drain(plan{}))
	define(&shops, workload{
		name: "snapshot", rank: 59, size: size, contestants: amendsOnly, extras: batchSize, against: "drain", goals: half,
		about: "drain, while a snapshot is held in both databases, as pg_dump does",
	}, func(ctx context.Context, t *trial, s shop) error {
		if err := t.holdSnapshots(); err != nil {
			return err
		}
		return drain(plan{})(ctx, t, s)
	})
	define(&shops, workload{
		name: "rejected", rank: 60, size: size, contestants: amendsOnly, extras: batchSize, against: "drain", goals: half,
		about: "drain, with 10% of the orders rejected and restocked",
	}, drain(plan{rejectEvery: 10}))
	define(&shops, workload{
		name: "failing", rank: 61, size: size, contestants: amendsOnly, extras: batchSize, against: "drain", goals: half,
		about: "drain, with 1% of the orders failing at every attempt",
	}, drain(plan{failEvery: 100}))
	define(&shops, workload{
		// The bound is twice the first release's rate on two cores.
		name: "key", rank: 62, size: 500, contestants: amendsOnly, bounds: goal{rate: 290},
		about: "drain, with one key on all the orders, so that each waits for the verdict before",
	}, drain(plan{inOrder: true}))

	define(&shops, workload{
		name: "drain-100k", rank: 70, size: 100_000, long: true,
		contestants: []string{"amends", "amends-metrics", "amends-sampled", "amends-traced"},
		about:       "drain, of a large backlog",
	}, drain(plan{}))
	define(&shops, workload{
		name: "drain-1m", rank: 71, size: 1_000_000, long: true, contestants: amendsOnly,
		against: "drain-100k", compared: []metric{rate, cpu}, goals: map[string]goal{"amends": {rate: 1 / 1.3, cpu: 1 / 1.3}},
		about: "drain, of a backlog ten times as large",
	}, drain(plan{}))
}

// A keyedShop can keep messages in order.
type keyedShop interface {
	loadInOrder(context.Context, []shopapp.Order) error
}

func drain(kind plan) func(context.Context, *trial, shop) error {
	return func(ctx context.Context, t *trial, s shop) error {
		p, load := kind, s.load
		p.orders, p.products = t.size, products
		if p.inOrder {
			keyed, ok := s.(keyedShop)
			if !ok {
				return errors.New("it cannot keep messages in order")
			}
			load = keyed.loadInOrder
		}
		if err := p.stock(ctx, t); err != nil {
			return err
		}
		if err := p.loadAll(ctx, t, load); err != nil {
			return err
		}
		err := t.measure(func() (time.Time, error) {
			if err := s.start(); err != nil {
				return time.Time{}, err
			}
			return p.finish(ctx, t, s)
		})
		if err != nil {
			return err
		}
		return p.audit(ctx, t)
	}
}
