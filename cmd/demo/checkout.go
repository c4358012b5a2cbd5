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
	for i, scene := range []struct {
		title string
		play  step
	}{
		{"An order is reserved, charged for and confirmed", c.success},
		{"A card is declined, and the stock is released", c.decline},
		{"order is killed in mid-saga, and still gives the money back", c.crash},
		{"The books, read from all four databases", c.checkBooks},
	} {
		if err := c.out.pause(ctx); err != nil {
			return err
		}
		c.out.heading(fmt.Sprintf("%d. %s", i+1, scene.title))
		if err := scene.play(ctx); err != nil {
			return err
		}
	}
	return nil
}

// A checkoutDemo is a running examples/checkout.
type checkoutDemo struct {
	*stage
	shop     checkout.Shop
	services map[string]*servers.Process
	// sagas only reads the sagas. The order service runs them.
	sagas    *saga.Engine
	stock    int64
	accepted []string
}

func (c *checkoutDemo) open(ctx context.Context) error {
	if _, err := c.shop.Open(func(name string, env ...string) (db stack.Database, _ []string, err error) {
		if db, err = c.createDatabase(ctx, name); err != nil {
			return db, nil, err
		}
		p, err := c.serve("checkout", name, db, env...)
		if err != nil {
			return db, nil, err
		}
		c.services[name] = p
		c.out.say("%s (pid %d) starts, with a database of its own", name, p.PID())
		return db, []string{p.Listen}, p.WaitReady(ctx)
	}); err != nil {
		return err
	}
	c.sagas, c.instructions = saga.New(c.shop.Order.DB, saga.Config{}), c.thingsToTry
	c.console = consoleSettings{c.shop.Order, []string{"stock=" + c.shop.Stock.URL, "payment=" + c.shop.Payment.URL}, c.backgroundOrder}
	books, err := c.shop.Read(ctx)
	c.stock = books.InStock
	c.out.say("The gateway is a stand-in. There are %d teapots in stock, at %d cents each", c.stock, checkout.Price)
	return err
}

func (c *checkoutDemo) success(ctx context.Context) error {
	return runSteps(ctx, c.place("A1", 2, "good", "home"), c.end("A1", saga.Completed))
}

func (c *checkoutDemo) decline(ctx context.Context) error {
	return runSteps(ctx, c.place("A2", 5, "declined", "home"), c.end("A2", saga.Compensated))
}

func (c *checkoutDemo) crash(ctx context.Context) error {
	const id = "A3"
	order := c.services["order"]
	return runSteps(ctx,
		c.place(id, 3, "hangs-once", "nowhere"),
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
		c.end(id, saga.Compensated),
	)
}

func (c *checkoutDemo) place(id string, quantity int64, card, address string) step {
	return func(ctx context.Context) error {
		c.out.say("Order %s: %d teapots, card %q, address %q", id, quantity, card, address)
		c.accepted = append(c.accepted, id)
		return checkout.Place(ctx, c.services["order"].Listen, id, checkout.Request{Product: "teapot", Quantity: quantity, Card: card, Address: address})
	}
}

// end waits for a saga to finish, and shows its history.
func (c *checkoutDemo) end(id string, want saga.Status) step {
	return func(ctx context.Context) error {
		var instance saga.Instance
		if err := waitFor(ctx, "order "+id+" to end", func() (_ bool, err error) {
			instance, err = c.sagas.Lookup(ctx, "checkout", id)
			return instance.Status.Finished(), err
		}); err != nil {
			return err
		}
		var lines []string
		for _, entry := range instance.History {
			lines = append(lines, c.out.paint(faint, entry.Time.Local().Format("15:04:05.000"))+"  "+entry.String())
		}
		c.out.say("The saga's history:")
		c.out.show(lines)
		if instance.Status != want {
			return fmt.Errorf("order %s is %s, not %s", id, instance.Status, want)
		}
		return c.showRecords(id, "What each service has on record:")(ctx)
	}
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
	violations := books.Audit(c.stock, c.accepted)
	for _, v := range violations {
		c.out.sayIn(red, "✗ %s: %s", v.Subject, v.Detail)
	}
	if len(violations) > 0 {
		return errUnbalanced
	}
	t, tick := books.Totals(), c.out.paint(green, "✓")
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
