package outbox_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/test/harness"
)

type Order struct {
	Product string
	Amount  int
}

var (
	Sale   = message.Define[Order, message.None]("ProductMessage")
	Placed = message.Define[Order, message.None]("Placed")
)

// The stock is taken with the message, and put back with its rejection.
func Example() {
	ctx, stage := context.Background(), harness.NewStage(`CREATE TABLE stock AS SELECT 10 AS amount`)
	defer stage.Close()
	db, transport := stage.DB, stage.Transport

	out := outbox.New(db, transport, outbox.Config{})
	check(out.Declare(ctx, outbox.Consumer{Name: "sell"}))
	check(outbox.OnRejected(out, Sale, func(ctx context.Context, tx message.Tx, m outbox.Rejected[Order]) error {
		_, err := tx.ExecContext(ctx, `UPDATE stock SET amount = amount + $1`, m.Payload.Amount)
		return err
	}))

	tx, err := db.BeginTx(ctx, nil)
	check(err)
	defer tx.Rollback()
	_, err = tx.ExecContext(ctx, `UPDATE stock SET amount = amount - 3`)
	check(err)
	id, err := out.Send(ctx, tx, "sell", Sale.New(Order{"Teapot", 3}))
	check(err)
	check(tx.Commit())

	stage.Settle(consumer(stage, "sell"), out) // calls Run on both
	status, err := out.Lookup(ctx, "sell", id)
	check(err)
	var stock int
	check(db.QueryRowContext(ctx, `SELECT amount FROM stock`).Scan(&stock))
	fmt.Printf("%s: %s; stock is %d\n", status.Verdict, status.Reason, stock)
	// Output: rejected: only kettles are sold; stock is 10
}

func ExampleOutbox_Revoke() {
	ctx, stage, out, tx := sender()
	defer stage.Close()
	check(outbox.OnRejected(out, Sale, printRejection))
	id, failure := out.Send(ctx, tx, "sell", Sale.New(Order{"Kettle", 1}))
	check(failure)

	err := out.Revoke(ctx, tx, id)
	check(err)
	check(tx.Commit())
	stage.Settle(consumer(stage, "sell"), out)

	tx, err = stage.DB.BeginTx(ctx, nil)
	check(err)
	defer tx.Rollback()
	fmt.Println("too late now:", errors.Is(out.Revoke(ctx, tx, id), outbox.ErrDecided))
	// Output:
	// sell rejected Kettle: revoked by the sender
	// too late now: true
}

func ExampleWait() {
	ctx, stage, out, tx := sender()
	defer stage.Close()
	id, err := out.Send(ctx, tx, "sell", Sale.New(Order{"Teapot", 1}))
	check(err)
	check(tx.Commit())
	stage.Start(consumer(stage, "sell"))
	stage.Start(out)

	result, err := outbox.Wait(ctx, out, Sale, "sell", id)

	if rejected, ok := errors.AsType[*outbox.RejectedError](err); ok {
		fmt.Println(result, rejected.Reason)
	}
	// Output: <nil> only kettles are sold
}

func ExampleDeadline() {
	ctx, stage, out, tx := sender()
	defer stage.Close()
	check(outbox.OnRejected(out, Sale, printRejection))
	order := Order{"Kettle", 1}
	opening, closing := time.Now().Add(-9*time.Hour), time.Now().Add(-time.Hour)

	id, err := out.Send(ctx, tx, "sell", Sale.New(order), outbox.NotBefore(opening), outbox.Deadline(closing))
	check(err)
	check(tx.Commit())

	stage.Settle(consumer(stage, "sell"), out)
	status, err := out.Lookup(ctx, "sell", id)
	check(err)
	fmt.Println("revoked:", status.Revoked)
	// Output:
	// sell rejected Kettle: deadline passed
	// revoked: true
}

func ExampleKey() {
	ctx, stage, out, tx := sender()
	defer stage.Close()
	for _, order := range []Order{{"Kettle", 1}, {"Kettle", 2}, {"Kettle", 3}} {
		_, err := out.Send(ctx, tx, "sell", Sale.New(order), outbox.Key("customer:7"))
		check(err)
	}
	check(tx.Commit())

	in := inbox.New(stage.DB, stage.Transport, inbox.Config{Consumer: "sell"})
	check(inbox.Handle(in, Sale, func(_ context.Context, _ message.Tx, m inbox.Message[Order]) (message.None, error) {
		fmt.Println(m.Key, m.Payload.Amount)
		return nil, nil
	}))
	stage.Settle(in, out)
	// Output:
	// customer:7 1
	// customer:7 2
	// customer:7 3
}

func ExampleOutbox_Publish() {
	ctx, stage, out, tx := sender()
	defer stage.Close()
	order := Order{"Kettle", 1}
	check(out.Declare(ctx, outbox.Consumer{Name: "ledger", Events: []string{Placed.Name()}}))

	err := out.Declare(ctx, outbox.Consumer{Name: "mail", Events: []string{Placed.Name()}})
	check(err)
	id, err := out.Publish(ctx, tx, Placed.New(order))
	check(err)
	check(tx.Commit())

	stage.Settle(consumer(stage, "ledger"), consumer(stage, "mail"), out)
	for _, name := range []string{"ledger", "mail"} {
		status, err := out.Lookup(ctx, name, id)
		check(err)
		fmt.Println(name, status.Verdict)
	}
	// Output:
	// ledger applied
	// mail applied
}

func ExampleListen() {
	ctx, stage, out, tx := sender()
	defer stage.Close()
	order := Order{"Kettle", 1}

	err := outbox.Listen(out, "exchanges", func(_ context.Context, _ message.Tx, d outbox.Decision) error {
		fmt.Println(d.Reference, "was", d.Verdict)
		return nil
	})
	check(err)
	_, err = out.Send(ctx, tx, "sell", Sale.New(order), outbox.ReplyTo("exchanges", "parcel-9"))
	check(err)
	check(tx.Commit())

	stage.Settle(consumer(stage, "sell"), out)
	// Output: parcel-9 was applied
}
