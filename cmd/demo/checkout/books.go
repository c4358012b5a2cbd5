package checkout

import (
	"context"
	"errors"
	"fmt"

	"github.com/jmoiron/sqlx"

	"github.com/amends/amends/internal/stack"
	"github.com/amends/amends/saga"
)

// Books is all that the four databases have on record.
type Books struct {
	// Orders are by id.
	Orders map[string]*Order
	// InStock is how many teapots are left.
	InStock int64
	// Unsettled counts the messages left in the outboxes.
	Unsettled int
}

// An Order is every record of one order.
type Order struct {
	Request
	// Status is "" if the order service does not know the order.
	Status                                      saga.Status
	Deliveries, Reservations, Payments, Charges []Entry
}

// An Entry is a row about an order: so many teapots or cents, and their state.
type Entry struct {
	ID     string
	Amount int64
	Status string
}

// orderQueries are the statements that depend on the style. list returns every order with
// its status, and countOpen counts those that have not ended.
type orderQueries struct{ list, countOpen string }

var sagaQueries = orderQueries{
	list: `
		SELECT o.id, coalesce(s.status, 'unstarted') AS status, r.*
		FROM orders o LEFT JOIN amends.sagas s ON s.key = o.id,
		     jsonb_to_record(o.request) r (product text, quantity bigint, card text, address text)`,
	countOpen: `
		SELECT count(*) FROM orders o LEFT JOIN amends.sagas s ON s.key = o.id
		WHERE coalesce(s.status, 'unstarted') NOT IN ('completed', 'compensated')`,
}

var choreographedQueries = orderQueries{
	list: `
		SELECT id, CASE WHEN id IN (SELECT order_id FROM failures) THEN 'compensated'
		                WHEN id IN (SELECT order_id FROM deliveries) THEN 'completed' ELSE 'running' END AS status, r.*
		FROM orders, jsonb_to_record(request) r (product text, quantity bigint, card text, address text)`,
	countOpen: `
		SELECT count(*) FROM orders
		WHERE id NOT IN (SELECT order_id FROM failures) AND id NOT IN (SELECT order_id FROM deliveries)`,
}

func (s *Shop) queries() orderQueries {
	if s.Style == Choreographed {
		return choreographedQueries
	}
	return sagaQueries
}

// Backlog counts the orders that have not ended and the messages not yet settled.
func (s *Shop) Backlog(ctx context.Context) (int, error) {
	var open int
	err := s.Order.QueryRowContext(ctx, s.queries().countOpen).Scan(&open)
	unsettled, outboxErr := s.unsettled(ctx)
	return open + unsettled, errors.Join(err, outboxErr)
}

func (s *Shop) unsettled(ctx context.Context) (total int, err error) {
	for _, db := range []stack.Database{s.Order, s.Stock, s.Payment} {
		var n int
		err = errors.Join(err, db.QueryRowContext(ctx, `SELECT count(*) FROM amends.outbox`).Scan(&n))
		total += n
	}
	return total, err
}

// Read reads the books. They are consistent only while nothing is going on.
func (s *Shop) Read(ctx context.Context) (Books, error) {
	b := Books{Orders: map[string]*Order{}}
	var orders []struct {
		Request
		ID     string
		Status saga.Status
	}
	var deliveries, reservations, payments, charges []Entry
	var err error
	b.Unsettled, err = s.unsettled(ctx)
	if err := errors.Join(err,
		list(ctx, s.Order, &orders, s.queries().list),
		list(ctx, s.Order, &deliveries, `SELECT order_id AS id FROM deliveries`),
		list(ctx, s.Stock, &reservations, `SELECT order_id AS id, quantity AS amount,
			CASE WHEN released THEN 'released' ELSE 'held' END AS status FROM reservations`),
		list(ctx, s.Payment, &payments, `SELECT order_id AS id, cents AS amount, status FROM payments`),
		list(ctx, s.Gateway, &charges, `SELECT order_id AS id, cents AS amount, status FROM charges`),
		s.Stock.QueryRowContext(ctx, `SELECT quantity FROM stock WHERE product = 'teapot'`).Scan(&b.InStock),
	); err != nil {
		return b, fmt.Errorf("read the books: %w", err)
	}
	for _, o := range orders {
		b.Orders[o.ID] = &Order{Request: o.Request, Status: o.Status}
	}
	b.addEntries(deliveries, func(o *Order) *[]Entry { return &o.Deliveries })
	b.addEntries(reservations, func(o *Order) *[]Entry { return &o.Reservations })
	b.addEntries(payments, func(o *Order) *[]Entry { return &o.Payments })
	b.addEntries(charges, func(o *Order) *[]Entry { return &o.Charges })
	return b, nil
}

func (b Books) addEntries(entries []Entry, under func(*Order) *[]Entry) {
	for _, e := range entries {
		if b.Orders[e.ID] == nil {
			b.Orders[e.ID] = new(Order)
		}
		list := under(b.Orders[e.ID])
		*list = append(*list, e)
	}
}

func list[Row any](ctx context.Context, db stack.Database, into *[]Row, query string) error {
	return sqlx.NewDb(db.DB, "postgres").SelectContext(ctx, into, query)
}

// sum adds up the entries that have a status.
func sum(entries []Entry, status string) (amount int64) {
	for _, e := range entries {
		if e.Status == status {
			amount += e.Amount
		}
	}
	return amount
}
