package outbox_test

import (
	"context"
	"database/sql"
	"fmt"
	"testing"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/test/harness"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// sender returns an Outbox that has declared "sell", and an open transaction.
func sender() (context.Context, *harness.Stage, *outbox.Outbox, *sql.Tx) {
	stage := harness.NewStage()
	out := outbox.New(stage.DB, stage.Transport, outbox.Config{})
	check(out.Declare(stage.Context(), outbox.Consumer{Name: "sell"}))
	return stage.Context(), stage, out, harness.Begin(stage, stage.DB)
}

// consumer returns an Inbox that applies orders for kettles, and rejects others.
func consumer(stage *harness.Stage, name string) *inbox.Inbox {
	in := inbox.New(stage.DB, stage.Transport, inbox.Config{Consumer: name})
	handle := func(_ context.Context, _ message.Tx, m inbox.Message[Order]) (message.None, error) {
		if m.Payload.Product != "Kettle" {
			return nil, inbox.Reject("only kettles are sold")
		}
		return nil, nil
	}
	check(inbox.Handle(in, Sale, handle))
	check(inbox.Handle(in, Placed, handle))
	return in
}

func printRejection(_ context.Context, _ message.Tx, m outbox.Rejected[Order]) error {
	fmt.Printf("%s rejected %s: %s\n", m.Consumer, m.Payload.Product, m.Reason)
	return nil
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
