package main

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/message"
	"github.com/amends/amends/saga"
	"github.com/amends/amends/saga/sagatest"
)

// explore checks that a trip ends with all of its bookings and one charge, or with neither.
func explore(ctx context.Context, config sagatest.Config, definition saga.Steps[Trip]) (int, error) {
	return sagatest.Explore(ctx, config, func(w *sagatest.World) sagatest.Scenario[Trip] {
		booked, charged := map[string]bool{}, int64(0)
		sagatest.Handle(w, Book, func(_ context.Context, _ message.Tx, m inbox.Message[Request]) (int64, error) {
			booked[m.Payload.Part] = true
			return 100, nil
		})
		sagatest.Handle(w, Cancel, func(_ context.Context, _ message.Tx, m inbox.Message[Request]) (message.None, error) {
			if !booked[m.Payload.Part] {
				return nil, inbox.Reject("there is no such booking")
			}
			delete(booked, m.Payload.Part)
			return nil, nil
		})
		sagatest.Handle(w, Charge, func(_ context.Context, _ message.Tx, m inbox.Message[Bill]) (message.None, error) {
			charged += m.Payload.Cents
			return nil, nil
		})
		w.PublishAfter(time.Second, Approved.New(Approval{"T1"}))
		return sagatest.Scenario[Trip]{
			Saga: definition, Key: "T1",
			Data: Trip{ID: "T1", Flight: Booking{Item: "flight"}, Hotel: Booking{Item: "hotel"}, Passengers: make([]Passenger, 2)},
			Invariant: func(_ context.Context, _ message.Tx, end sagatest.End[Trip]) error {
				want := 0
				if end.Status == saga.Completed || end.Faults == 0 {
					want = 4
				}
				if len(booked) != want || charged != int64(100*want) {
					return fmt.Errorf("%s with the bookings %v and %d cents charged", end.Status, booked, charged)
				}
				return nil
			},
		}
	})
}

func TestTheTripSurvivesEveryFaultAndOrder(t *testing.T) {
	t.Parallel()
	runs, err := explore(t.Context(), sagatest.Config{}, tripSaga(time.Minute))
	if t.Log(runs, "runs"); err != nil {
		t.Error(err)
	}
}

func TestABranchThatCancelsTheWrongBookingIsFound(t *testing.T) {
	t.Parallel()
	wrong := tripSaga(time.Minute)
	branches := wrong.Steps[0].Parallel
	branches[1].Undo = branches[0].Undo
	_, err := explore(t.Context(), sagatest.Config{Faults: 1, Orders: 1}, wrong)
	if err == nil || !strings.Contains(err.Error(), "there is no such booking") {
		t.Errorf("got %v, want a history with the wrong cancellation", err)
	}
}
