package snippets

import (
	"context"
	"database/sql"
	"errors"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
)

type Payment struct{ Invoice string }

var (
	Placed = message.Define[Order, message.None]("Placed")
	Pay    = message.Define[Payment, message.None]("Pay")
	Charge = message.Define[Payment, Receipt]("Charge")

	order = Order{Product: "kettle", Amount: 1}
)

func applySales(s *service) {
	check(s.t, inbox.Handle(s.in, Sale, func(context.Context, message.Tx, inbox.Message[Order]) (Receipt, error) {
		return Receipt{}, nil
	}))
}

func printVerdicts[P, R any](s *service, messageType message.Type[P, R]) {
	check(s.t, outbox.OnApplied(s.out, messageType, func(_ context.Context, _ message.Tx, m outbox.Applied[P, R]) error {
		s.Println(m.Consumer, "applied", m.Payload)
		return nil
	}))
	check(s.t, outbox.OnRejected(s.out, messageType, func(_ context.Context, _ message.Tx, m outbox.Rejected[P]) error {
		s.Println(m.Reason)
		return nil
	}))
}

func TestRevoke(t *testing.T) {
	s := newService(t, "sell")
	out := s.out
	applySales(s)
	printVerdicts(s, Sale)
	var id uuid.UUID
	s.commit(func(ctx context.Context, tx *sql.Tx) (err error) {
		opening, closing := time.Now().Add(time.Hour), time.Now().Add(2*time.Hour)
		id, err = out.Send(ctx, tx, "sell", Sale.New(order), outbox.NotBefore(opening), outbox.Deadline(closing))
		return err
	})
	s.run()
	s.commit(func(ctx context.Context, tx *sql.Tx) error {
		err := out.Revoke(ctx, tx, id)
		return err
	})
	s.expect(t, "revoked by the sender")

	s.commit(func(ctx context.Context, tx *sql.Tx) error {
		if err := out.Revoke(ctx, tx, id); !errors.Is(err, outbox.ErrDecided) {
			t.Errorf("a second revoke returned %v", err)
		}
		if err := out.Revoke(ctx, tx, uuid.UUID{1}); !errors.Is(err, outbox.ErrNotFound) {
			t.Errorf("the revoke of an unknown id returned %v", err)
		}
		return nil
	})
	if status, err := out.Lookup(t.Context(), "sell", id); status.Verdict != message.Rejected {
		t.Errorf("Lookup returned %+v, %v", status, err)
	}
}

func TestOrderByKey(t *testing.T) {
	s := newService(t, "sell")
	out := s.out
	check(t, inbox.Handle(s.in, Sale, func(_ context.Context, _ message.Tx, m inbox.Message[Order]) (Receipt, error) {
		s.Println(m.Payload.Amount)
		return Receipt{}, nil
	}))
	for _, order := range []Order{{Amount: 1}, {Amount: 2}, {Amount: 3}} {
		s.commit(func(ctx context.Context, tx *sql.Tx) error {
			_, err := out.Send(ctx, tx, "sell", Sale.New(order), outbox.Key("customer:7"))
			return err
		})
	}
	s.run()
	s.expect(t, "1", "2", "3")
}

func TestEvents(t *testing.T) {
	s := newService(t, "mail")
	ctx, out := t.Context(), s.out
	check(t, inbox.HandleBatch(s.in, Placed, func(context.Context, message.Tx, []inbox.Message[Order]) ([]inbox.Outcome[message.None], error) {
		return nil, nil
	}, inbox.BatchSize(1)))
	printVerdicts(s, Placed)

	err := out.Declare(ctx, outbox.Consumer{Name: "mail", Events: []string{Placed.Name()}})
	check(t, err)
	s.run()
	s.commit(func(ctx context.Context, tx *sql.Tx) error {
		_, err := out.Publish(ctx, tx, Placed.New(order))
		return err
	})
	s.expect(t, "mail applied {kettle 1 0}")
}

func TestListeners(t *testing.T) {
	s := newService(t, "sell")
	out, fmt := s.out, s
	applySales(s)

	err := outbox.Listen(out, "exchanges", func(_ context.Context, _ message.Tx, d outbox.Decision) error {
		fmt.Println(d.Reference, "was", d.Verdict)
		return nil
	})
	check(t, err)
	s.run()
	s.commit(func(ctx context.Context, tx *sql.Tx) error {
		_, err = out.Send(ctx, tx, "sell", Sale.New(order), outbox.ReplyTo("exchanges", "parcel-9"))
		return err
	})
	s.expect(t, "parcel-9 was applied")
}

func TestBusinessKeys(t *testing.T) {
	s := newService(t, "wallet")
	check(t, inbox.Handle(s.in, Pay, func(ctx context.Context, tx message.Tx, m inbox.Message[Payment]) (message.None, error) {
		first, err := m.Claim(ctx, tx, "payment:"+m.Payload.Invoice)
		if err != nil {
			return nil, err
		}
		if !first {
			return nil, inbox.Reject("this invoice is already paid")
		}
		return nil, nil
	}))
	printVerdicts(s, Pay)
	s.run()
	pay := func(ctx context.Context, tx *sql.Tx) error {
		_, err := s.out.Send(ctx, tx, "wallet", Pay.New(Payment{"A1"}))
		return err
	}

	s.commit(pay)
	s.expect(t, "wallet applied {A1}")
	s.commit(pay)
	s.expect(t, "wallet applied {A1}", "this invoice is already paid")
}

type paymentGateway struct{}

func (paymentGateway) Charge(_ context.Context, key string, _ Payment) (Receipt, error) {
	if key == "" {
		return Receipt{}, inbox.Reject("no idempotency key")
	}
	return Receipt{1}, nil
}

func TestCalls(t *testing.T) {
	s := newService(t, "wallet")
	in, gateway := s.in, paymentGateway{}

	err := inbox.HandleCall(in, Charge, func(ctx context.Context, m inbox.Message[Payment]) (Receipt, error) {
		return gateway.Charge(ctx, m.IdempotencyKey(), m.Payload)
	}, inbox.Timeout(10*time.Second), inbox.Concurrency(16))
	check(t, err)
	printVerdicts(s, Charge)
	s.run()
	s.commit(func(ctx context.Context, tx *sql.Tx) error {
		_, err := s.out.SendMany(ctx, tx, []outbox.Envelope{{Consumer: "wallet", Message: Charge.New(Payment{"A1"})}})
		return err
	})
	s.expect(t, "wallet applied {A1}")
}
