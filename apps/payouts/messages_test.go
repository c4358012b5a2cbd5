package payouts

import (
	"context"
	"database/sql"
	"encoding/json"
	"slices"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/test/harness"
)

func TestRequestsAreCommandsAndOutcomesAreEvents(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.account("M1")
	shop := harness.New(t, outbox.Consumer{})
	w.redis = shop.Redis

	events := []string{"PaymentAccepted", "PaymentCancelled", "BankFileGenerated"}
	harness.Must(t, w.service.client.Outbox.Declare(t.Context(), outbox.Consumer{Name: harness.Consumer, Events: events, ResendAfter: time.Second}))
	harness.Exec(t, shop.Receiver, `CREATE TABLE heard (n serial, type text, event json)`)
	in := shop.Inbox()
	for _, name := range events {
		harness.Must(t, inbox.Handle(in, message.Define[json.RawMessage, message.None](name),
			func(ctx context.Context, tx message.Tx, m inbox.Message[json.RawMessage]) (message.None, error) {
				_, err := tx.ExecContext(ctx, `INSERT INTO heard (type, event) VALUES ($1, $2)`, name, string(m.Payload))
				return nil, err
			}))
	}
	harness.Start(t, in)
	out := shop.Outbox()
	harness.Must(t, out.Declare(t.Context(), outbox.Consumer{Name: "payouts", ResendAfter: time.Second}))
	harness.Must(t, outbox.Listen(out, "test", func(context.Context, message.Tx, outbox.Decision) error { return nil }))
	harness.Start(t, out)
	shop.Resend()
	w.serve()

	send := func(name string, payload fields) fields {
		var id uuid.UUID
		harness.InTx(t, shop.Sender, func(tx *sql.Tx) (err error) {
			id, err = out.Send(t.Context(), tx, "payouts", message.Message{Type: name, Payload: payload}, outbox.ReplyTo("test", "x"))
			return err
		})
		var s outbox.Status
		testenv.Eventually(t, "a verdict", func() bool {
			var err error
			s, err = out.Lookup(t.Context(), "payouts", id)
			return err == nil && s.Settled
		})
		answer, _ := flatten(s.Result) // A rejection has none.
		answer["reason"] = s.Reason
		return answer
	}
	batch := w.expect(send("RequestPayment", order("a")), "status", "accepted")["batch"]
	w.expect(send("RequestPayment", order("a")), "status", "accepted", "batch", batch)
	w.expect(w.pay(order("a")), "http", "202", "batch", batch)
	w.expectIn(send("RequestPayment", order("a", "amount", "1"))["reason"], "id was first used")
	w.expectIn(send("RequestPayment", order("b", "amount", "1.005"))["reason"], "amount has more than two decimals")
	w.expectIn(send("GenerateBankFile", fields{"batch": batch})["reason"], "not due")
	w.pay(order("b"))
	w.expect(send("CancelPayment", fields{"id": "b"}), "status", "cancelled")
	w.expect(send("CancelPayment", fields{"id": "b", "sequence": "2"}), "status", "cancelled")
	w.expect(send("CancelPayment", fields{"id": "c"}), "status", "remembered")
	w.expect(send("RequestPayment", order("c")), "status", "cancelled")
	w.close(batch)
	w.await(batch, exported)

	harness.Await(t, w.db, 0, `SELECT count(*) FROM amends.outbox`)
	for subject, want := range map[string]string{
		"a": "PaymentAccepted", "b": "PaymentAccepted PaymentCancelled", "c": "PaymentCancelled", w.uploadOne("a").sha256(): "BankFileGenerated",
	} {
		harness.Expect(t, shop.Receiver, want, `SELECT string_agg(type, ' ' ORDER BY n) FROM heard WHERE $1 IN (event->>'id', event->>'sha256')`, subject)
	}
	harness.Expect(t, w.db, 5, `SELECT count(message_id) FROM payout_instruction`)
}

func TestAMessageWithNoTimeOfItsOwnGoesByWhenItWasSent(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.account("M1")
	var days []string
	w.inTx(func(tx message.Tx) error {
		for id, hour := range []int{13, 14} {
			r, err := w.service.onRequestPayment(t.Context(), tx, inbox.Message[json.RawMessage]{
				ID: uuid.New(), Time: time.Date(2020, 6, 2, hour, 0, 0, 0, time.UTC), Payload: order("ab"[id:id+1], "time", "").json(),
			})
			harness.Must(t, err)
			days = append(days, string(r.BusinessDate))
		}
		return nil
	})
	if want := []string{"2020-06-02", "2020-06-03"}; !slices.Equal(days, want) {
		t.Errorf("got %v, want %v", days, want)
	}
}
