// Quickstart sends one message and consumes it, on one database.
package main

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"os"

	_ "github.com/lib/pq"
	"golang.org/x/sync/errgroup"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/jobs"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/redispub"
	"github.com/amends/amends/sql/schema"
)

var greet = message.Define[string, string]("Greet") // wire name, payload and result

func main() {
	ctx, done := context.WithCancel(context.Background())
	db, redis := must(sql.Open("postgres", os.Getenv("AMENDS_DATABASE_URL"))), must(redispub.Open(os.Getenv("AMENDS_REDIS_URL")))
	check(schema.Migrate(ctx, db))

	in := inbox.New(db, redis, inbox.Config{Consumer: "greeter"})
	check(inbox.Handle(in, greet, func(_ context.Context, _ message.Tx, m inbox.Message[string]) (string, error) {
		return "Hello, " + m.Payload, nil // what it writes through its Tx is committed once
	}))
	out := outbox.New(db, redis, outbox.Config{})
	check(out.Declare(ctx, outbox.Consumer{Name: "greeter"}))
	check(outbox.OnApplied(out, greet, func(_ context.Context, _ message.Tx, m outbox.Applied[string, string]) error {
		fmt.Println(m.Result)
		done()
		return nil
	}))
	tx := must(db.BeginTx(ctx, nil)) // your own transaction, with your own writes
	must(out.Send(ctx, tx, "greeter", greet.New("world")))
	check(tx.Commit())

	var group errgroup.Group
	for _, run := range []func(context.Context) error{in.Run, out.Run, must(jobs.New(db, jobs.Config{Resend: "1s"})).Run} {
		group.Go(func() error { return run(ctx) })
	}
	check(group.Wait())
}

func must[T any](value T, err error) T { check(err); return value }

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
