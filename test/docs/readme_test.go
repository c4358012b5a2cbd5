package docs_test

import (
	"context"
	"fmt"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/saga"
	"github.com/amends/amends/test/harness"
)

type Order struct {
	Product, Hold string
	Amount        int
}

type Receipt struct{ Sold int }

var Sale = message.Define[Order, Receipt]("ProductMessage") // shared by both services

func Example_readmeMessage() {
	ctx, stage := context.Background(), harness.NewStage()
	defer stage.Close()
	out := outbox.New(stage.DB, stage.Transport, outbox.Config{})
	in := inbox.New(stage.DB, stage.Transport, inbox.Config{Consumer: "sell"})
	harness.Must(stage, out.Declare(ctx, outbox.Consumer{Name: "sell"}))
	restock := func(_ context.Context, _ message.Tx, o Order) error {
		fmt.Println("restocked", o.Product)
		return nil
	}
	recordSale := func(_ context.Context, _ message.Tx, o Order) (Receipt, error) { return Receipt{o.Amount}, nil }

	// The sender says how to make amends.
	err := outbox.OnRejected(out, Sale, func(ctx context.Context, tx message.Tx, m outbox.Rejected[Order]) error {
		return restock(ctx, tx, m.Payload)
	})
	harness.Must(stage, err)

	// The consumer. Nil applies, inbox.Reject rejects, and any other error is retried.
	err = inbox.Handle(in, Sale, func(ctx context.Context, tx message.Tx, m inbox.Message[Order]) (Receipt, error) {
		if m.Payload.Amount <= 0 {
			return Receipt{}, inbox.Reject("the amount must be positive")
		}
		return recordSale(ctx, tx, m.Payload)
	})
	harness.Must(stage, err)

	for _, order := range []Order{{Product: "Kettle", Amount: 2}, {Product: "Teapot"}} {
		tx := harness.Begin(stage, stage.DB)
		// The sender, in its own transaction. There is nothing to call after the commit.
		id, err := out.Send(ctx, tx, "sell", Sale.New(order))
		harness.Must(stage, err)
		harness.Must(stage, tx.Commit())
		defer func() {
			status, err := out.Lookup(ctx, "sell", id)
			harness.Must(stage, err)
			fmt.Println(order.Product, "was", status.Verdict)
		}()
	}
	stage.Settle(in, out)
	// Unordered output:
	// Kettle was applied
	// Teapot was rejected
	// restocked Teapot
}

func Example_readmeSaga() {
	ctx, stage := context.Background(), harness.NewStage()
	defer stage.Close()
	out := outbox.New(stage.DB, stage.Transport, outbox.Config{})
	in := inbox.New(stage.DB, stage.Transport, inbox.Config{Consumer: "stock"})
	harness.Must(stage, out.Declare(ctx, outbox.Consumer{Name: "stock"}))
	var (
		Reserve = message.Define[string, string]("Reserve")
		Release = message.Define[string, message.None]("Release")
	)
	harness.Must(stage, inbox.Handle(in, Reserve, func(_ context.Context, _ message.Tx, m inbox.Message[string]) (string, error) {
		return "a held " + m.Payload, nil
	}))
	harness.Must(stage, inbox.Handle(in, Release, func(_ context.Context, _ message.Tx, m inbox.Message[string]) (message.None, error) {
		fmt.Println("release", m.Payload)
		return nil, nil
	}))
	call := func(name string) func(context.Context, saga.Attempt, *Order) error {
		return func(context.Context, saga.Attempt, *Order) error {
			fmt.Println(name)
			return nil
		}
	}
	charge, refund := call("charge"), call("refund")
	item, hold := func(o Order) string { return o.Product }, func(o Order) string { return o.Hold }
	keepHold := func(o *Order, hold string) { o.Hold = hold }
	confirm := func(context.Context, message.Tx, *Order) error { return saga.Reject("we do not deliver there") }

	checkout := saga.Steps[Order]{Name: "checkout", Steps: []saga.Step[Order]{
		{Name: "reserve", Do: saga.Remote("stock", Reserve, item, keepHold), Undo: saga.Remote("stock", Release, hold, nil)},
		{Name: "charge", Do: saga.Call(charge), Undo: saga.Call(refund)},
		{Name: "confirm", Do: saga.Local(confirm)},
	}}

	engine := saga.New(stage.DB, saga.Config{Outbox: out})
	registered, err := saga.Register(ctx, engine, checkout)
	harness.Must(stage, err)
	tx := harness.Begin(stage, stage.DB)
	_, err = registered.Start(ctx, tx, "order-1", Order{Product: "Kettle"})
	harness.Must(stage, err)
	harness.Must(stage, tx.Commit())
	stage.Start(in, out, engine)
	harness.Await(stage, stage.DB, 1, `SELECT count(*) FROM amends.sagas WHERE status = 'compensated'`)
	// Output:
	// charge
	// refund
	// release a held Kettle
}
