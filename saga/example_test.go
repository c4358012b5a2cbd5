package saga_test

import (
	"context"
	"fmt"
	"time"

	"github.com/amends/amends/message"
	"github.com/amends/amends/saga"
)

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
