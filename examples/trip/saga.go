package main

import (
	"time"

	"github.com/amends/amends/saga"
)

type (
	step = saga.Step[Trip]
	seat = saga.Element[Trip, Passenger]
)

// tripSaga books everything at once, waits for an approval, and then charges.
func tripSaga(timeout time.Duration) saga.Steps[Trip] {
	book := func(name string, part func(*Trip) *Booking) step {
		request := func(t Trip) Request { return Request{t.ID, name, part(&t).Item} }
		return step{
			Name: name, Timeout: timeout,
			If:   func(t Trip) bool { return part(&t).Item != "" },
			Do:   saga.Remote(supplier, Book, request, func(t *Trip, cents int64) { part(t).Cents = cents }),
			Undo: saga.Remote(supplier, Cancel, request, nil),
		}
	}
	seatRequest := func(s seat) Request { return Request{s.Data.ID, seatPart(s.Index), "seat"} }

	return saga.Steps[Trip]{
		Name:   "trip",
		Events: []saga.Event{saga.Correlate(Approved, func(a Approval) string { return a.Trip })},
		Steps: []step{
			{Name: "book", Parallel: []step{
				book("flight", func(t *Trip) *Booking { return &t.Flight }),
				book("hotel", func(t *Trip) *Booking { return &t.Hotel }),
				book("car", func(t *Trip) *Booking { return &t.Car }),
				saga.ForEach(func(t *Trip) []Passenger { return t.Passengers }, saga.Step[seat]{
					Name: "seat", Limit: 4, Timeout: timeout,
					Do:   saga.Remote(supplier, Book, seatRequest, func(s *seat, cents int64) { s.Value.Cents = cents }),
					Undo: saga.Remote(supplier, Cancel, seatRequest, nil),
				}),
			}},
			{Name: "approval", Do: saga.Await[Trip](Approved, nil), Timeout: timeout},
			{Name: "charge", Do: saga.Remote(supplier, Charge, Trip.bill, nil), Pivot: true},
		},
	}
}
