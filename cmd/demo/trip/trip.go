// Package trip starts the services of examples/trip, places trips, and checks their books.
package trip

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"

	"github.com/jmoiron/sqlx"

	"github.com/amends/amends/internal/stack"
)

// Services is the databases of a running example.
type Services struct{ Agency, Supplier stack.Database }

// A Request is a trip to book. It has a flight, a car and a hotel.
type Request struct {
	Hotel, Card string
	Passengers  int
}

// Place asks the agency at addr for a trip.
func Place(ctx context.Context, addr, id string, r Request) error {
	type item map[string]string
	return stack.Put(ctx, "http://"+addr+"/trips/"+url.PathEscape(id), map[string]any{
		"flight": item{"item": "flight"}, "hotel": item{"item": r.Hotel}, "car": item{"item": "car"},
		"passengers": make([]struct{}, r.Passengers), "card": r.Card,
	})
}

// Approve approves a trip, which may still be booking.
func Approve(ctx context.Context, addr, id string) error {
	return stack.Put(ctx, "http://"+addr+"/trips/"+url.PathEscape(id)+"/approval", nil)
}

// Backlog counts the trips and messages that are not finished.
func (s Services) Backlog(ctx context.Context) (n int, err error) {
	err = s.Agency.QueryRowContext(ctx, `
		SELECT (SELECT count(*) FROM amends.sagas WHERE status NOT IN ('completed', 'compensated')) + (SELECT count(*) FROM amends.outbox)`).Scan(&n)
	return n, err
}

// Books are what the two databases say.
type Books struct {
	Completed, Compensated, Held, Cancelled, Cents int
	Violations                                     []stack.Violation
}

type sagaRow struct {
	Key, Status string
	Parts       int
}

// A supplierRow is what the supplier has for one trip.
type supplierRow struct {
	Trip                                             string
	Held, Repeats, Cancelled, Price, Charges, Billed int
}

// Audit checks that each trip has all of its bookings and one charge for their price, or has
// neither, and that the inventory adds up. It holds only while nothing is going on.
func (s Services) Audit(ctx context.Context, accepted []string) (b Books, err error) {
	var sagas []sagaRow
	var rows []supplierRow
	var miscounted []string
	supplier := sqlx.NewDb(s.Supplier.DB, "postgres")
	err = errors.Join(
		sqlx.NewDb(s.Agency.DB, "postgres").SelectContext(ctx, &sagas, `
			SELECT key, status, 3 + coalesce(json_array_length(data->'passengers'), 0) AS parts FROM amends.sagas`),
		supplier.SelectContext(ctx, &rows, `
			SELECT trip, coalesce(held, 0) AS held, coalesce(repeats, 0) AS repeats, coalesce(cancelled, 0) AS cancelled,
			       coalesce(price, 0) AS price, coalesce(charges, 0) AS charges, coalesce(billed, 0) AS billed
			FROM (SELECT trip, count(*) FILTER (WHERE NOT cancelled) AS held, count(*) - count(DISTINCT part) AS repeats,
			             count(*) FILTER (WHERE cancelled) AS cancelled, sum(cents) FILTER (WHERE NOT cancelled) AS price
			      FROM bookings JOIN inventory USING (item) GROUP BY trip) b
			FULL JOIN (SELECT trip, count(*) AS charges, sum(cents) AS billed FROM charges GROUP BY trip) c USING (trip)`),
		supplier.SelectContext(ctx, &miscounted, `
			SELECT item FROM inventory i WHERE total - free <> (SELECT count(*) FROM bookings WHERE item = i.item AND NOT cancelled)`))
	if err != nil {
		return b, err
	}
	byTrip := map[string]supplierRow{}
	for _, r := range rows {
		byTrip[r.Trip] = r
		b.Held += r.Held
		b.Cancelled += r.Cancelled
		b.Cents += r.Billed
	}
	for _, saga := range sagas {
		b.checkTrip(saga, byTrip[saga.Key])
		delete(byTrip, saga.Key)
	}
	for id := range byTrip {
		b.report(stack.Mismatched, "trip "+id, "the supplier has it, and the agency does not")
	}
	for _, id := range accepted {
		if !slices.ContainsFunc(sagas, func(s sagaRow) bool { return s.Key == id }) {
			b.report(stack.Lost, "trip "+id, "it was accepted, and has no saga")
		}
	}
	for _, item := range miscounted {
		b.report(stack.Mismatched, "item "+item, "its free count does not match its bookings")
	}
	return b, nil
}

func (b *Books) checkTrip(saga sagaRow, got supplierRow) {
	held, charges := 0, 0
	switch saga.Status {
	case "completed":
		b.Completed++
		held, charges = saga.Parts, 1
	case "compensated":
		b.Compensated++
	default:
		b.report(stack.Stuck, "trip "+saga.Key, "it is "+saga.Status)
		return
	}
	if got.Held != held || got.Repeats > 0 || got.Charges != charges || got.Billed != got.Price {
		b.report(stack.Mismatched, "trip "+saga.Key, fmt.Sprintf("it is %s with %d parts, and the supplier has %+v", saga.Status, saga.Parts, got))
	}
}

func (b *Books) report(harm stack.Harm, subject, detail string) {
	b.Violations = append(b.Violations, stack.Violation{Harm: harm, Subject: subject, Detail: detail})
}
