package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/amends/amends/amendspgx"
	"github.com/amends/amends/inbox"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
)

var sendMail = message.Define[booking, message.None]("SendMail")

// callMailAPI runs at least once, so it passes on a key by which the API recognises a repeat.
func (s *service) callMailAPI(ctx context.Context, m inbox.Message[booking]) (message.None, error) {
	body, err := json.Marshal(m.Payload)
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, s.mailURL, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Idempotency-Key", m.IdempotencyKey())
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()

	switch resp.StatusCode {
	case http.StatusOK, http.StatusCreated, http.StatusAccepted, http.StatusNoContent:
		return nil, nil
	case http.StatusTooManyRequests:
		return nil, inbox.RetryAfter(retryDelay(resp.Header.Get("Retry-After")))
	case http.StatusUnprocessableEntity:
		return nil, inbox.Reject("the address was refused")
	default:
		return nil, fmt.Errorf("the mail API answered %s", resp.Status)
	}
}

// retryDelay reads a Retry-After header, which holds either seconds or a date.
func retryDelay(header string) time.Duration {
	if seconds, err := strconv.Atoi(header); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if date, err := http.ParseTime(header); err == nil {
		return time.Until(date)
	}
	return time.Minute
}

func mailSent(ctx context.Context, tx message.Tx, m outbox.Applied[booking, message.None]) error {
	_, err := amendspgx.Tx(tx).Exec(ctx, `UPDATE bookings SET mail = 'sent' WHERE id = $1`, m.Payload.ID)
	return err
}

func mailNotSent(ctx context.Context, tx message.Tx, m outbox.Rejected[booking]) error {
	_, err := amendspgx.Tx(tx).Exec(ctx, `UPDATE bookings SET mail = $2 WHERE id = $1`, m.Payload.ID, "not sent: "+m.Reason)
	return err
}
