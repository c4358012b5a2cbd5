package main

import (
	"context"
	"fmt"

	"github.com/amends/amends/cmd/demo/trip"
	"github.com/amends/amends/internal/servers"
	"github.com/amends/amends/internal/stack"
	"github.com/amends/amends/saga"
)

type tripCommand struct{}

func (tripCommand) Run(ctx context.Context, st *stage) error {
	d := &tripDemo{stage: st}
	scene := func(title string) step {
		return func(ctx context.Context) error {
			err := d.out.pause(ctx)
			d.out.heading(title)
			return err
		}
	}
	return runSteps(ctx, d.open,
		scene("1. A flight, a hotel, a car and two seats are booked at once"), d.place("T1", "hotel"), d.end("T1", saga.Completed),
		scene("2. The hotel is full, and exactly what was booked is cancelled"), d.place("T2", "full hotel"), d.end("T2", saga.Compensated),
		scene("3. agency is killed while its bookings are under way"), d.place("T3", "slow hotel"), d.crash("T3"), d.end("T3", saga.Completed),
		scene("4. The books, read from both databases"), d.checkBooks)
}

// A tripDemo is a running examples/trip.
type tripDemo struct {
	*stage
	services trip.Services
	agency   *servers.Process
	// sagas only reads the sagas. The agency runs them.
	sagas    *saga.Engine
	accepted []string
}

func (d *tripDemo) open(ctx context.Context) (err error) {
	start := func(name string) (db stack.Database, p *servers.Process, err error) {
		if db, err = d.createDatabase(ctx, name); err != nil {
			return db, nil, err
		}
		if p, err = d.serve("trip", name, db); err != nil {
			return db, nil, err
		}
		d.out.say("%s (pid %d) starts, with a database of its own", name, p.PID())
		return db, p, p.WaitReady(ctx)
	}
	if d.services.Supplier, _, err = start("supplier"); err != nil {
		return err
	}
	if d.services.Agency, d.agency, err = start("agency"); err != nil {
		return err
	}
	d.sagas, d.instructions = saga.New(d.services.Agency.DB, saga.Config{}), d.thingsToTry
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
		if err := waitFor(ctx, "a booking", func() (bool, error) {
			err := d.services.Supplier.QueryRowContext(ctx, `SELECT count(*) FROM bookings WHERE trip = $1`, id).Scan(&booked)
			return booked > 0, err
		}); err != nil {
			return err
		}
		d.agency.Kill()
		d.out.sayIn(red, "kill -9: agency is gone, with %d of 5 bookings made", booked)
		if err := runSteps(ctx, d.out.pause, func(context.Context) error { return d.agency.Start() }); err != nil {
			return err
		}
		d.out.say("agency is back (pid %d), and goes on from what its database says", d.agency.PID())
		return nil
	}
}

// end waits for a saga to finish, and shows its history.
func (d *tripDemo) end(id string, want saga.Status) step {
	return func(ctx context.Context) error {
		var instance saga.Instance
		if err := waitFor(ctx, "trip "+id+" to end", func() (_ bool, err error) {
			instance, err = d.sagas.Lookup(ctx, "trip", id)
			return instance.Status.Finished(), err
		}); err != nil {
			return err
		}
		var lines []string
		for _, entry := range instance.History {
			lines = append(lines, d.out.paint(faint, entry.Time.Local().Format("15:04:05.000"))+"  "+entry.String())
		}
		d.out.show(lines)
		if instance.Status != want {
			return fmt.Errorf("trip %s is %s, not %s", id, instance.Status, want)
		}
		return nil
	}
}

func (d *tripDemo) checkBooks(ctx context.Context) error {
	books, err := d.services.Audit(ctx, d.accepted)
	if err != nil {
		return err
	}
	for _, v := range books.Violations {
		d.out.sayIn(red, "✗ %s: %s", v.Subject, v.Detail)
	}
	if len(books.Violations) > 0 {
		return errUnbalanced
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
