package main

import (
	"context"
	"log"
	"os"
	"os/signal"

	"github.com/amends/amends"
	"github.com/amends/amends/inbox"
	"github.com/amends/amends/message"
	"github.com/amends/amends/redispub"

	"github.com/amends/amends/test/compat/testdata/release-2/programs/guide/messages"
)

func charge(ctx context.Context, tx message.Tx, m inbox.Message[messages.Order]) (message.None, error) {
	if m.Payload.Cents > 10000 {
		return nil, inbox.Reject("over the limit")
	}
	_, err := tx.ExecContext(ctx, `INSERT INTO charges VALUES ($1, $2)`, m.Payload.ID, m.Payload.Cents)
	return nil, err
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	db, err := amends.OpenPostgres(os.Getenv("DATABASE_URL"))
	check(err)
	check(amends.Migrate(ctx, db))
	redis, err := redispub.Open(os.Getenv("REDIS_URL"))
	check(err)

	client, err := amends.New(db, amends.Config{Name: "billing", Transport: redis})
	check(err)
	check(inbox.Handle(client.Inbox, messages.Charge, charge))
	check(client.Run(ctx))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
