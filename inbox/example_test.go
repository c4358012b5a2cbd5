package inbox_test

import (
	"context"
	"fmt"
	"time"

	"github.com/lib/pq"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/message"
	"github.com/amends/amends/test/harness"
)

type (
	Payment struct {
		Invoice string
		Cents   int
	}
	Receipt struct{ Balance int }
)

var (
	Charge = message.Define[Payment, Receipt]("Charge")
	Paid   = message.Define[Payment, message.None]("Paid")
)

// The handler writes first and rejects afterwards, which takes its write back.
func Example() {
	stage := harness.NewStage(`CREATE TABLE wallet AS SELECT 1000 AS cents`)
	defer stage.Close()
	db, transport := stage.DB, stage.Transport

	in := inbox.New(db, transport, inbox.Config{Consumer: "wallet"})
	check(inbox.Handle(in, Charge, func(ctx context.Context, tx message.Tx, m inbox.Message[Payment]) (r Receipt, err error) {
		err = tx.QueryRowContext(ctx, `UPDATE wallet SET cents = cents - $1 RETURNING cents`, m.Payload.Cents).Scan(&r.Balance)
		if err == nil && r.Balance < 0 {
			err = inbox.Reject("the wallet has too little")
		}
		return r, err
	}))

	stage.Start(in) // calls Run
	send(stage, Charge.New(Payment{"A-1", 5000}), Charge.New(Payment{"A-2", 300}))
	// Output:
	// rejected the wallet has too little
	// applied {"Balance":700}
}

func ExampleMessage_Claim() {
	stage := harness.NewStage()
	defer stage.Close()
	in := inbox.New(stage.DB, stage.Transport, inbox.Config{Consumer: "wallet"})

	check(inbox.Handle(in, Paid, func(ctx context.Context, tx message.Tx, m inbox.Message[Payment]) (message.None, error) {
		first, err := m.Claim(ctx, tx, "payment:"+m.Payload.Invoice)
		if err != nil {
			return nil, err
		}
		if !first {
			return nil, inbox.Reject("this invoice is already paid")
		}
		return nil, nil
	}))

	stage.Start(in)
	send(stage, Paid.New(Payment{"A-1", 300}), Paid.New(Payment{"A-1", 300}))
	// Output:
	// applied
	// rejected this invoice is already paid
}

func ExampleHandleCall() {
	stage := harness.NewStage()
	defer stage.Close()
	in := inbox.New(stage.DB, stage.Transport, inbox.Config{Consumer: "wallet"})
	gateway := &flakyGateway{balance: 1000} // charges once for each key, and loses its first answer

	err := inbox.HandleCall(in, Charge, func(ctx context.Context, m inbox.Message[Payment]) (Receipt, error) {
		return gateway.Charge(ctx, m.IdempotencyKey(), m.Payload)
	}, inbox.Timeout(10*time.Second), inbox.Concurrency(16))
	check(err)

	stage.Start(in)
	send(stage, Charge.New(Payment{"A-1", 300}))
	// Output: applied {"Balance":700}
}

func ExampleRateLimit() {
	stage := harness.NewStage()
	defer stage.Close()
	in := inbox.New(stage.DB, stage.Transport, inbox.Config{Consumer: "wallet"})
	charge := func(_ context.Context, m inbox.Message[Payment]) (Receipt, error) {
		if m.Attempt == 1 { // as if the gateway had answered 429
			return Receipt{}, inbox.RetryAfter(50 * time.Millisecond)
		}
		return Receipt{Balance: 700}, nil
	}

	err := inbox.HandleCall(in, Charge, charge,
		inbox.RateLimit(10, time.Second), inbox.Retry(inbox.RetryPolicy{Attempts: 5, After: time.Minute}))
	check(err)

	stage.Start(in)
	send(stage, Charge.New(Payment{"A-1", 300}))
	// Output: applied {"Balance":700}
}

func ExampleHandleBatch() {
	stage := harness.NewStage(`CREATE TABLE paid (invoice text)`)
	defer stage.Close()
	in := inbox.New(stage.DB, stage.Transport, inbox.Config{Consumer: "wallet"})

	check(inbox.HandleBatch(in, Paid, func(ctx context.Context, tx message.Tx, batch []inbox.Message[Payment]) ([]inbox.Outcome[message.None], error) {
		invoices, outcomes := make([]string, len(batch)), make([]inbox.Outcome[message.None], len(batch))
		for i, m := range batch {
			if invoices[i] = m.Payload.Invoice; m.Payload.Cents <= 0 {
				outcomes[i].Err = inbox.Reject("nothing was paid")
			}
		}
		_, err := tx.ExecContext(ctx, `INSERT INTO paid SELECT unnest($1::text[])`, pq.Array(invoices))
		return outcomes, err
	}))

	stage.Start(in)
	send(stage, Paid.New(Payment{"A-1", 0}), Paid.New(Payment{"A-2", 300}))
	var invoices string
	check(stage.DB.QueryRow(`SELECT string_agg(invoice, ' ') FROM paid`).Scan(&invoices))
	fmt.Println(invoices)
	// Output:
	// rejected nothing was paid
	// applied
	// A-2
}

func ExampleRejection() {
	fmt.Println(inbox.Rejection(fmt.Errorf("charge A-1: %w", inbox.Reject("the card has expired"))))
	_, rejected := inbox.Rejection(context.DeadlineExceeded)
	fmt.Println(rejected)
	// Output:
	// the card has expired true
	// false
}
