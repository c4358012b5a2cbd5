package main

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

func init() {
	define(&shops, workload{
		name: "latency", rank: 40, size: 800, compared: []metric{p50, p99},
		contestants: []string{"amends", "amends-own-commit", "river-eager", "watermill-eager"},
		extras:      []string{"river", "watermill", "one-at-a-time"},
		goals:       map[string]goal{"amends": {p50: 1, p99: 1}, "amends-own-commit": {p50: 1 / 1.5}},
		about:       "200 orders a second, each timed from the sender's commit to the consumer's",
	}, latency)
}

// latency gives each order a product of its own, so that the stock's row keeps
// the time of the order's commit, as the sale's row keeps the consumer's.
func latency(ctx context.Context, t *trial, s shop) error {
	if err := placeOrders(ctx, t, s, t.size, time.Second/200); err != nil {
		return err
	}
	ordered, err := commitTimes(ctx, t.reserve, "product_stock")
	if err != nil {
		return err
	}
	sold, err := commitTimes(ctx, t.sell, "product_sell")
	if err != nil {
		return err
	}
	var waits []float64
	for product, at := range sold {
		waits = append(waits, at.Sub(ordered[product]).Seconds()*1000)
	}
	t.result.Figures[p50], t.result.Figures[p99] = quantile(waits, 0.5), quantile(waits, 0.99)
	return nil
}

func commitTimes(ctx context.Context, db *pgxpool.Pool, table string) (map[string]time.Time, error) {
	var (
		product string
		at      time.Time
		times   = map[string]time.Time{}
	)
	rows, _ := db.Query(ctx, `SELECT product, pg_xact_commit_timestamp(xmin) FROM `+table) // ForEachRow has the error.
	_, err := pgx.ForEachRow(rows, []any{&product, &at}, func() error {
		times[product] = at
		return nil
	})
	return times, err
}
