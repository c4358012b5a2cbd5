package snippets

import (
	"context"
	"database/sql"
	"testing"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/saga"
)

type Order struct {
	Product string
	Amount  int
	Hold    int
}

type Receipt struct{ Number int }

var Sale = message.Define[Order, Receipt]("ProductMessage") // shared by both services

func TestASaleIsAppliedOrRestocked(t *testing.T) {
	s := newService(t, "sell")
	out, in := s.out, s.in
	restock := func(_ context.Context, _ message.Tx, o Order) error { s.Println("restock", o.Product); return nil }
	recordSale := func(context.Context, message.Tx, Order) (Receipt, error) { return Receipt{7}, nil }

	// The sender says how to make amends.
	err := outbox.OnRejected(out, Sale, func(ctx context.Context, tx message.Tx, m outbox.Rejected[Order]) error {
		return restock(ctx, tx, m.Payload)
	})
	check(t, err)

	// The consumer. Nil applies, inbox.Reject rejects, and any other error is retried.
	err = inbox.Handle(in, Sale, func(ctx context.Context, tx message.Tx, m inbox.Message[Order]) (Receipt, error) {
		if m.Payload.Amount <= 0 {
			return Receipt{}, inbox.Reject("the amount must be positive")
		}
		return recordSale(ctx, tx, m.Payload)
	})
	check(t, err)
	check(t, outbox.OnApplied(out, Sale, func(_ context.Context, _ message.Tx, m outbox.Applied[Order, Receipt]) error {
		s.Println("sold", m.Payload.Product, m.Result.Number)
		return nil
	}))
	s.run()
	send := func(order Order) {
		s.commit(func(ctx context.Context, tx *sql.Tx) error {
			_, err := out.Send(ctx, tx, "sell", Sale.New(order))
			return err
		})
	}

	send(Order{Product: "kettle", Amount: 1})
	s.expect(t, "sold kettle 7")
	send(Order{Product: "teapot"})
	s.expect(t, "sold kettle 7", "restock teapot")
}

func TestASagaUndoesItsStepsInReverse(t *testing.T) {
	s := newService(t, "stock")
	var (
		Reserve  = message.Define[string, int]("Reserve")
		Release  = message.Define[int, message.None]("Release")
		item     = func(o Order) string { return o.Product }
		hold     = func(o Order) int { return o.Hold }
		keepHold = func(o *Order, hold int) { o.Hold = hold }
		charge   = func(context.Context, saga.Attempt, *Order) error { s.Println("charge"); return nil }
		refund   = func(context.Context, saga.Attempt, *Order) error { s.Println("refund"); return nil }
		confirm  = func(context.Context, message.Tx, *Order) error { return saga.Reject("no courier") }
	)
	check(t, inbox.Handle(s.in, Reserve, func(_ context.Context, _ message.Tx, m inbox.Message[string]) (int, error) {
		s.Println("reserve", m.Payload)
		return 9, nil
	}))
	check(t, inbox.Handle(s.in, Release, func(_ context.Context, _ message.Tx, m inbox.Message[int]) (message.None, error) {
		s.Println("release", m.Payload)
		return nil, nil
	}))

	checkout := saga.Steps[Order]{Name: "checkout", Steps: []saga.Step[Order]{
		{Name: "reserve", Do: saga.Remote("stock", Reserve, item, keepHold), Undo: saga.Remote("stock", Release, hold, nil)},
		{Name: "charge", Do: saga.Call(charge), Undo: saga.Call(refund)},
		{Name: "confirm", Do: saga.Local(confirm)},
	}}

	registered, err := saga.Register(t.Context(), s.engine, checkout)
	check(t, err)
	s.run(s.engine.Run)
	s.commit(func(ctx context.Context, tx *sql.Tx) error {
		_, err := registered.Start(ctx, tx, "order-1", Order{Product: "kettle"})
		return err
	})
	s.expect(t, "reserve kettle", "charge", "refund", "release 9")
}
