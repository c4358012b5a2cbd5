package main

import (
	"context"
	"time"
)

func init() {
	define(&shops, workload{
		name: "orders", rank: 20, size: 5000, goals: map[string]float64{"amends": 1.5, "amends-reserve": 2.5},
		about: "32 callers place orders over 1,000 products",
	}, func(ctx context.Context, t *trial, s shop) error { return trade(ctx, t, s, products, 0) })
	define(&shops, workload{
		name: "hot", rank: 30, size: 2000, goals: map[string]float64{"amends-reserve": 8},
		about: "32 callers place orders for one product",
	}, func(ctx context.Context, t *trial, s shop) error { return trade(ctx, t, s, 1, 0) })
}

// trade places the trial's orders on a running shop, a gap apart or else as
// fast as it takes them, and checks the books.
func trade(ctx context.Context, t *trial, s shop, products int, gap time.Duration) error {
	_, unsent := s.(senders)
	p := plan{orders: t.size, products: products, unsent: unsent}
	if err := p.stock(ctx, t); err != nil {
		return err
	}
	if err := s.start(); err != nil {
		return err
	}
	err := t.measure(func() (time.Time, error) {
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
