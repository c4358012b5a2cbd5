package main

import (
	"context"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/amends/amends/amendstest"
	"github.com/amends/amends/inbox"
	"github.com/amends/amends/message"
	"github.com/amends/amends/saga"
	"github.com/amends/amends/saga/sagatest"
)

var (
	goodOrder     = Order{ID: "A1", Request: Request{"teapot", 2, "good", "home"}}
	declinedOrder = Order{ID: "A1", Request: Request{"teapot", 2, "declined", "home"}}
	nowhereOrder  = Order{ID: "A1", Request: Request{"teapot", 2, "good", "nowhere"}}
)

// A bank is the gateway in memory: the cents that it holds, by key.
type bank map[string]int64

func (b bank) charge(key string, o Order) error {
	if o.Card == "declined" {
		return errDeclined
	}
	if _, seen := b[key]; !seen {
		b[key] = o.Reservation.Cents
	}
	return nil
}

func (b bank) refund(key string) error {
	b[key] = 0
	return nil
}

// balanced is the invariant: an order has had all of its effects or none, and a
// good one has had all unless something went wrong.
func (b bank) balanced(ctx context.Context, tx message.Tx, end sagatest.End[Order]) error {
	type effects struct{ Teapots, Cents, Deliveries int64 }
	var got, want effects
	if end.Status == saga.Completed || end.Faults == 0 && end.Data.Request == goodOrder.Request {
		want = effects{2, 2400, 1}
	}
	for _, cents := range b {
		got.Cents += cents
	}
	err := tx.QueryRowContext(ctx, `SELECT 100 - quantity, (SELECT count(*) FROM deliveries) FROM stock`).Scan(&got.Teapots, &got.Deliveries)
	if err == nil && got != want {
		return fmt.Errorf("%s with %+v, want %+v", end.Status, got, want)
	}
	return err
}

// explore runs a definition with the real stock handlers and the real confirm.
func explore(t *testing.T, faults int, o Order, define func(bank) saga.Definition[Order]) (runs int, err error) {
	db := amendstest.Database(t, os.Getenv("AMENDS_DATABASE_URL"))
	if _, err := db.Exec(stockTables + ";" + orderTables); err != nil {
		return 0, err
	}

	return sagatest.Explore(t.Context(), sagatest.Config{DB: db, Faults: faults}, func(w *sagatest.World) sagatest.Scenario[Order] {
		gateway := bank{}
		sagatest.Handle(w, Reserve, handleReserve)
		sagatest.Handle(w, Release, handleRelease)
		sagatest.Handle(w, Charge, func(_ context.Context, _ message.Tx, m inbox.Message[Order]) (message.None, error) {
			return nil, gateway.charge(o.ID, m.Payload)
		})
		sagatest.Handle(w, Refund, func(context.Context, message.Tx, inbox.Message[Order]) (message.None, error) {
			return nil, gateway.refund(o.ID)
		})
		w.Publish(Placed.New(o)) // It starts the machine; Key and Data start the steps.
		return sagatest.Scenario[Order]{Saga: define(gateway), Key: o.ID, Data: o, Invariant: gateway.balanced}
	})
}

// calling is the checkout of a shop with no payment service.
func calling(gateway bank) saga.Definition[Order] {
	s := steps(time.Minute)
	s.Steps[1] = saga.Step[Order]{
		Name: "charge",
		Do: saga.Call(func(_ context.Context, a saga.Attempt, o *Order) error {
			return gateway.charge(a.IdempotencyKey, *o)
		}),
		Undo: saga.Call(func(_ context.Context, a saga.Attempt, _ *Order) error {
			return gateway.refund(a.Undoes)
		}),
	}
	return s
}

func TestTheCheckoutSurvivesAnyFault(t *testing.T) {
	for name, define := range map[string]func(bank) saga.Definition[Order]{
		"orchestrated": func(bank) saga.Definition[Order] { return steps(time.Minute) },
		"machine":      func(bank) saga.Definition[Order] { return machine(time.Minute) },
		"calling":      calling,
	} {
		for _, o := range []Order{goodOrder, nowhereOrder, declinedOrder} {
			if runs, err := explore(t, 1, o, define); err != nil || runs < 2 {
				t.Errorf("%s, %+v: %d runs, %v", name, o.Request, runs, err)
			}
		}
	}
}
