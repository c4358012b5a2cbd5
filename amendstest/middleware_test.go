package amendstest_test

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"testing"

	"github.com/amends/amends/amendstest"
	"github.com/amends/amends/inbox"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/test/harness"
)

var ping = message.Define[string, string]("Ping")

func TestAMiddlewareCanRejectButCannotFakeSuccess(t *testing.T) {
	t.Parallel()
	db, _ := harness.Database(t)
	consumer := amendstest.NewConsumer(t, db, "pong", func(in *inbox.Inbox) error {
		return inbox.Handle(in, ping, func(context.Context, message.Tx, inbox.Message[string]) (string, error) {
			return "", errors.New("broken")
		})
	})
	consumer.Middleware = func(ctx context.Context, _ message.Tx, _ message.Work, next func(context.Context) error) error {
		switch message.Header(ctx, "do") {
		case "reject":
			return inbox.Reject("no tenant")
		case "swallow":
			_ = next(ctx)
		}
		return nil
	}
	for do, want := range map[string]string{"reject": "rejectedno tenant", "swallow": "broken", "skip": "without calling next"} {
		consumer.Headers = map[string]string{"do": do}
		if r := consumer.Deliver(ping.New("")); !strings.Contains(string(r.Verdict)+r.Reason+r.Error, want) {
			t.Errorf("%s: got %+v", do, r)
		}
	}
}

func TestASenderShowsHeadersAndRunsItsMiddleware(t *testing.T) {
	t.Parallel()
	db, _ := harness.Database(t)
	sender := amendstest.NewSender(t, db, outbox.Consumer{Name: "pong"})
	sender.Middleware = func(ctx context.Context, _ message.Tx, w message.Work, _ func(context.Context) error) error {
		return errors.New(w.Name + " for " + message.Header(ctx, "tenant"))
	}
	check(t, outbox.OnRejected(sender.Outbox, ping, func(context.Context, message.Tx, outbox.Rejected[string]) error { return nil }))
	harness.InTx(t, db, func(tx *sql.Tx) error {
		_, err := sender.Outbox.Send(message.WithHeader(t.Context(), "tenant", "acme"), tx, "pong", ping.New(""))
		return err
	})

	sent := sender.Sent()[0]
	if err := sender.Reject(sent, "no"); sent.Headers["tenant"] != "acme" || err == nil || err.Error() != "Ping for acme" {
		t.Errorf("got %v and %v", sent.Headers, err)
	}
}
