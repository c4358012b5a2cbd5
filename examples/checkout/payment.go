package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/message"
)

const paymentTables = `CREATE TABLE IF NOT EXISTS payments (order_id text PRIMARY KEY, cents bigint NOT NULL, status text NOT NULL)`

const (
	chargeTries    = 3
	gatewayTimeout = 2 * time.Second
)

var errDeclined = inbox.Reject("the card was declined")

// A gatewayClient takes payments through the gateway. Its idempotency key is the order's
// id and not the message's, so even two messages make one charge.
type gatewayClient struct {
	db      *sql.DB
	gateway string
}

func (g gatewayClient) charge(ctx context.Context, m inbox.Message[Order]) (message.None, error) {
	switch outcome, err := g.outcome(ctx, m.Payload); {
	case err != nil || outcome == "paid":
		return nil, err
	case outcome == "declined":
		return nil, errDeclined
	}
	// A rejection promises that nothing took effect, so first make that true.
	if _, err := g.refund(ctx, m); err != nil {
		return nil, err
	}
	return nil, inbox.Reject("the gateway did not answer")
}

// outcome returns what came of an order's charge, and makes it if need be. The
// first outcome that is stored is final. Otherwise one replica could give up, and refund a
// charge that another has just reported as paid.
func (g gatewayClient) outcome(ctx context.Context, o Order) (outcome string, err error) {
	err = g.db.QueryRowContext(ctx, `SELECT status FROM payments WHERE order_id = $1`, o.ID).Scan(&outcome)
	if errors.Is(err, sql.ErrNoRows) {
		err = g.db.QueryRowContext(ctx, `
			INSERT INTO payments VALUES ($1, $2, $3) ON CONFLICT (order_id) DO UPDATE SET status = payments.status
			RETURNING status`, o.ID, o.Reservation.Cents, g.tryToCharge(ctx, o)).Scan(&outcome)
	}
	return outcome, err
}

func (g gatewayClient) tryToCharge(ctx context.Context, o Order) (outcome string) {
	for try := range chargeTries {
		time.Sleep(time.Duration(try) * 250 * time.Millisecond)
		switch err := g.post(ctx, "/charges", o); {
		case err == nil:
			return "paid"
		case errors.Is(err, errDeclined):
			return "declined"
		default:
			slog.Warn("a charge is in doubt", "order", o.ID, "error", err)
		}
	}
	return "abandoned"
}

func (g gatewayClient) refund(ctx context.Context, m inbox.Message[Order]) (message.None, error) {
	if err := g.post(ctx, "/refunds", m.Payload); err != nil {
		return nil, err
	}
	_, err := g.db.ExecContext(ctx, `UPDATE payments SET status = 'refunded' WHERE order_id = $1 AND status = 'paid'`, m.Payload.ID)
	return nil, err
}

func (g gatewayClient) post(ctx context.Context, path string, o Order) error {
	ctx, cancel := context.WithTimeout(ctx, gatewayTimeout)
	defer cancel()
	form := url.Values{"order": {o.ID}, "card": {o.Card}, "cents": {fmt.Sprint(o.Reservation.Cents)}}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+g.gateway+path, strings.NewReader(form.Encode()))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	request.Header.Set("Idempotency-Key", o.ID)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
		return nil
	case http.StatusPaymentRequired:
		return errDeclined
	default:
		return fmt.Errorf("the gateway answered %s", response.Status)
	}
}

func setUpPayment(ctx context.Context, s *service) error {
	if err := s.connect(ctx, paymentTables); err != nil {
		return err
	}
	g := gatewayClient{s.db, s.Gateway}
	options := []inbox.Option{inbox.Timeout((chargeTries + 2) * gatewayTimeout), inbox.Concurrency(32)}
	err := errors.Join(inbox.HandleCall(s.client.Inbox, Charge, g.charge, options...), inbox.HandleCall(s.client.Inbox, Refund, g.refund, options...))
	if s.Style == "choreographed" {
		return errors.Join(err, choreographedPayment(s))
	}
	return err
}
