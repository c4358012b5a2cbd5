package main

import (
	"context"
	"time"
)

func init() {
	extras := []string{"one-at-a-time", "senders-alone"}
	define(&shops, workload{
		name: "orders", rank: 20, size: 4000,
		contestants: []string{"amends", "amends-own-commit", "amends-reserve", "river", "watermill"}, extras: extras,
		goals: map[string]goal{"amends-own-commit": {rate: 1.8}, "amends-reserve": {rate: 2.5}},
		about: "32 callers place orders over 1,000 products",
	}, func(ctx context.Context, t *trial, s shop) error { return placeOrders(ctx, t, s, products, 0) })
	define(&shops, workload{
		name: "hot", rank: 30, size: 2000, sizes: map[string]int{"amends-command": 10_000},
		contestants: []string{"amends", "amends-own-commit", "amends-reserve", "amends-command", "river", "watermill"}, extras: extras,
		goals: map[string]goal{"amends-own-commit": {rate: 1}, "amends-reserve": {rate: 8}, "amends-command": {rate: 6}},
		about: "32 callers place orders for one product",
	}, func(ctx context.Context, t *trial, s shop) error { return placeOrders(ctx, t, s, 1, 0) })
}

// placeOrders places the trial's orders on a running shop, a gap apart or else as
// fast as it takes them, and audit the result.
func placeOrders(ctx context.Context, t *trial, s shop, products int, gap time.Duration) error {
	_, unsent := s.(senders)
	command, identical := s.(orderCommand)
	p := plan{orders: t.size, products: products, unsent: unsent, identical: identical}
	if err := p.stock(ctx, t); err != nil {
		return err
	}
	if err := s.start(); err != nil {
		return err
	}
	err := t.measure(func() (time.Time, error) {
		if identical {
			// The time runs until the command has printed every verdict.
			err := command.placeAndWait(ctx, p.order(0), p.orders)
			return time.Now(), err
		}
		if err := p.placeAll(ctx, s, gap); err != nil {
			return time.Time{}, err
		}
		return p.finish(ctx, t, s)
	})
	if err != nil {
		return err
	}
	return p.audit(ctx, t)
}
