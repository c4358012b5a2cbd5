package outbox_test

import (
	"context"
	"database/sql"
	"errors"
	"testing"

	"github.com/google/uuid"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/test/harness"
)

func (s shop) publish(out *outbox.Outbox, m message.Message) (id uuid.UUID) {
	s.t.Helper()
	harness.InTx(s.t, s.Sender, func(tx *sql.Tx) (err error) {
		id, err = out.Publish(s.t.Context(), tx, m)
		return err
	})
	return id
}

func TestEachConsumerOfAnEventHasItsOwnVerdictThoughTheyShareADatabase(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{Events: []string{harness.Sale.Name()}, ReplyChannel: "replies"})
	harness.Must(t, s.Outbox().Declare(t.Context(), outbox.Consumer{
		Name: "audit", Events: []string{harness.Sale.Name()}, ReplyChannel: "replies", MaxFailures: 1,
	}))
	start := func(name string, then harness.AfterSale) {
		in := inbox.New(s.Receiver, s.Net, inbox.Config{Consumer: name, ReplyChannel: "replies", Logger: testenv.Logger(t)})
		harness.HandleSales(t, in, then)
		harness.Start(t, in)
	}
	g := harness.NewGate(t)
	start(harness.Consumer, nil)
	start("audit", func(_ context.Context, _ message.Tx, m inbox.Message[harness.Order]) error {
		if g.Pass(); m.Payload.N == 2 {
			return errors.New("the ledger is closed")
		}
		return nil
	})
	out := s.StartSender()
	const rows = `SELECT string_agg(consumer || ' ' || state, ',') FROM amends.outbox`

	s.publish(out, harness.Numbered(1))
	harness.Await(t, s.Sender, "audit pending", rows)
	g.Open()
	s.Drained()
	harness.Expect(t, s.Receiver, "1 1", soldInOrder)

	second := s.publish(out, harness.Numbered(2))
	harness.Await(t, s.Sender, "audit dead", rows)
	s.Revoke(out, second)
	s.Drained()
	harness.Expect(t, s.Sender, "audit rejected,shop applied",
		`SELECT string_agg(consumer || ' ' || verdict, ',' ORDER BY consumer) FROM amends.history WHERE message_id = $1`, second)

	unheard := s.publish(out, message.Message{Type: "Rumour"})
	harness.Expect(t, s.Sender, unheard, `SELECT message_id FROM amends.unrouted WHERE type = 'Rumour'`)
	harness.Expect(t, s.Sender, 1, `SELECT count(*) FROM amends.unrouted`)
}

func TestOneRequestSentAsManyMessagesClaimsItsBusinessKeyOnce(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{})
	claim := func(ctx context.Context, tx message.Tx, m inbox.Message[harness.Order]) error {
		if _, err := m.Claim(ctx, tx, ""); !errors.Is(err, message.ErrInvalid) {
			t.Errorf("claiming an empty key gives %v", err)
		}
		switch first, err := m.Claim(ctx, tx, "payment:42"); {
		case err != nil:
			return err
		case !first || m.Payload.Note == "declined":
			return inbox.Reject("not taken")
		}
		return nil
	}
	s.StartSeller(claim)
	s.StartSeller(claim)
	s.Resend()
	out := s.StartSender()
	s.Send(out, harness.Sale.New(harness.Order{Note: "declined"}))
	s.CheckBooks(0, 1)

	s.SendMany(out, 20, harness.Numbered)

	s.CheckBooks(1, 20)
	harness.Expect(t, s.Receiver, 1, `SELECT count(*) FROM amends.business_keys JOIN sales USING (message_id)`)
}
