package main

import (
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/test/harness"
)

// No scenario knows which style it is run against. They share a shop, so they
// take turns.
func TestEveryStyleBehavesAlike(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for style := range styles {
		t.Run(style, func(t *testing.T) {
			t.Parallel()
			s := openShop(t, style)
			t.Run("each order ends as its card, address and stock decide", s.endings)
			t.Run("a charge that arrives after its refund is refused", s.lateCharge)
			t.Run("an order that is placed many times is charged once", s.repeatedOrder)
			t.Run("a second message for one order makes no second charge", s.repeatedCharge)
			t.Run("bad requests are refused", s.badRequests)
			t.Run("orders finish after every service is killed on the way", s.crash)
			t.Run("a charge that was given up is not made when the gateway returns", s.absentGateway)
			t.Run("an order gives up on a silent stock service", s.silentStock)
			t.Run("the books balance", s.books)
		})
	}
}

func (s *shop) endings(t *testing.T) {
	orders := map[string]struct {
		body string
		want ending
	}{
		"plain":            {basket(2, "good", "home"), confirmed},
		"too-many":         {basket(101, "good", "home"), ending{"failed", "out of stock", "", "", ""}},
		"declined":         {basket(2, "declined", "home"), ending{"failed", "card was declined", "2 released", "2400 declined", "2400 declined"}},
		"fails-after-paid": {basket(2, "good", "nowhere"), ending{"failed", "no courier", "2 released", "2400 refunded", "2400 refunded"}},
		"one-reply-lost":   {basket(2, "loses-reply-once", "home"), confirmed},
		"all-replies-lost": {basket(2, "loses-reply", "home"), ending{"failed", "did not answer", "2 released", "2400 abandoned", "2400 refunded"}},
		"one-hang":         {basket(2, "hangs-once", "home"), confirmed},
		"hangs-for-good":   {basket(2, "hangs", "home"), ending{"failed", "did not answer", "2 released", "2400 abandoned", "0 void"}},
	}
	for id, o := range orders {
		s.place(t, id, o.body)
	}
	for id, o := range orders {
		s.expect(t, id, o.want)
	}
}

func (s *shop) lateCharge(t *testing.T) {
	key := http.Header{"Idempotency-Key": {"late"}}
	refund, _ := s.gateway.request(t, http.MethodPost, "/refunds", "", key)
	charge, _ := s.gateway.request(t, http.MethodPost, "/charges?cents=5&card=good", "", key)
	if refund != http.StatusOK || charge != http.StatusPaymentRequired {
		t.Errorf("the refund got %d and the charge %d", refund, charge)
	}
}

func (s *shop) repeatedOrder(t *testing.T) {
	var clicks sync.WaitGroup
	for range 8 {
		clicks.Go(func() { s.place(t, "repeated", basket(2, "good", "home")) })
	}
	clicks.Wait()
	s.expect(t, "repeated", confirmed)
	s.place(t, "repeated", basket(2, "good", "home"))
	s.put(t, "repeated", basket(3, "good", "home"), http.StatusConflict)
	s.expect(t, "repeated", confirmed)
}

func (s *shop) repeatedCharge(t *testing.T) {
	s.place(t, "twice", basket(2, "good", "home"))
	s.expect(t, "twice", confirmed)
	// As if payment had died before it stored the outcome, so that only the key is left to help.
	harness.Exec(t, s.payment.db, `DELETE FROM payments WHERE order_id = 'twice'`)
	id := harness.Value[string](t, s.order.db, `SELECT amends.send('payment', 'Charge', '{"ID":"twice","card":"good","Reservation":{"Cents":2400}}')`)
	harness.Await(t, s.order.db, "applied", `SELECT verdict FROM amends.history WHERE message_id = $1`, id)
	s.expect(t, "twice", confirmed)
}

func (s *shop) badRequests(t *testing.T) {
	for _, body := range []string{
		"", "teapot", `{}`, basket(0, "good", "home"), basket(1<<40, "good", "home"), basket(1, "good", strings.Repeat("x", 5000)),
		`{"product":"tea\u0000pot","quantity":1,"card":"good","address":"home"}`,
	} {
		s.put(t, "bad", body, http.StatusBadRequest)
	}
	s.put(t, "a%00b", basket(1, "good", "home"), http.StatusBadRequest)
	for _, id := range []string{"bad", "a%00b"} {
		if got, _ := s.order.request(t, http.MethodGet, "/orders/"+id, "", nil); got != http.StatusNotFound {
			t.Errorf("GET %s gave %d", id, got)
		}
	}
}

func (s *shop) crash(t *testing.T) {
	s.place(t, "crash-forward", basket(2, "hangs-once", "home"))
	s.place(t, "crash-back", basket(2, "hangs-once", "nowhere"))
	testenv.Eventually(t, "both charges are out", func() bool { return strings.Count(s.gateway.Log(), "key=crash-") == 2 })
	for _, p := range []process{s.payment, s.order, s.stock} {
		p.Kill()
	}
	for _, p := range []process{s.payment, s.order, s.stock} {
		p.restart(t)
	}
	s.expect(t, "crash-forward", confirmed)
	s.expect(t, "crash-back", ending{"failed", "no courier", "2 released", "2400 refunded", "2400 refunded"})
}

func (s *shop) absentGateway(t *testing.T) {
	s.gateway.Kill()
	s.place(t, "unanswered", basket(2, "good", "home"))
	// The log alone would not do: an earlier order's refund may have timed out once.
	harness.Await(t, s.payment.db, "abandoned", `SELECT status FROM payments WHERE order_id = 'unanswered'`)
	testenv.Eventually(t, "the refund fails too", func() bool { return strings.Contains(s.payment.Log(), "/refunds") })
	s.gateway.restart(t)
	s.expect(t, "unanswered", ending{"failed", "did not answer", "2 released", "2400 abandoned", "0 void"})
}

func (s *shop) silentStock(t *testing.T) {
	s.order.Env = append(s.order.Env, "CHECKOUT_STOCK_TIMEOUT=100ms")
	s.order.restart(t)
	harness.Must(t, s.stock.Stop())
	s.place(t, "impatient", basket(2, "good", "home"))
	// Once the relay has claimed the revoke, it has no earlier frame left to publish.
	harness.Await(t, s.order.db, true, `SELECT bool_or(revoked AND send_time IS NOT NULL) FROM amends.outbox`)
	s.stock.restart(t)
	s.expect(t, "impatient", ending{status: "failed"})
}

func (s *shop) books(t *testing.T) {
	sold := harness.Value[int](t, s.order.db, `SELECT sum((request ->> 'quantity')::int) FROM orders JOIN deliveries ON order_id = orders.id`)
	harness.Expect(t, s.stock.db, 100-sold, `SELECT quantity FROM stock`)
	harness.Expect(t, s.gateway.db, 1200*sold, `SELECT sum(cents) FROM charges WHERE status = 'charged'`)
	for _, p := range []process{s.order, s.stock, s.payment} {
		harness.Await(t, p.db, 0, `SELECT count(*) FROM amends.outbox`)
	}
}
