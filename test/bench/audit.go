package main

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/amends/amends/internal/loop"
)

// stallTimeout is how long a run may go without progress.
const stallTimeout = time.Minute

// await waits until a query, which gives how much is left to do, gives no more
// than zero.
func await(ctx context.Context, db *pgxpool.Pool, what, query string, args ...any) error {
	least, moved := int64(0), time.Now()
	for {
		var left int64
		asked := time.Now()
		if err := db.QueryRow(ctx, query, args...).Scan(&left); err != nil || left <= 0 {
			return err
		}
		if least == 0 || left < least {
			least, moved = left, asked
		}
		if time.Since(moved) > stallTimeout {
			return fmt.Errorf("%s stalled for %s, with %d to go", what, stallTimeout, left)
		}
		// A slow query is asked less often, so that watching stays cheap.
		if !loop.Sleep(ctx, max(50*time.Millisecond, 10*time.Since(asked))) {
			return context.Cause(ctx)
		}
	}
}

// audit checks that each order which should be sold was sold once, as it was
// ordered, that no other was, and that the stock lacks just those.
func (p plan) audit(ctx context.Context, t *trial) error {
	if err := p.auditSales(ctx, t); err != nil {
		return fmt.Errorf("the audit failed: %w", err)
	}
	if err := p.auditStock(ctx, t); err != nil {
		return fmt.Errorf("the audit failed: %w", err)
	}
	return nil
}

// auditIdenticalSales tells the orders apart by their messages' ids.
func (p plan) auditIdenticalSales(ctx context.Context, t *trial) error {
	var sales, orders int
	err := t.sell.QueryRow(ctx, `
		SELECT count(*), count(DISTINCT message_id) FILTER (WHERE product = $1 AND amount = $2) FROM product_sell`,
		p.order(0).Product, p.order(0).Amount).Scan(&sales, &orders)
	if err == nil && (sales != p.orders || orders != p.orders) {
		err = fmt.Errorf("%d orders became %d sales, of which %d are distinct and as ordered", p.orders, sales, orders)
	}
	return err
}

func (p plan) auditSales(ctx context.Context, t *trial) error {
	if p.identical {
		return p.auditIdenticalSales(ctx, t)
	}
	var (
		product     string
		n, previous int
		amount      int64
		sold        = make([]bool, p.orders)
	)
	rows, _ := t.sell.Query(ctx, `SELECT customer, product, amount FROM product_sell ORDER BY id`) // ForEachRow has the error.
	_, err := pgx.ForEachRow(rows, []any{&n, &product, &amount}, func() error {
		switch {
		case n < 0 || n >= p.orders || !p.sells(n):
			return fmt.Errorf("order %d should not have been sold", n)
		case sold[n]:
			return fmt.Errorf("order %d was sold twice", n)
		case product != p.order(n).Product || amount != p.order(n).Amount:
			return fmt.Errorf("order %d was not for %d of %s", n, amount, product)
		case p.inOrder && n < previous:
			return fmt.Errorf("order %d was sold after order %d", n, previous)
		}
		sold[n], previous = true, n
		return nil
	})
	if missing := p.count(func(n int) bool { return p.sells(n) && !sold[n] }); err == nil && missing > 0 {
		return fmt.Errorf("%d of the orders were never sold", missing)
	}
	return err
}

func (p plan) auditStock(ctx context.Context, t *trial) error {
	taken := map[string]int64{}
	for n := range p.orders {
		if o := p.order(n); p.unsent || p.sells(n) {
			taken[o.Product] += o.Amount
		}
	}
	var (
		product string
		left    int64
	)
	rows, _ := t.reserve.Query(ctx, `SELECT product, amount FROM product_stock`) // ForEachRow has the error.
	_, err := pgx.ForEachRow(rows, []any{&product, &left}, func() error {
		if left+taken[product] != startingStock {
			return fmt.Errorf("the stock of %s is down by %d, for orders of %d", product, startingStock-left, taken[product])
		}
		return nil
	})
	return err
}
