package amends_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/amends/amends"
	"github.com/amends/amends/inbox"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/saga"
	"github.com/amends/amends/test/harness"
)

func greetName(t *testing.T, client *amends.Client, name string) (id uuid.UUID) {
	harness.Must(t, client.InTx(t.Context(), func(tx *sqlx.Tx) (err error) {
		id, err = client.Send(t.Context(), tx, "greeter", greet.New(name))
		return err
	}))
	return id
}

func waitForGreeting(t *testing.T, client *amends.Client, id uuid.UUID) (string, error) {
	return outbox.Wait(t.Context(), client.Outbox, greet, "greeter", id)
}

func TestWaitGivesEachEndingInAnyProcess(t *testing.T) {
	db, _ := harness.Database(t)
	config := greeter(t, testenv.Redis(t).URL())
	config.Consumers[0].MaxFailures = 1
	running, idle := newClient(t, db, config), newClient(t, db, config)
	harness.Must(t, inbox.Handle(running.Inbox, greet, func(ctx context.Context, tx message.Tx, m inbox.Message[string]) (string, error) {
		switch m.Payload {
		case "stranger":
			return "", inbox.Reject("unknown")
		case "bug":
			return "", errors.New("broken")
		}
		return sayHello(ctx, tx, m)
	}))
	applied, rejected, dead := greetName(t, idle, "world"), greetName(t, idle, "stranger"), greetName(t, idle, "bug")

	short, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if _, err := outbox.Wait(short, idle.Outbox, greet, "greeter", applied); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("with nothing running: %v", err)
	}
	harness.Start(t, running)

	for _, client := range []*amends.Client{idle, running} {
		other := message.Define[string, string]("Farewell")
		if _, err := outbox.Wait(t.Context(), client.Outbox, other, "greeter", applied); !errors.Is(err, message.ErrInvalid) {
			t.Errorf("another type: %v", err)
		}
		if result, err := waitForGreeting(t, client, applied); result != "Hello, world" || err != nil {
			t.Errorf("applied: %q, %v", result, err)
		}
		_, err := waitForGreeting(t, client, rejected)
		if rejection, ok := errors.AsType[*outbox.RejectedError](err); !ok || rejection.Reason != "unknown" {
			t.Errorf("rejected: %v", err)
		}
		if _, err := waitForGreeting(t, client, dead); !errors.Is(err, outbox.ErrDead) {
			t.Errorf("dead: %v", err)
		}
		if _, err := waitForGreeting(t, client, uuid.New()); !errors.Is(err, outbox.ErrNotFound) {
			t.Errorf("unknown: %v", err)
		}
	}
}

func TestWaitReturnsAfterTheVerdictsHandler(t *testing.T) {
	db, _ := harness.Database(t)
	client := newClient(t, db, greeter(t, testenv.Redis(t).URL()))
	harness.Must(t, inbox.Handle(client.Inbox, greet, sayHello))
	harness.Must(t, outbox.OnApplied(client.Outbox, greet, func(ctx context.Context, tx message.Tx, _ outbox.Applied[string, string]) error {
		_, err := tx.ExecContext(ctx, `CREATE TABLE greeted AS SELECT pg_sleep(0.2)::text`)
		return err
	}))
	harness.Start(t, client)

	_, err := waitForGreeting(t, client, send(t, client))

	harness.Must(t, err)
	harness.Expect(t, db, 1, `SELECT count(*) FROM greeted`)
}

func TestWaitForASagaWhoseCallAsksToRunLaterOrGivesUp(t *testing.T) {
	db, _ := harness.Database(t)
	client := newClient(t, db, greeter(t, testenv.Redis(t).URL()))
	const wait = 200 * time.Millisecond
	var postponed atomic.Bool
	charge := func(_ context.Context, attempt saga.Attempt, card *string) error {
		switch {
		case *card != "busy":
			return saga.GiveUp(errors.New("bad card"))
		case postponed.CompareAndSwap(false, true):
			return saga.RetryAfter(wait)
		}
		*card = fmt.Sprint("charged after failures: ", attempt.Failures)
		return nil
	}
	refund := func(_ context.Context, _ saga.Attempt, card *string) error {
		if *card == "closed" {
			return saga.GiveUp(errors.New("no such account"))
		}
		*card = "refunded"
		return nil
	}
	payment, err := saga.Register(t.Context(), client.Sagas, saga.Steps[string]{
		Name: "payment", Retry: saga.Retry{After: time.Hour, MaxWait: time.Hour},
		Steps: []saga.Step[string]{{Name: "charge", Do: saga.Call(charge), Undo: saga.Call(refund)}},
	})
	harness.Must(t, err)
	harness.Start(t, client)
	start := time.Now()
	for _, card := range []string{"busy", "bad", "closed"} {
		harness.InTx(t, db, func(tx *sql.Tx) error {
			_, err := payment.Start(t.Context(), tx, card, card)
			return err
		})
	}

	summary, data, err := payment.Wait(t.Context(), "busy")
	if summary.Status != saga.Completed || data != "charged after failures: 0" || err != nil || time.Since(start) < wait {
		t.Errorf("busy: %s, %q, %v after %s", summary.Status, data, err, time.Since(start))
	}
	if summary, data, err = payment.Wait(t.Context(), "bad"); summary.Status != saga.Compensated || data != "refunded" || err != nil {
		t.Errorf("bad: %s, %q, %v", summary.Status, data, err)
	}
	if _, _, err = payment.Wait(t.Context(), "closed"); !errors.Is(err, saga.ErrStuck) {
		t.Errorf("closed: %v", err)
	}
	if _, _, err = payment.Wait(t.Context(), "unknown"); !errors.Is(err, saga.ErrNotFound) {
		t.Errorf("unknown: %v", err)
	}
}
