package main

import (
	"context"
	"log"
	"os"
	"os/signal"
	"strconv"

	"github.com/jmoiron/sqlx"
	"github.com/amends/amends"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/redispub"

	"github.com/amends/amends/test/compat/testdata/release-2/programs/guide/messages"
)

func place(ctx context.Context, client *amends.Client, cents int) error {
	return client.InTx(ctx, func(tx *sqlx.Tx) error {
		order := messages.Order{Cents: cents}
		err := tx.GetContext(ctx, &order.ID, `INSERT INTO orders (cents) VALUES ($1) RETURNING id`, cents)
		if err != nil {
			return err
		}
		_, err = client.Send(ctx, tx, "billing", messages.Charge.New(order))
		return err
	})
}

func paid(ctx context.Context, tx message.Tx, m outbox.Applied[messages.Order, message.None]) error {
	_, err := tx.ExecContext(ctx, `UPDATE orders SET status = 'paid' WHERE id = $1`, m.Payload.ID)
	return err
}

func cancel(ctx context.Context, tx message.Tx, m outbox.Rejected[messages.Order]) error {
	_, err := tx.ExecContext(ctx, `UPDATE orders SET status = $2 WHERE id = $1`, m.Payload.ID, "cancelled: "+m.Reason)
	return err
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	db, err := amends.OpenPostgres(os.Getenv("DATABASE_URL"))
	check(err)
	check(amends.Migrate(ctx, db))
	redis, err := redispub.Open(os.Getenv("REDIS_URL"))
	check(err)

	client, err := amends.New(db, amends.Config{Transport: redis, Consumers: []outbox.Consumer{{Name: "billing"}}})
	check(err)
	check(outbox.OnApplied(client.Outbox, messages.Charge, paid))
	check(outbox.OnRejected(client.Outbox, messages.Charge, cancel))

	for _, arg := range os.Args[1:] { // A real service would take orders over HTTP.
		cents, err := strconv.Atoi(arg)
		check(err)
		check(place(ctx, client, cents))
	}
	check(client.Run(ctx))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
