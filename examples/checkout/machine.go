package main

import (
	"context"
	"errors"
	"time"

	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/saga"
)

type (
	turn        = saga.Turn[Order]
	transitions = []saga.Transition[Order]
)

// machine is the checkout as states. Every transition is written out, those that compensate too.
func machine(timeout time.Duration) saga.Machine[Order] {
	return saga.Machine[Order]{
		Name:   "checkout-machine",
		Events: []saga.Event{saga.StartOn(Placed, func(o Order) string { return o.ID })},
		States: []saga.State[Order]{
			{Name: "new", On: transitions{
				saga.On(Placed, keepOrder).To("reserving"),
			}},
			{Name: "reserving", Enter: send("stock", Reserve), On: transitions{
				saga.OnApplied(Reserve, keepReservation).To("charging"),
				saga.OnRejected[Order](Reserve, nil).To("failed"),
				saga.OnTimeout(timeout, revokeReserve),
			}},
			{Name: "charging", Enter: send("payment", Charge), On: transitions{
				saga.OnApplied(Charge, tryToConfirm).To("confirmed", "refunding"),
				saga.OnRejected[Order](Charge, nil).To("releasing"),
			}},
			{Name: "confirmed", Status: saga.Completed},

			{Name: "refunding", Status: saga.Compensating, Enter: send("payment", Refund), On: transitions{
				saga.OnApplied[Order](Refund, nil).To("releasing"),
			}},
			{Name: "releasing", Status: saga.Compensating, Enter: sendRelease, On: transitions{
				saga.OnApplied[Order](Release, nil).To("failed"),
			}},
			{Name: "failed", Status: saga.Compensated},
		},
	}
}

func send[R any](consumer string, command message.Type[Order, R]) func(context.Context, *turn) error {
	return func(_ context.Context, t *turn) error {
		t.Send(consumer, command.New(*t.Data))
		return nil
	}
}

func sendRelease(_ context.Context, t *turn) error {
	t.Send("stock", Release.New(t.Data.Reservation))
	return nil
}

func keepOrder(_ context.Context, t *turn, o Order) error {
	*t.Data = o
	return nil
}

func keepReservation(_ context.Context, t *turn, m outbox.Applied[Order, Reservation]) error {
	t.Data.Reservation = m.Result
	return nil
}

// revokeReserve stays in its state, since the verdict may still be either.
func revokeReserve(_ context.Context, t *turn) error {
	t.Revoke(Reserve.Name())
	return nil
}

func tryToConfirm(ctx context.Context, t *turn, _ outbox.Applied[Order, message.None]) error {
	err := confirm(ctx, t.Tx, t.Data)
	if errors.Is(err, errNoCourier) {
		t.Data.Reason = err.Error()
		t.Goto("refunding")
		return nil
	}
	return err
}

func machineOrder(ctx context.Context, s *service) (flow, error) {
	checkout, err := saga.Register(ctx, s.client.Sagas, machine(s.StockTimeout))
	start := func(ctx context.Context, tx outbox.Tx, o Order) error {
		return s.client.Sagas.Deliver(ctx, tx, Placed.New(o))
	}
	return flow{start, sagaStatus(checkout)}, err
}
