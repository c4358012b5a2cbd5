package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/google/uuid"

	shopapp "github.com/amends/amends/apps/shop"
	"github.com/amends/amends/tables"
)

type ordersCommand struct{}

func (ordersCommand) Run(ctx context.Context, st *stage) error {
	s, err := openShop(ctx, st)
	if err != nil {
		return err
	}
	return s.playScenes(ctx, []scene{
		{"One order, step by step", s.oneOrder},
		{"A rejected order gets its stock back", s.rejectedOrder},
		{"sell is killed, and orders keep coming", s.sellKilled},
		{"Redis is killed in the middle of a burst", s.redisKilled},
		{"The books, read from both databases", s.checkBooks},
	})
}

func (s *shop) oneOrder(ctx context.Context) error {
	s.out.say("The apps are paused in turn, so that each step can be seen")
	return s.follow(ctx, &watchedOrder{
		order:      order{product, 2, goodCustomer},
		showFrames: true,
		decided:    "sell commits its verdict and the sale together",
		settled:    "reserve receives the verdict and deletes the message",
	})
}

func (s *shop) rejectedOrder(ctx context.Context) error {
	return s.follow(ctx, &watchedOrder{
		order:   order{product, 5, blockedCustomer},
		decided: "sell commits a rejection, and no sale",
		settled: "reserve restocks and deletes the message, in one transaction",
	})
}

// A watchedOrder is one order, shown at each of its three commits.
type watchedOrder struct {
	shop             *shop
	order            order
	showFrames       bool
	decided, settled string // What to say at the second and third commits.

	id             uuid.UUID
	sends, replies *subscriber
}

func (s *shop) follow(ctx context.Context, w *watchedOrder) (err error) {
	w.shop = s
	if w.sends, err = subscribe(ctx, s.redis.URL(), shopapp.SendChannel); err != nil {
		return err
	}
	defer w.sends.close()
	if w.replies, err = subscribe(ctx, s.redis.URL(), shopapp.ReplyChannel); err != nil {
		return err
	}
	defer w.replies.close()
	return steps(w.send, s.out.pause, w.decide, s.out.pause, w.settle)(ctx)
}

func (w *watchedOrder) send(ctx context.Context) (err error) {
	if err := w.shop.sell.Freeze(); err != nil {
		return err
	}
	if w.id, err = w.shop.place(ctx, w.order); err != nil {
		return err
	}
	w.shop.out.say("Customer %d orders %d %ss: POST /orders answers 202", w.order.Customer, w.order.Amount, product)
	w.shop.out.say("reserve commits the deduction and a message together")
	if err := w.shop.showTables(ctx); err != nil {
		return err
	}
	return w.showFrame(ctx, w.sends, "The message goes out on")
}

func (w *watchedOrder) decide(ctx context.Context) error {
	// Freeze the worker too, since it could also settle the order.
	if err := errors.Join(w.shop.reserve.Freeze(), w.shop.worker.Freeze(), w.shop.sell.Thaw()); err != nil {
		return err
	}
	thawed := time.Now()
	err := waitFor(ctx, "sell's verdict", func() (bool, error) {
		// After a long pause sell subscribes again and misses the frame. The processes that would
		// resend it are paused now.
		if time.Since(thawed) > time.Second {
			if err := w.sends.repeat(ctx); err != nil {
				return false, err
			}
		}
		verdicts, err := tables.ListProductMessageApply(ctx, w.shop.sellDB)
		return slices.ContainsFunc(verdicts, func(v tables.ProductMessageApply) bool { return v.MessageID == w.id }), err
	})
	if err != nil {
		return err
	}
	w.shop.out.say("%s", w.decided)
	if err := w.shop.showTables(ctx); err != nil {
		return err
	}
	return w.showFrame(ctx, w.replies, "The verdict comes back on")
}

func (w *watchedOrder) settle(ctx context.Context) error {
	if err := errors.Join(w.shop.reserve.Thaw(), w.shop.worker.Thaw()); err != nil {
		return err
	}
	err := waitFor(ctx, "the order to settle", func() (bool, error) {
		counts, err := w.shop.countOrders(ctx)
		return counts.waiting == 0, err
	})
	if err != nil {
		return err
	}
	w.shop.out.say("%s", w.settled)
	return w.shop.showTables(ctx)
}

// showFrame waits for the order's frame to pass through Redis.
func (w *watchedOrder) showFrame(ctx context.Context, sub *subscriber, what string) error {
	frame, err := sub.await(ctx, w.id)
	if err != nil {
		return err
	}
	w.shop.out.say("%s %s", what, sub.channel)
	if w.showFrames {
		w.shop.out.quote(frame)
	}
	return nil
}
