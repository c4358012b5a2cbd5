package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/amends/amends/cmd/demo/checkout"
	"github.com/amends/amends/internal/servers"
	"github.com/amends/amends/internal/stack"
	"github.com/amends/amends/saga"
)

type checkoutCommand struct{}

func (checkoutCommand) Run(ctx context.Context, st *stage) error {
	c := &checkoutDemo{stage: st, shop: checkout.Shop{Style: checkout.Orchestrated}, services: map[string]*servers.Process{}}
	if err := c.open(ctx); err != nil {
		return err
	}
	return c.playScenes(ctx, []scene{
		{"An order is reserved, charged for and confirmed", steps(c.place("A1", 2, "good", "home"), c.end("A1", saga.Completed))},
		{"A card is declined, and the stock is released", steps(c.place("A2", 5, "declined", "home"), c.end("A2", saga.Compensated))},
		{"order is killed in mid-saga, and still gives the money back", steps(
			c.place("A3", 3, "hangs-once", "nowhere"), c.crash("A3"), c.end("A3", saga.Compensated))},
		{"The books, read from all four databases", c.checkBooks},
	})
}

// A checkoutDemo is a running examples/checkout.
type checkoutDemo struct {
	*stage
	shop     checkout.Shop
	services map[string]*servers.Process
	stock    int64
	accepted []string
}

func (c *checkoutDemo) open(ctx context.Context) error {
	_, err := c.shop.Open(func(name string, env ...string) (stack.Database, []string, error) {
		db, p, err := c.startService(ctx, "checkout", name, env...)
		if err != nil {
			return db, nil, err
		}
		c.services[name] = p
		return db, []string{p.Listen}, nil
	})
	if err != nil {
		return err
	}
	c.instructions = c.thingsToTry
	c.console = consoleSettings{c.shop.Order, []string{"stock=" + c.shop.Stock.URL, "payment=" + c.shop.Payment.URL}, c.backgroundOrder}
	books, err := c.shop.Read(ctx)
	c.stock = books.InStock
	c.out.say("The gateway is a stand-in. There are %d teapots in stock, at %d cents each", c.stock, checkout.Price)
	return err
}

// crash kills the order service while an order's charge hangs, and starts it again once the order is paid.
func (c *checkoutDemo) crash(id string) step {
	order := c.services["order"]
	return steps(
		func(ctx context.Context) error {
			return waitFor(ctx, "the gateway to hang", func() (bool, error) {
				return strings.Contains(c.services["gateway"].Log(), "hanging"), nil
			})
		},
		func(ctx context.Context) error {
			order.Kill()
			c.out.sayIn(red, "kill -9: order is gone, while the gateway hangs on its charge")
			return waitFor(ctx, "the payment", func() (paid bool, err error) {
				err = c.shop.Payment.QueryRowContext(ctx, `SELECT EXISTS (SELECT FROM payments WHERE order_id = $1)`, id).Scan(&paid)
				return paid, err
			})
		},
		c.showRecords(id, "payment tries again and takes the money, but the reply is lost"),
		c.out.pause,
		func(context.Context) error {
			err := order.Start()
			c.out.say("order is back (pid %d), and goes on from what its database says", order.PID())
			return err
		},
	)
}

func (c *checkoutDemo) place(id string, quantity int64, card, address string) step {
	return func(ctx context.Context) error {
		c.out.say("Order %s: %d teapots, card %q, address %q", id, quantity, card, address)
		c.accepted = append(c.accepted, id)
		return checkout.Place(ctx, c.services["order"].Listen, id, checkout.Request{Product: "teapot", Quantity: quantity, Card: card, Address: address})
	}
}

func (c *checkoutDemo) end(id string, want saga.Status) step {
	return steps(c.awaitSaga(c.shop.Order, "checkout", id, want), c.showRecords(id, "What each service has on record:"))
}

func (c *checkoutDemo) showRecords(id, caption string) step {
	return func(ctx context.Context) error {
		books, err := c.shop.Read(ctx)
		if err != nil {
			return err
		}
		o := cmp.Or(books.Orders[id], new(checkout.Order))
		row := func(service, unit string, entries []checkout.Entry) string {
			var texts []string
			for _, e := range entries {
				texts = append(texts, fmt.Sprintf("%d %s %s", e.Amount, unit, e.Status))
			}
			return fmt.Sprintf("%-8s %s", service, strings.Join(texts, ", "))
		}
		c.out.say("%s", caption)
		c.out.show([]string{
			"order    " + string(o.Status),
			row("stock", "teapots", o.Reservations), row("payment", "cents", o.Payments), row("gateway", "cents", o.Charges),
		})
		return nil
	}
}

func (c *checkoutDemo) checkBooks(ctx context.Context) error {
	books, err := c.shop.Read(ctx)
	if err != nil {
		return err
	}
	if err := c.reportViolations(books.Audit(c.stock, c.accepted)); err != nil {
		return err
	}
	t := books.Totals()
	tick := c.out.paint(green, "✓")
	c.out.say("%s %d orders: %d completed, %d compensated", tick, len(books.Orders), t.Completed, t.Compensated)
	c.out.say("%s %d in stock at the start = %d left + %d sold", tick, c.stock, books.InStock, t.Sold)
	c.out.say("%s %d cents at the gateway = %d sold × %d", tick, t.Cents, t.Sold, checkout.Price)
	c.out.sayIn(bold, "The books balance.")
	return nil
}

func (c *checkoutDemo) thingsToTry() string {
	return fmt.Sprintf(`# Paste into another terminal:
export AMENDS_DATABASE_URL=%s
export AMENDS_REDIS_URL=%s
export ORDER_URL=http://%s
export PATH=%s:"$PATH"

# Try the cards declined, hangs, hangs-once, loses-reply and loses-reply-once:
curl -X PUT "$ORDER_URL/orders/B1" -d '{"product":"teapot","quantity":1,"card":"loses-reply","address":"home"}'
curl "$ORDER_URL/orders/B1"
worker sagas show checkout B1
worker sagas graph checkout
`, shellQuote(c.shop.Order.URL), c.redis.URL(), c.services["order"].Listen, shellQuote(c.stack.Bin))
}
