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

const (
	// tripPause makes for about ten trips a second while nothing is broken.
	tripPause = 100 * time.Millisecond
	// tripTimeout outlasts a short outage and the resend after it, which takes up to
	// three seconds. Longer outages make branches time out.
	tripTimeout = 8 * time.Second
)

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
	t.agencyAddrs, err = w.Serve(ctx, "trip", "agency", t.Agency, "TRIP_TIMEOUT="+tripTimeout.String())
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
	if err != nil {
		return nil, nil, err
	}
	// Only a timeout is a cause to compensate a trip that has a free hotel and a good card.
	compensated, err := list[struct {
		Key      string
		TimedOut bool `db:"timed_out"`
	}](ctx, t.Agency.DB, `
		SELECT key, EXISTS (SELECT FROM amends.saga_history WHERE saga = s.id AND what = 'timed out') AS timed_out
		FROM amends.sagas s WHERE status = 'compensated' AND data -> 'hotel' ->> 'item' = 'hotel' AND data ->> 'card' = 'good'`)
	timedOut := 0
	for _, row := range compensated {
		if row.TimedOut {
			timedOut++
			continue
		}
		books.Violations = append(books.Violations, stack.Violation{Harm: stack.Mismatched, Subject: "trip " + row.Key, Detail: "compensated for no cause"})
	}
	return []faults.Total{
		{Name: "trips completed", Count: books.Completed},
		{Name: "compensated", Count: books.Compensated},
		{Name: "of them only for a timeout", Count: timedOut},
		{Name: "bookings held", Count: books.Held},
		{Name: "cancelled", Count: books.Cancelled},
		{Name: "cents taken", Count: books.Cents},
	}, books.Violations, err
}

// RarePaths leaves out the trips that timed out, where a branch may have revoked only its own command.
func (t *trips) RarePaths(ctx context.Context, _ *faults.Traffic) ([]faults.Total, error) {
	var revoked int
	err := t.Agency.QueryRowContext(ctx, `
		SELECT count(*) FROM amends.saga_history h
		WHERE what = 'revoked' AND NOT EXISTS (SELECT FROM amends.saga_history WHERE saga = h.saga AND what = 'timed out')`).Scan(&revoked)
	return []faults.Total{{Name: "branch revoked", Count: revoked}}, err
}
