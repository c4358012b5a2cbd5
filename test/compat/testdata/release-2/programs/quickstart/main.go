// Quickstart sends one message, consumes it and prints the result, on one database.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/jmoiron/sqlx"

	"github.com/amends/amends"
	"github.com/amends/amends/inbox"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
)

var greet = message.Define[string, string]("Greet") // The types of its payload and result.

func main() {
	ctx, stop := context.WithCancel(context.Background())
	db, err := amends.OpenPostgres(os.Getenv("AMENDS_DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	if err := amends.Migrate(ctx, db); err != nil {
		log.Fatal(err)
	}
	// With no Transport, a service sends only to itself and needs no Redis.
	client, err := amends.New(db, amends.Config{Name: "greeter"})
	if err != nil {
		log.Fatal(err)
	}
	err = errors.Join(
		inbox.Handle(client.Inbox, greet, func(_ context.Context, _ message.Tx, m inbox.Message[string]) (string, error) {
			return "Hello, " + m.Payload, nil // Or refuse it with inbox.Reject.
		}),
		outbox.OnApplied(client.Outbox, greet, func(_ context.Context, _ message.Tx, m outbox.Applied[string, string]) error {
			fmt.Println(m.Result)
			stop()
			return nil
		}),
		outbox.OnRejected(client.Outbox, greet, func(_ context.Context, _ message.Tx, m outbox.Rejected[string]) error {
			fmt.Println("rejected:", m.Reason) // Undo your own writes here, in this transaction.
			stop()
			return nil
		}),
	)
	if err != nil {
		log.Fatal(err)
	}
	err = client.InTx(ctx, func(tx *sqlx.Tx) error { // Your own writes go in this transaction too.
		_, err := client.Send(ctx, tx, "greeter", greet.New("world"))
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	if err := client.Run(ctx); err != nil {
		log.Fatal(err)
	}
}
