package main

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	shopapp "github.com/amends/amends/apps/shop"
	"github.com/amends/amends/internal/loop"
)

// A shop carries orders from the reserve database to the sell database.
type shop interface {
	// start has it deliver until the trial ends.
	start() error
	// place deducts an order's stock and writes its message, atomically.
	place(context.Context, shopapp.Order) error
	// load writes messages in bulk, whose stock is deducted already.
	load(context.Context, []shopapp.Order) error
	// backlog is a query of the reserve database for the messages that it has
	// not yet finished with.
	backlog() string
}

var shops registry[shop]

// deductStock is the business statement of every sender.
const deductStock = `UPDATE product_stock SET amount = amount - $2 WHERE product = $1 AND amount >= $2`

const (
	products      = 1000
	startingStock = 1_000_000_000
)

// A plan is the orders of one run. They are numbered from 0, and the number is
// the customer, by which the audit knows an order whatever carried it.
type plan struct {
	orders, products int
	// One order in rejectEvery is a blocked customer's, and one in failEvery
	// fails whenever it is tried. Zero is none.
	rejectEvery, failEvery int
	// inOrder means that the sales must be made in the orders' order.
	inOrder bool
	// unsent means that stock is deducted and nothing is sold.
	unsent bool
	// identical means that all orders are the same, and have no customer.
	identical bool
	// delayed counts other messages, which stay in the outbox.
	delayed int
}

func (p plan) rejects(n int) bool { return p.rejectEvery > 0 && n%p.rejectEvery == p.rejectEvery-1 }
func (p plan) fails(n int) bool   { return p.failEvery > 0 && n%p.failEvery == p.failEvery-1 }
func (p plan) sells(n int) bool   { return !p.unsent && !p.rejects(n) && !p.fails(n) }

func (p plan) count(holds func(n int) bool) (count int) {
	for n := range p.orders {
		if holds(n) {
			count++
		}
	}
	return count
}

func (p plan) order(n int) shopapp.Order {
	if p.identical {
		return shopapp.Order{Product: "P0", Amount: 1}
	}
	o := shopapp.Order{Product: "P" + strconv.Itoa(n%p.products), Amount: int64(1 + n%3), Customer: new(int64(n))}
	if p.fails(n) {
		o.Product += "\x00" // No table can hold it, so it takes no stock either.
	}
	return o
}

// stock fills the stock and blocks the customers.
func (p plan) stock(ctx context.Context, t *trial) error {
	_, err := t.reserve.Exec(ctx, fmt.Sprintf(`
		INSERT INTO product_stock SELECT 'P' || n, %d FROM generate_series(0, %d) n; ANALYZE product_stock`,
		startingStock, max(p.products, products)-1))
	if err == nil && p.rejectEvery > 0 {
		_, err = t.sell.Exec(ctx, fmt.Sprintf(`
			INSERT INTO blocked_customer SELECT generate_series(%d - 1, %d, %[1]d); ANALYZE blocked_customer`, p.rejectEvery, p.orders))
	}
	return err
}

// placeAll places the orders from all the callers.
func (p plan) placeAll(ctx context.Context, s shop, gap time.Duration) error {
	return fromCallers(ctx, p.orders, gap, func(ctx context.Context, n int) error { return s.place(ctx, p.order(n)) })
}

// fromCallers shares numbered operations among the callers. With a gap, number n
// is due n gaps from now, however long those before it took.
func fromCallers(ctx context.Context, count int, gap time.Duration, operate func(context.Context, int) error) error {
	var next atomic.Int64
	start := time.Now()
	group, ctx := errgroup.WithContext(ctx)
	for range callers {
		group.Go(func() error {
			for {
				n := int(next.Add(1) - 1)
				if n >= count {
					return nil
				}
				if gap > 0 && !loop.Sleep(ctx, time.Until(start.Add(time.Duration(n)*gap))) {
					return ctx.Err()
				}
				if err := operate(ctx, n); err != nil {
					return err
				}
			}
		})
	}
	return group.Wait()
}

// loadAll leaves every order waiting in the outbox, with its stock deducted.
func (p plan) loadAll(ctx context.Context, t *trial, load func(context.Context, []shopapp.Order) error) error {
	const chunk = 1000
	taken := map[string]int64{}
	for from := 0; from < p.orders; from += chunk {
		var orders []shopapp.Order
		for n := from; n < min(from+chunk, p.orders); n++ {
			o := p.order(n)
			orders = append(orders, o)
			if !p.fails(n) {
				taken[o.Product] += o.Amount
			}
		}
		if err := load(ctx, orders); err != nil {
			return err
		}
	}
	_, err := t.reserve.Exec(ctx, `
		UPDATE product_stock SET amount = amount - value::bigint FROM jsonb_each_text($1) WHERE product = key`, taken)
	if err == nil {
		_, err = t.reserve.Exec(ctx, `ANALYZE`)
	}
	return err
}

// finish waits until every sale is committed and the shop has done its
// bookkeeping, and returns when the last sale was committed.
func (p plan) finish(ctx context.Context, t *trial, s shop) (last time.Time, err error) {
	if p.unsent {
		return time.Now(), nil
	}
	// The highest id costs next to nothing however often it is asked for, but a
	// sale that is rolled back makes it run ahead, so the count decides.
	sales := p.count(p.sells)
	if err := await(ctx, t.sell, "sales", `SELECT $1 - coalesce(max(id), 0) FROM product_sell`, sales); err != nil {
		return last, err
	}
	if err := await(ctx, t.reserve, "settling", `SELECT count(*) - $1 FROM (`+s.backlog()+`) backlog`, p.count(p.fails)+p.delayed); err != nil {
		return last, err
	}
	if err := await(ctx, t.sell, "sales", `SELECT $1 - count(*) FROM product_sell`, sales); err != nil {
		return last, err
	}
	err = t.sell.QueryRow(ctx, `SELECT max(pg_xact_commit_timestamp(xmin)) FROM product_sell`).Scan(&last)
	return last, err
}
