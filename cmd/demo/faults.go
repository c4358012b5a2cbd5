package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

func (s *shop) sellKilled(ctx context.Context) error {
	s.out.sayIn(red, "kill -9 %d: sell is gone", s.sell.PID())
	s.sell.Kill()

	b := s.newBurst(200, time.Second)
	if err := b.place(ctx, nil); err != nil {
		return err
	}
	if err := b.sayBacklog(ctx, "Nobody received them"); err != nil {
		return err
	}
	if err := s.out.pause(ctx); err != nil {
		return err
	}
	if err := s.sell.Start(); err != nil {
		return err
	}
	if err := s.sell.WaitReady(ctx); err != nil {
		return err
	}
	s.out.sayIn(green, "sell is back (pid %d), and the worker's resend job takes over", s.sell.PID())
	return b.drain(ctx)
}

func (s *shop) redisKilled(ctx context.Context) error {
	b := s.newBurst(1200, 3*time.Second)
	s.out.say("%d orders are coming, one in %d from the blocked customer", b.total, blockedEvery)
	err := b.place(ctx, map[int]step{
		b.total / 3: func(context.Context) error {
			s.redis.Kill()
			s.out.sayIn(red, "kill -9: Redis is gone, with all that was in it")
			return nil
		},
		b.total * 3 / 4: func(ctx context.Context) error {
			if err := b.sayBacklog(ctx, "Orders still succeed"); err != nil {
				return err
			}
			if err := s.redis.Start(); err != nil {
				return err
			}
			s.out.sayIn(green, "Redis is back, empty; no app is restarted")
			return nil
		},
	})
	if err != nil {
		return err
	}
	return b.drain(ctx)
}

// blockedEvery is how often a burst has an order that will be rejected.
const blockedEvery = 20

// A burst is many orders, spread over some time and shown as a progress bar.
type burst struct {
	shop     *shop
	total    int
	interval time.Duration
	before   int // Orders accepted before it began.
}

func (s *shop) newBurst(total int, over time.Duration) *burst {
	return &burst{shop: s, total: total, interval: over / time.Duration(total), before: len(s.accepted)}
}

// place places the orders. Before the nth it runs events[n], if there is one, while earlier
// orders are still in flight.
func (b *burst) place(ctx context.Context, events map[int]step) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(callers + 1) // One more for the dispatcher.
	group.Go(func() error {
		start := time.Now()
		for n := range b.total {
			if err := b.beforeOrder(ctx, n, events[n]); err != nil {
				return err
			}
			if err := sleep(ctx, time.Until(start.Add(time.Duration(n)*b.interval))); err != nil {
				return err
			}
			group.Go(func() error {
				_, err := b.shop.place(ctx, nthOrder(n))
				return err
			})
		}
		return nil
	})
	return group.Wait()
}

// beforeOrder runs the event, if any, and now and then redraws the progress bar.
func (b *burst) beforeOrder(ctx context.Context, n int, event step) error {
	if event != nil {
		return event(ctx)
	}
	if n%20 != 19 {
		return nil
	}
	counts, err := b.shop.countOrders(ctx)
	if err == nil {
		b.shop.out.progress(b.bar(counts))
	}
	return err
}

func nthOrder(n int) order {
	o := order{Product: product, Amount: int64(1 + n%3), Customer: int64(100 + n)}
	if n%blockedEvery == 0 {
		o.Customer = blockedCustomer
	}
	return o
}

func (b *burst) sayBacklog(ctx context.Context, lead string) error {
	counts, err := b.shop.countOrders(ctx)
	if err == nil {
		b.shop.out.say("%s: %d rows wait safely in product_message", lead, counts.waiting)
	}
	return err
}

// drain waits until every order has settled.
func (b *burst) drain(ctx context.Context) error {
	return waitFor(ctx, "product_message to empty", func() (bool, error) {
		counts, err := b.shop.countOrders(ctx)
		if err != nil {
			return false, err
		}
		if counts.waiting > 0 {
			b.shop.out.progress(b.bar(counts))
			return false, nil
		}
		b.shop.out.say("%s", b.bar(counts))
		b.shop.out.say("product_message is empty again")
		return true, nil
	})
}

func (b *burst) bar(counts orderCounts) string {
	const width = 30
	settled := max(0, counts.settled-b.before)
	done, placed := width*settled/b.total, width*(settled+counts.waiting)/b.total
	return fmt.Sprintf("%s%s%s %4d settled, %4d waiting",
		b.shop.out.paint(green, strings.Repeat("█", done)),
		b.shop.out.paint(red, strings.Repeat("▒", placed-done)),
		b.shop.out.paint(faint, strings.Repeat("·", max(0, width-placed))),
		settled, counts.waiting)
}
