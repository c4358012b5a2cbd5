package amends_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"os"

	"github.com/jmoiron/sqlx"

	"github.com/amends/amends"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/redispub"
)

// A service that deducts stock and tells billing, and restocks if billing refuses.
func Example() {
	ctx := context.Background()
	charge := message.Define[string, message.None]("Charge")
	db, err := amends.OpenPostgres(os.Getenv("AMENDS_DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	redis, err := redispub.Open(os.Getenv("AMENDS_REDIS_URL"))
	if err != nil {
		log.Fatal(err)
	}
	client, err := amends.New(db, amends.Config{Transport: redis, Consumers: []outbox.Consumer{{Name: "billing"}}})
	if err != nil {
		log.Fatal(err)
	}
	err = outbox.OnRejected(client.Outbox, charge, func(ctx context.Context, tx message.Tx, m outbox.Rejected[string]) error {
		_, err := tx.ExecContext(ctx, `UPDATE stock SET amount = amount + 1 WHERE product = $1`, m.Payload)
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	http.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := client.Ready(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	})

	err = client.InTx(ctx, func(tx *sqlx.Tx) error {
		if _, err := tx.ExecContext(ctx, `UPDATE stock SET amount = amount - 1 WHERE product = 'teapot'`); err != nil {
			return err
		}
		_, err := client.Send(ctx, tx, "billing", charge.New("teapot"))
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	if err := client.Run(ctx); err != nil {
		log.Fatal(err)
	}
}

// New checks its config without connecting.
func ExampleNew() {
	db, err := amends.OpenPostgres("postgres://localhost/shop")
	if err != nil {
		log.Fatal(err)
	}
	_, err = amends.New(db, amends.Config{Resend: "often", Purge: amends.Off})
	fmt.Println(err)
	// Output: new client: schedule the resend job: "often" is neither a duration such as 1s nor a cron expression
}
