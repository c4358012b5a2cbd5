package main

import (
	"context"
	"fmt"

	"github.com/amends/amends/cmd/demo/trip"
	"github.com/amends/amends/internal/servers"
	"github.com/amends/amends/saga"
)

type tripCommand struct{}

func (tripCommand) Run(ctx context.Context, st *stage) error {
	d := &tripDemo{stage: st}
	if err := d.open(ctx); err != nil {
		return err
	}
	return d.playScenes(ctx, []scene{
		{"A flight, a hotel, a car and two seats are booked at once", steps(d.place("T1", "hotel"), d.end("T1", saga.Completed))},
		{"The hotel is full, and exactly what was booked is cancelled", steps(d.place("T2", "full hotel"), d.end("T2", saga.Compensated))},
		{"agency is killed while its bookings are under way", steps(d.place("T3", "slow hotel"), d.crash("T3"), d.end("T3", saga.Completed))},
		{"The books, read from both databases", d.checkBooks},
	})
}

// A tripDemo is a running examples/trip.
type tripDemo struct {
	*stage
	services trip.Services
	agency   *servers.Process
	accepted []string
}

func (d *tripDemo) open(ctx context.Context) (err error) {
	if d.services.Supplier, _, err = d.startService(ctx, "trip", "supplier"); err != nil {
		return err
	}
	if d.services.Agency, d.agency, err = d.startService(ctx, "trip", "agency"); err != nil {
		return err
	}
	d.instructions = d.thingsToTry
	d.console = consoleSettings{db: d.services.Agency, peers: []string{"supplier=" + d.services.Supplier.URL}}
	return nil
}

func (d *tripDemo) place(id, hotel string) step {
	return func(ctx context.Context) error {
		d.out.say("Trip %s: two passengers, at the %s. It is approved at once", id, hotel)
		d.accepted = append(d.accepted, id)
		if err := trip.Place(ctx, d.agency.Listen, id, trip.Request{Hotel: hotel, Card: "good", Passengers: 2}); err != nil {
			return err
		}
		return trip.Approve(ctx, d.agency.Listen, id)
	}
}

func (d *tripDemo) crash(id string) step {
	return func(ctx context.Context) error {
		var booked int
		err := waitFor(ctx, "a booking", func() (bool, error) {
			err := d.services.Supplier.QueryRowContext(ctx, `SELECT count(*) FROM bookings WHERE trip = $1`, id).Scan(&booked)
			return booked > 0, err
		})
		if err != nil {
			return err
		}
		d.agency.Kill()
		d.out.sayIn(red, "kill -9: agency is gone, with %d of 5 bookings made", booked)
		if err := d.out.pause(ctx); err != nil {
			return err
		}
		if err := d.agency.Start(); err != nil {
			return err
		}
		d.out.say("agency is back (pid %d), and goes on from what its database says", d.agency.PID())
		return nil
	}
}

func (d *tripDemo) end(id string, want saga.Status) step {
	return d.awaitSaga(d.services.Agency, "trip", id, want)
}

func (d *tripDemo) checkBooks(ctx context.Context) error {
	books, err := d.services.Audit(ctx, d.accepted)
	if err != nil {
		return err
	}
	if err := d.reportViolations(books.Violations); err != nil {
		return err
	}
	tick := d.out.paint(green, "✓")
	d.out.say("%s %d trips completed, %d compensated", tick, books.Completed, books.Compensated)
	d.out.say("%s %d bookings held, %d cancelled, and %d cents charged for those held", tick, books.Held, books.Cancelled, books.Cents)
	d.out.sayIn(bold, "The books balance.")
	return nil
}

func (d *tripDemo) thingsToTry() string {
	return fmt.Sprintf(`# Paste into another terminal:
export AMENDS_DATABASE_URL=%s
export AGENCY_URL=http://%s
export PATH=%s:"$PATH"

curl -X PUT "$AGENCY_URL/trips/T4" -d '{"flight":{"item":"flight"},"passengers":[{"name":"A"},{"name":"B"}]}'
worker sagas show trip T4
curl -X PUT "$AGENCY_URL/trips/T4/approval"
worker sagas graph trip
`, shellQuote(d.services.Agency.URL), d.agency.Listen, shellQuote(d.stack.Bin))
}
