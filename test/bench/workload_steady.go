package main

import (
	"context"
	"errors"
	"time"
)

const (
	steadyRate    = 1000
	steadyGap     = time.Second / steadyRate
	steadySamples = 10
)

func init() {
	define(&shops, workload{
		name: "steady", rank: 80, size: 600 * steadyRate, long: true, once: true, contestants: []string{"amends-reserve"},
		retention: func(size int) time.Duration { return max(time.Duration(size)*steadyGap/steadySamples, time.Second) },
		about:     "1,000 orders a second, with the retention at a tenth of the run and purge running",
	}, steady)
}

// A sample is one period of a steady run.
type sample struct {
	Seconds  float64 `json:"seconds"`
	Rate     float64 `json:"per_second"`
	CPU      float64 `json:"cpu_us"`
	Memory   float64 `json:"memory_mb"`
	Outbox   float64 `json:"outbox_mb"`
	History  float64 `json:"history_mb"`
	Inbox    float64 `json:"inbox_mb"`
	sales    int64
	cpuSoFar time.Duration
}

func steady(ctx context.Context, t *trial, s shop) error {
	p := plan{orders: t.size, products: products}
	if err := errors.Join(p.stock(ctx, t), s.start()); err != nil {
		return err
	}
	var samples []sample
	err := t.measure(func() (time.Time, error) {
		var failure error
		start := time.Now()
		stop := every(t.retention, func() {
			now, err := takeSample(ctx, t)
			now.Seconds = time.Since(start).Seconds()
			samples, failure = append(samples, now), errors.Join(failure, err)
		})
		err := p.placeAll(ctx, s, steadyGap)
		stop()
		if err := errors.Join(err, failure); err != nil {
			return time.Time{}, err
		}
		return p.finish(ctx, t, s)
	})
	if err != nil {
		return err
	}

	for i, now := range samples[1:] {
		sales := float64(now.sales - samples[i].sales)
		now.Rate = sales / (now.Seconds - samples[i].Seconds)
		now.CPU = float64((now.cpuSoFar - samples[i].cpuSoFar).Microseconds()) / max(sales, 1)
		t.result.Samples = append(t.result.Samples, now)
	}
	return p.audit(ctx, t)
}

func takeSample(ctx context.Context, t *trial) (sample, error) {
	used, err := readUsage()
	s := sample{Memory: t.residentMB(), cpuSoFar: used.total()}
	return s, errors.Join(err,
		t.reserve.QueryRow(ctx, `SELECT pg_total_relation_size('product_message') / 1e6, pg_total_relation_size('amends.history') / 1e6`).
			Scan(&s.Outbox, &s.History),
		t.sell.QueryRow(ctx, `SELECT coalesce(max(id), 0), pg_total_relation_size('product_message_apply') / 1e6 FROM product_sell`).
			Scan(&s.sales, &s.Inbox))
}
