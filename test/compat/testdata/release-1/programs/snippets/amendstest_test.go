package snippets

import (
	"context"
	"testing"

	"github.com/amends/amends/amendstest"
	"github.com/amends/amends/inbox"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
)

type Booking struct{ Seat string }

var Book = message.Define[Booking, message.None]("Book")

func TestAmendstestPlaysTheSender(t *testing.T) {
	var printed output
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

	printed.Println(theatre.DeliverTwice(Book.New(Booking{"A1"})).Verdict)
	printed.Println(theatre.Deliver(Book.New(Booking{"A1"})).Reason)
	rivals := theatre.DeliverConcurrently(Book.New(Booking{"B2"}), Book.New(Booking{"B2"}))
	printed.Println(min(rivals[0].Verdict, rivals[1].Verdict), "and", max(rivals[0].Verdict, rivals[1].Verdict))
	printed.expect(t, `applied`, `the seat is taken`, `applied and rejected`)
}

func TestAmendstestPlaysTheConsumer(t *testing.T) {
	var printed output
	db := amendstest.Database(t, serverURL)
	sender := amendstest.NewSender(t, db, outbox.Consumer{Name: "theatre"})
	check(t, outbox.OnRejected(sender.Outbox, Book, func(_ context.Context, _ message.Tx, m outbox.Rejected[Booking]) error {
		printed.Println("refunding", m.Payload.Seat, "because", m.Reason)
		return nil
	}))

	tx, err := db.Begin()
	check(t, err)
	_, err = sender.Outbox.Send(t.Context(), tx, "theatre", Book.New(Booking{"A1"}))
	check(t, err)
	check(t, tx.Commit())

	sent := sender.Sent()[0]
	printed.Println(sent.Consumer, sent.Type, string(sent.Payload))
	check(t, sender.Reject(sent, "the seat is taken"))
	printed.expect(t, `theatre Book {"Seat":"A1"}`, `refunding A1 because the seat is taken`)
}

func TestAmendstestAppliesAMessage(t *testing.T) {
	var printed output
	db := amendstest.Database(t, serverURL)
	sender := amendstest.NewSender(t, db, outbox.Consumer{Name: "sell"})
	check(t, outbox.OnApplied(sender.Outbox, Sale, func(_ context.Context, _ message.Tx, m outbox.Applied[Order, Receipt]) error {
		printed.Println(m.Result.Number)
		return nil
	}))
	tx, err := db.Begin()
	check(t, err)
	_, err = sender.Outbox.Send(t.Context(), tx, "sell", Sale.New(order))
	check(t, err)
	check(t, tx.Commit())

	check(t, sender.Apply(sender.Sent()[0], Receipt{7}))
	printed.expect(t, "7")
}
