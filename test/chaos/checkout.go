package main

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/amends/amends/cmd/demo/checkout"
	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/stack"
	"github.com/amends/amends/test/chaos/faults"
)

type checkoutCommand struct {
	Style *string `enum:"orchestrated,machine,choreographed" help:"One of ${enum}. By default the seed decides."`
}

func (c checkoutCommand) Run(ctx context.Context, cli *commandLine) error {
	styles := []string{checkout.Orchestrated, checkout.Machine, checkout.Choreographed}
	style := cmp.Or(c.Style, &styles[cli.seed()%uint64(len(styles))])
	return cli.run(ctx, &checkouts{Shop: checkout.Shop{Style: *style}})
}

// The pause makes for about 25 checkouts a second while nothing is broken.
const shoppers, shopperPause = 4, 160 * time.Millisecond

// cards has each as often as it is to be drawn.
var cards = []string{
	"good", "good", "good", "good", "good", "good", "good", "good", "good", "good", "good", "good", "good", "good",
	"declined", "declined", "hangs", "hangs-once", "loses-reply", "loses-reply-once",
}

// checkouts is the workload of examples/checkout.
type checkouts struct {
	checkout.Shop
	orderAddrs []string

	mu       sync.Mutex
	accepted []string
}

func (c *checkouts) Open(ctx context.Context, w *faults.World, _ time.Duration) (err error) {
	// A short timeout, so that outages make reservations time out.
	c.orderAddrs, err = c.Shop.Open(func(name string, env ...string) (db stack.Database, addrs []string, err error) {
		if db, err = w.Database(ctx, name); err == nil {
			addrs, err = w.Serve(ctx, "checkout", name, db, env...)
		}
		return db, addrs, err
	}, "CHECKOUT_STOCK_TIMEOUT=3s")
	if err != nil {
		return err
	}
	if _, err := c.Stock.ExecContext(ctx, `UPDATE stock SET quantity = $1`, startingStock); err != nil {
		return err
	}
	return c.watchRarePaths(ctx)
}

func (c *checkouts) Drive(ctx context.Context, random *rand.Rand) {
	var group sync.WaitGroup
	for shopper := range shoppers {
		random := rand.New(rand.NewPCG(random.Uint64(), 0))
		group.Go(func() {
			for n := 0; loop.Sleep(ctx, time.Duration(random.Int64N(int64(2*shopperPause)))); n++ {
				c.order(ctx, random, fmt.Sprintf("%d-%d", shopper, n))
			}
		})
	}
	group.Wait()
}

// order asks until the order is accepted, and now and then once more.
func (c *checkouts) order(ctx context.Context, random *rand.Rand, id string) {
	r := checkout.Request{Product: "teapot", Quantity: 1 + random.Int64N(9), Card: cards[random.IntN(len(cards))], Address: "home"}
	switch random.IntN(20) {
	case 0:
		r.Quantity += startingStock
	case 1, 2:
		r.Address = "nowhere"
	}
	place := func() error {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		return checkout.Place(ctx, c.orderAddrs[random.IntN(len(c.orderAddrs))], id, r)
	}
	for place() != nil {
		if !loop.Sleep(ctx, shopperPause) {
			return
		}
	}
	if random.IntN(10) == 0 {
		_ = place()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.accepted = append(c.accepted, id)
}

func (c *checkouts) Check(ctx context.Context) ([]faults.Total, []stack.Violation, error) {
	books, err := c.Read(ctx)
	if err != nil {
		return nil, nil, err
	}
	t := books.Totals()
	return []faults.Total{
		{Name: c.Style + " checkouts", Count: len(books.Orders)},
		{Name: "completed", Count: t.Completed},
		{Name: "compensated", Count: t.Compensated},
		{Name: "refunded", Count: t.Refunded},
		{Name: "teapots sold", Count: int(t.Sold)},
		{Name: "cents taken", Count: int(t.Cents)},
	}, books.Audit(startingStock, c.accepted), nil
}
