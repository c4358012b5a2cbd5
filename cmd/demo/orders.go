package main

import (
	"context"
	"errors"
	"fmt"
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
	scenes := []struct {
		title string
		play  step
	}{
		{"One order, step by step", s.oneOrder},
		{"A rejected order gets its stock back", s.rejectedOrder},
		{"sell is killed, and orders keep coming", s.sellKilled},
		{"Redis is killed in the middle of a burst", s.redisKilled},
		{"The books, read from both databases", s.checkBooks},
	}
	for i, scene := range scenes {
		if err := s.out.pause(ctx); err != nil {
			return err
		}
		s.out.heading(fmt.Sprintf("%d. %s", i+1, scene.title))
		if err := scene.play(ctx); err != nil {
			return err
		}
	}
	return nil
}

// A step is a part of a story.
type step func(context.Context) error

// runSteps runs steps until one fails.
func runSteps(ctx context.Context, steps ...step) error {
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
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

func (s *shop) follow(ctx context.Context, j *watchedOrder) (err error) {
	j.shop = s
	if j.sends, err = subscribe(ctx, s.redis.URL(), shopapp.SendChannel); err != nil {
		return err
	}
	defer j.sends.close()
	if j.replies, err = subscribe(ctx, s.redis.URL(), shopapp.ReplyChannel); err != nil {
		return err
	}
	defer j.replies.close()
	return runSteps(ctx, j.send, s.out.pause, j.decide, s.out.pause, j.settle)
}

func (j *watchedOrder) send(ctx context.Context) (err error) {
	if err := j.shop.sell.Freeze(); err != nil {
		return err
	}
	if j.id, err = j.shop.place(ctx, j.order); err != nil {
		return err
	}
	j.shop.out.say("Customer %d orders %d %ss: POST /orders answers 202", j.order.Customer, j.order.Amount, product)
	j.shop.out.say("reserve commits the deduction and a message together")
	if err := j.shop.showTables(ctx); err != nil {
		return err
	}
	return j.showFrame(ctx, j.sends, "The message goes out on")
}

func (j *watchedOrder) decide(ctx context.Context) error {
	// Freeze the worker too, since it could also settle the order.
	if err := errors.Join(j.shop.reserve.Freeze(), j.shop.worker.Freeze(), j.shop.sell.Thaw()); err != nil {
		return err
	}
	thawed := time.Now()
	err := waitFor(ctx, "sell's verdict", func() (bool, error) {
		// After a long pause sell subscribes again and misses the frame. The processes that would
		// resend it are paused now.
		if time.Since(thawed) > time.Second {
			if err := j.sends.repeat(ctx); err != nil {
				return false, err
			}
		}
		verdicts, err := tables.ListProductMessageApply(ctx, j.shop.sellDB)
		return slices.ContainsFunc(verdicts, func(v tables.ProductMessageApply) bool { return v.MessageID == j.id }), err
	})
	if err != nil {
		return err
	}
	j.shop.out.say("%s", j.decided)
	if err := j.shop.showTables(ctx); err != nil {
		return err
	}
	return j.showFrame(ctx, j.replies, "The verdict comes back on")
}

func (j *watchedOrder) settle(ctx context.Context) error {
	if err := errors.Join(j.shop.reserve.Thaw(), j.shop.worker.Thaw()); err != nil {
		return err
	}
	err := waitFor(ctx, "the order to settle", func() (bool, error) {
		t, err := j.shop.countOrders(ctx)
		return t.waiting == 0, err
	})
	if err != nil {
		return err
	}
	j.shop.out.say("%s", j.settled)
	return j.shop.showTables(ctx)
}

// showFrame waits for the order's frame to pass through Redis.
func (j *watchedOrder) showFrame(ctx context.Context, t *subscriber, what string) error {
	frame, err := t.await(ctx, j.id)
	if err != nil {
		return err
	}
	j.shop.out.say("%s %s", what, t.channel)
	if j.showFrames {
		j.shop.out.quote(frame)
	}
	return nil
}
