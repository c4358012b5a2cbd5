package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/saga"
	"github.com/amends/amends/saga/sagatest"
	"github.com/amends/amends/test/harness"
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
	db, _ := testenv.Database(t)
	harness.Exec(t, db, stockTables+";"+orderTables)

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

func TestTheCheckoutSurvivesAnyTwoFaults(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for name, define := range map[string]func(bank) saga.Definition[Order]{
		"orchestrated": func(bank) saga.Definition[Order] { return steps(time.Minute) },
		"machine":      func(bank) saga.Definition[Order] { return machine(time.Minute) },
		"calling":      calling,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// A decline is a fault of its own, and a good order meets it in every pair.
			for o, faults := range map[Order]int{goodOrder: 2, nowhereOrder: 2, declinedOrder: 1} {
				runs, err := explore(t, faults, o, define)
				if t.Logf("%+v: %d runs", o.Request, runs); err != nil || runs < 10 {
					t.Errorf("want many runs and no finding, got %v", err)
				}
			}
		})
	}
}

// Each mistake is planted in one of the example's own definitions.
var mistakes = map[string]struct {
	order Order
	plant func(bank) saga.Definition[Order]
	// want is among the lines of the shortest history, in this order.
	want []string
}{
	"a missing compensation": {goodOrder, func(bank) saga.Definition[Order] {
		s := steps(time.Minute)
		s.Steps[0].Undo = saga.Action[Order]{}
		return s
	}, []string{"FAULT", "compensated with {Teapots:2 Cents:0"}},

	"a missing compensation in the machine": {goodOrder, func(bank) saga.Definition[Order] {
		m := machine(time.Minute)
		state(m, "charging").On[1] = saga.OnRejected[Order](Charge, nil).To("failed")
		return m
	}, []string{"FAULT: Charge is rejected", "compensated with {Teapots:2 Cents:0"}},

	"a compensation that is not idempotent": {nowhereOrder, func(gateway bank) saga.Definition[Order] {
		s := steps(time.Minute)
		s.Steps[1].Undo = saga.Call(func(_ context.Context, _ saga.Attempt, o *Order) error {
			gateway[o.ID] -= o.Reservation.Cents
			return nil
		})
		return s
	}, []string{"FAULT: undo charge", "compensated with {Teapots:0 Cents:-2400"}},

	"a compensation that is not idempotent in the machine": {nowhereOrder, func(gateway bank) saga.Definition[Order] {
		m := machine(time.Minute)
		refunding := state(m, "refunding")
		refunding.On, refunding.Enter = state(m, "releasing").On, func(ctx context.Context, t *turn) error {
			gateway[t.Key] -= t.Data.Reservation.Cents
			return sendRelease(ctx, t)
		}
		return m
	}, []string{"FAULT: ", "crash", "compensated with {Teapots:0 Cents:-2400"}},

	"a failure event handled in the wrong state": {declinedOrder, func(bank) saga.Definition[Order] {
		m := machine(time.Minute)
		reserving, charging := state(m, "reserving"), state(m, "charging")
		reserving.On, charging.On = append(reserving.On, charging.On[1]), charging.On[:1]
		return m
	}, []string{`no state from "charging" on acts on the rejection`, "a rejection has left it stuck"}},
}

func state(m saga.Machine[Order], name string) *saga.State[Order] {
	return &m.States[slices.IndexFunc(m.States, func(s saga.State[Order]) bool { return s.Name == name })]
}

// finding explores a planted mistake, and returns what sagatest says of it.
func finding(t *testing.T, mistake string) string {
	_, err := explore(t, 1, mistakes[mistake].order, mistakes[mistake].plant)
	if err == nil {
		t.Fatal("the mistake was not found")
	}
	return err.Error()
}

// Run it with -v to read the histories.
func TestPlantedMistakesAreFound(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for name, mistake := range mistakes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			history := finding(t, name)
			t.Log(history)
			for _, want := range mistake.want {
				_, rest, found := strings.Cut(history, want)
				if !found {
					t.Fatalf("the history lacks %q", want)
				}
				history = rest
			}
		})
	}
}
