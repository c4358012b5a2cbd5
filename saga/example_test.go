package saga_test

import (
	"context"
	"fmt"
	"time"

	"github.com/amends/amends/message"
	"github.com/amends/amends/saga"
	"github.com/amends/amends/test/harness"
)

// The second step is rejected, so the first is undone.
func Example() {
	ctx, stage := context.Background(), harness.NewStage(`CREATE TABLE seats (seat text)`)
	defer stage.Close()
	run := func(statement string) saga.Action[string] {
		return saga.Local(func(ctx context.Context, tx message.Tx, seat *string) error {
			_, err := tx.ExecContext(ctx, statement, *seat)
			return err
		})
	}
	pay := saga.Call(func(context.Context, saga.Attempt, *string) error { return saga.Reject("the card was declined") })

	engine := saga.New(stage.DB, saga.Config{}) // with an Outbox, for remote steps
	booking, err := saga.Register(ctx, engine, saga.Steps[string]{Name: "booking", Steps: []saga.Step[string]{
		{Name: "hold", Do: run(`INSERT INTO seats VALUES ($1)`), Undo: run(`DELETE FROM seats WHERE seat = $1`)},
		{Name: "pay", Do: pay},
	}})
	if err != nil {
		panic(err)
	}
	stage.Start(engine) // calls Run

	tx, err := stage.DB.BeginTx(ctx, nil)
	if err != nil {
		panic(err)
	}
	defer tx.Rollback()
	if _, err := booking.Start(ctx, tx, "booking-1", "A1"); err != nil {
		panic(err)
	}
	if err := tx.Commit(); err != nil {
		panic(err)
	}

	var instance saga.Instance
	for ; !instance.Status.Finished(); time.Sleep(5 * time.Millisecond) {
		if instance, _, err = booking.Lookup(ctx, "booking-1"); err != nil {
			panic(err)
		}
	}
	for _, entry := range instance.History {
		fmt.Println(entry)
	}
	// Output:
	// started
	// hold done
	// pay rejected: the card was declined
	// turned round: pay was rejected: the card was declined
	// undo hold done
	// compensated
}

func ExampleSteps() {
	type Trip struct{ Flight, Seat string }
	var (
		Book   = message.Define[string, string]("BookSeat")
		Unbook = message.Define[string, message.None]("FreeSeat")
	)
	trip := saga.Steps[Trip]{Name: "trip", Steps: []saga.Step[Trip]{
		{
			Name:    "book",
			Do:      saga.Remote("airline", Book, func(t Trip) string { return t.Flight }, func(t *Trip, seat string) { t.Seat = seat }),
			Undo:    saga.Remote("airline", Unbook, func(t Trip) string { return t.Seat }, nil),
			Timeout: time.Minute,
		},
		{
			Name: "issue",
			Do: saga.Local(func(ctx context.Context, tx message.Tx, t *Trip) error {
				_, err := tx.ExecContext(ctx, `INSERT INTO tickets VALUES ($1, $2)`, t.Flight, t.Seat)
				return err
			}),
		},
	}}

	// A service would pass it to saga.Register, which checks it too.
	plan, err := saga.Check(trip)
	if err != nil {
		panic(err)
	}
	for _, edge := range plan.Graph().Edges {
		fmt.Printf("%s > %s %q\n", edge.From, edge.To, edge.Label)
	}
	// Output:
	// book > issue ""
	// book > compensated "no effect"
	// undo book > compensated ""
	// book > undo book "applied too late"
	// issue > completed ""
	// issue > undo book "no effect"
}

func ExampleMachine() {
	type Invoice struct{ Number string }
	var (
		Issued = message.Define[Invoice, message.None]("InvoiceIssued")
		Paid   = message.Define[Invoice, message.None]("InvoicePaid")
	)
	number := func(i Invoice) string { return i.Number }

	_, err := saga.Check(saga.Machine[Invoice]{
		Name:   "invoice",
		Events: []saga.Event{saga.StartOn(Issued, number), saga.Correlate(Paid, number)},
		States: []saga.State[Invoice]{
			{Name: "open", On: []saga.Transition[Invoice]{
				saga.On[Invoice](Paid, nil).To("paid"),
				saga.OnTimeout[Invoice](30*24*time.Hour, nil).To("overdue"),
			}},
			{Name: "overdue"},
			{Name: "paid", Status: saga.Completed},
		},
	})
	fmt.Println(err)
	// Output: saga "invoice": state "overdue": there is no way to finish from it
}
