package amendstest_test

import (
	"context"
	"fmt"

	"github.com/amends/amends/amendstest"
	"github.com/amends/amends/inbox"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
)

type Booking struct{ Seat string }

var Book = message.Define[Booking, message.None]("Book")

func ExampleConsumer() {
	t, serverURL := exampleTest() // in a test, its own t and your server
	defer t.Close()
	db := amendstest.Database(t, serverURL)
	_, err := db.Exec(`CREATE TABLE seats (seat text PRIMARY KEY)`)
	check(t, err)

	theatre := amendstest.NewConsumer(t, db, "theatre", func(in *inbox.Inbox) error {
		return inbox.Handle(in, Book, func(ctx context.Context, tx message.Tx, m inbox.Message[Booking]) (message.None, error) {
			result, err := tx.ExecContext(ctx, `INSERT INTO seats VALUES ($1) ON CONFLICT DO NOTHING`, m.Payload.Seat)
			if err != nil {
				return nil, err
			}
			if n, _ := result.RowsAffected(); n == 0 {
				return nil, inbox.Reject("the seat is taken")
			}
			return nil, nil
		})
	})

	fmt.Println(theatre.DeliverTwice(Book.New(Booking{"A1"})).Verdict)
	fmt.Println(theatre.Deliver(Book.New(Booking{"A1"})).Reason)
	rivals := theatre.DeliverConcurrently(Book.New(Booking{"B2"}), Book.New(Booking{"B2"}))
	fmt.Println(min(rivals[0].Verdict, rivals[1].Verdict), "and", max(rivals[0].Verdict, rivals[1].Verdict))
	// Output:
	// applied
	// the seat is taken
	// applied and rejected
}

func ExampleSender() {
	t, serverURL := exampleTest() // in a test, its own t and your server
	defer t.Close()
	db := amendstest.Database(t, serverURL)
	sender := amendstest.NewSender(t, db, outbox.Consumer{Name: "theatre"})
	check(t, outbox.OnRejected(sender.Outbox, Book, func(_ context.Context, _ message.Tx, m outbox.Rejected[Booking]) error {
		fmt.Println("refunding", m.Payload.Seat, "because", m.Reason)
		return nil
	}))

	tx, err := db.Begin()
	check(t, err)
	_, err = sender.Outbox.Send(t.Context(), tx, "theatre", Book.New(Booking{"A1"}))
	check(t, err)
	check(t, tx.Commit())

	sent := sender.Sent()[0]
	fmt.Println(sent.Consumer, sent.Type, string(sent.Payload))
	check(t, sender.Reject(sent, "the seat is taken"))
	// Output:
	// theatre Book {"Seat":"A1"}
	// refunding A1 because the seat is taken
}
