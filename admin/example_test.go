package admin_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"os"

	"github.com/amends/amends/admin"
)

// After a fault is fixed, retry the messages that it made dead.
func Example() {
	ctx := context.Background()
	db, err := sql.Open("postgres", os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	client := admin.New(db, admin.Config{})

	change := admin.Change{Verb: admin.Retry, By: admin.Signature{Operator: "deploy", Reason: "the price list is fixed"}}
	plan, err := client.Plan(ctx, change, admin.Filter{Consumer: "sell", State: "dead"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("would retry", plan.Preview().Changed)

	outcome, err := plan.Apply(ctx)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("retried", outcome.Changed)
}
