package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/amends/amends/cmd/demo/trip"
	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/stack"
	"github.com/amends/amends/test/chaos/faults"
)

type tripCommand struct{}

func (tripCommand) Run(ctx context.Context, cli *commandLine) error { return cli.run(ctx, new(trips)) }

// tripPause makes for about ten trips a second while nothing is broken.
const tripPause = 100 * time.Millisecond

// trips is the workload of examples/trip.
type trips struct {
	trip.Services
	agencyAddrs []string
	accepted    []string
}

func (t *trips) Open(ctx context.Context, w *faults.World, _ time.Duration) (err error) {
	if t.Supplier, err = w.Database(ctx, "supplier"); err != nil {
		return err
	}
	if _, err = w.Serve(ctx, "trip", "supplier", t.Supplier); err != nil {
		return err
	}
	if t.Agency, err = w.Database(ctx, "agency"); err != nil {
		return err
	}
	// A short timeout, so that outages make branches time out.
	t.agencyAddrs, err = w.Serve(ctx, "trip", "agency", t.Agency, "TRIP_PATIENCE=3s")
	return err
}

func (t *trips) Drive(ctx context.Context, random *rand.Rand) {
	ask := func(request func(ctx context.Context, addr string) error) bool {
		for loop.Sleep(ctx, tripPause/2) {
			limited, cancel := context.WithTimeout(ctx, time.Second)
			err := request(limited, t.agencyAddrs[random.IntN(len(t.agencyAddrs))])
			cancel()
			if err == nil {
				return true
			}
		}
		return false
	}
	for n := 0; ; n++ {
		id, r, approved := fmt.Sprint("T", n), trip.Request{Hotel: "hotel", Card: "good", Passengers: random.IntN(7)}, true
		switch random.IntN(10) {
		case 0, 1:
			r.Hotel = "full hotel"
		case 2:
			r.Card = "declined"
		case 3:
			approved = false
		}
		if !ask(func(ctx context.Context, addr string) error { return trip.Place(ctx, addr, id, r) }) {
			return
		}
		t.accepted = append(t.accepted, id)
		if approved {
			ask(func(ctx context.Context, addr string) error { return trip.Approve(ctx, addr, id) })
		}
	}
}

func (t *trips) Check(ctx context.Context) ([]faults.Total, []stack.Violation, error) {
	books, err := t.Audit(ctx, t.accepted)
	return []faults.Total{
		{Name: "trips completed", Count: books.Completed},
		{Name: "compensated", Count: books.Compensated},
		{Name: "bookings held", Count: books.Held},
		{Name: "cancelled", Count: books.Cancelled},
		{Name: "cents taken", Count: books.Cents},
	}, books.Violations, err
}

func (t *trips) RarePaths(ctx context.Context, _ *faults.Traffic) ([]faults.Total, error) {
	var revoked int
	err := t.Agency.QueryRowContext(ctx, `SELECT count(*) FROM amends.saga_history WHERE what = 'revoked'`).Scan(&revoked)
	return []faults.Total{{Name: "branch revoked", Count: revoked}}, err
}
