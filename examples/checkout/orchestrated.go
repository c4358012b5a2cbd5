package main

import (
	"context"
	"time"

	"github.com/amends/amends/outbox"
	"github.com/amends/amends/saga"
)

// steps is the checkout as a list. When a step fails, the engine undoes those
// before it, last first.
func steps(timeout time.Duration) saga.Steps[Order] {
	order := func(o Order) Order { return o }
	reservation := func(o Order) Reservation { return o.Reservation }
	keep := func(o *Order, r Reservation) { o.Reservation = r }

	return saga.Steps[Order]{Name: "checkout", Steps: []saga.Step[Order]{{
		Name:    "reserve",
		Do:      saga.Remote("stock", Reserve, order, keep),
		Undo:    saga.Remote("stock", Release, reservation, nil),
		Timeout: timeout,
	}, {
		Name: "charge",
		Do:   saga.Remote("payment", Charge, order, nil),
		Undo: saga.Remote("payment", Refund, order, nil),
	}, {
		Name: "confirm",
		Do:   saga.Local(confirm),
	}}}
}

func orchestratedOrder(ctx context.Context, s *service) (flow, error) {
	checkout, err := saga.Register(ctx, s.client.Sagas, steps(s.StockTimeout))
	start := func(ctx context.Context, tx outbox.Tx, o Order) error {
		_, err := checkout.Start(ctx, tx, o.ID, o)
		return err
	}
	return flow{start, sagaStatus(checkout)}, err
}
