package main

import (
	"context"
	"errors"
	"time"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
)

// With choreography no service is in charge. Each one receives an event, does its
// part, and publishes the next in the same transaction.
var (
	Reserved    = message.Define[Order, message.None]("Reserved")
	Paid        = message.Define[Order, message.None]("Paid")
	Unconfirmed = message.Define[Order, message.None]("Unconfirmed")
	Unpaid      = message.Define[Order, message.None]("Unpaid")
	Unreserved  = message.Define[Order, message.None]("Unreserved")
)

type event = message.Type[Order, message.None]

// routes lists the events of a success, and then those of the compensation.
var routes = []struct {
	from  string
	event event
	to    string
}{
	{"order", Placed, "stock"}, {"stock", Reserved, "payment"}, {"payment", Paid, "order"},
	{"order", Unconfirmed, "payment"}, {"payment", Unpaid, "stock"}, {"stock", Unreserved, "order"},
}

func choreographedOrder(ctx context.Context, s *service) (flow, error) {
	start := func(ctx context.Context, tx outbox.Tx, o Order) error {
		return s.publish(ctx, tx, Placed, o, outbox.Deadline(time.Now().Add(s.StockTimeout)))
	}
	return flow{start, s.recordedStatus}, errors.Join(
		s.create(ctx, `CREATE TABLE IF NOT EXISTS failures (order_id text PRIMARY KEY, reason text NOT NULL)`),
		s.on(Paid, func(ctx context.Context, tx message.Tx, o Order) error {
			err := confirm(ctx, tx, &o)
			if errors.Is(err, errNoCourier) {
				return s.publish(ctx, tx, Unconfirmed, o.because(err.Error()))
			}
			return err
		}),
		s.on(Unreserved, recordFailure),
		// The deadline passed, and stock never acted on it.
		outbox.OnRejected(s.client.Outbox, Placed, func(ctx context.Context, tx message.Tx, m outbox.Rejected[Order]) error {
			return recordFailure(ctx, tx, m.Payload.because(m.Reason))
		}),
	)
}

func choreographedStock(s *service) error {
	return errors.Join(
		s.on(Placed, func(ctx context.Context, tx message.Tx, o Order) (err error) {
			o.Reservation, err = reserve(ctx, tx, o)
			switch {
			case err == nil:
				return s.publish(ctx, tx, Reserved, o)
			case errors.Is(err, errOutOfStock):
				// Rejecting Placed would take back this event too.
				return s.publish(ctx, tx, Unreserved, o.because(err.Error()))
			}
			return err
		}),
		s.on(Unpaid, func(ctx context.Context, tx message.Tx, o Order) error {
			if err := release(ctx, tx, o.Reservation); err != nil {
				return err
			}
			return s.publish(ctx, tx, Unreserved, o)
		}),
	)
}

// A call to the gateway has no transaction to publish in. So payment sends itself
// the command, and publishes in the transaction that settles the verdict.
func choreographedPayment(s *service) error {
	type applied = outbox.Applied[Order, message.None]
	ask := func(command message.Type[Order, message.None]) reaction {
		return func(ctx context.Context, tx message.Tx, o Order) error {
			_, err := s.client.Send(ctx, tx, "payment", command.New(o))
			return err
		}
	}
	return errors.Join(
		s.on(Reserved, ask(Charge)),
		outbox.OnApplied(s.client.Outbox, Charge, func(ctx context.Context, tx message.Tx, m applied) error {
			return s.publish(ctx, tx, Paid, m.Payload)
		}),
		outbox.OnRejected(s.client.Outbox, Charge, func(ctx context.Context, tx message.Tx, m outbox.Rejected[Order]) error {
			return s.publish(ctx, tx, Unpaid, m.Payload.because(m.Reason))
		}),
		s.on(Unconfirmed, ask(Refund)),
		outbox.OnApplied(s.client.Outbox, Refund, func(ctx context.Context, tx message.Tx, m applied) error {
			return s.publish(ctx, tx, Unpaid, m.Payload)
		}),
	)
}

func (o Order) because(reason string) Order {
	o.Reason = reason
	return o
}

func recordFailure(ctx context.Context, tx message.Tx, o Order) error {
	_, err := tx.ExecContext(ctx, `INSERT INTO failures VALUES ($1, $2)`, o.ID, o.Reason)
	return err
}

// recordedStatus knows how an order ended, but not where it is on the way.
func (s *service) recordedStatus(ctx context.Context, id string) (st status, err error) {
	err = s.db.QueryRowContext(ctx, `
		SELECT CASE WHEN d.order_id = o.id THEN 'confirmed' WHEN f.order_id = o.id THEN 'failed' ELSE 'pending' END, coalesce(reason, '')
		FROM orders o LEFT JOIN deliveries d ON d.order_id = o.id LEFT JOIN failures f ON f.order_id = o.id
		WHERE o.id = $1`, id).Scan(&st.Status, &st.Reason)
	return st, err
}

type reaction func(context.Context, message.Tx, Order) error

func (s *service) on(e event, react reaction) error {
	return inbox.Handle(s.client.Inbox, e, func(ctx context.Context, tx message.Tx, m inbox.Message[Order]) (message.None, error) {
		return nil, react(ctx, tx, m.Payload)
	})
}

func (s *service) publish(ctx context.Context, tx outbox.Tx, e event, o Order, options ...outbox.Option) error {
	_, err := s.client.Publish(ctx, tx, e.New(o), options...)
	return err
}
