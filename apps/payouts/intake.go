package payouts

import (
	"bytes"
	"context"
	"database/sql"
	"errors"

	"github.com/jmoiron/sqlx"

	"github.com/amends/amends/apps/payouts/sepa"
	"github.com/amends/amends/internal/cli/web"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
)

// A record is a stored payment, with its present status.
type record struct {
	receipt
	Answer      status
	Fingerprint []byte
}

func (r record) firstAnswer() receipt {
	r.Status = r.Answer
	return r.receipt
}

// findPayment returns nil if there is none.
func findPayment(ctx context.Context, tx message.Tx, id string) (*record, error) {
	var r record
	err := sqlx.GetContext(ctx, tx, &r, `
		SELECT payment_id, status, batch, business_date, cutoff, late, cents, name, iban, bic, reference, end_to_end_id, answer, fingerprint
		FROM payout_payment WHERE payment_id = $1`, id)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, nil
	}
	r.Cutoff = r.Cutoff.UTC()
	return &r, err
}

// lockPayment serializes the requests for one id. Otherwise a payment and
// its cancellation could each miss the other's row, and both be committed.
func lockPayment(ctx context.Context, tx message.Tx, id string) (*record, error) {
	if _, err := tx.ExecContext(ctx, exclusiveLock, "payout_payment "+id); err != nil {
		return nil, err
	}
	return findPayment(ctx, tx, id)
}

// pay stores a payment, or repeats the answer that it got before.
func (svc *service) pay(ctx context.Context, tx message.Tx, p payment, from origin) (receipt, error) {
	switch earlier, err := lockPayment(ctx, tx, p.id); {
	case err != nil:
		return receipt{}, err
	case earlier != nil && bytes.Equal(earlier.Fingerprint, p.fingerprint()):
		return earlier.firstAnswer(), nil
	case earlier != nil:
		return receipt{}, web.Refuse("id", errIDTaken)
	}
	at, err := svc.place(ctx, tx, p.address, from)
	if err != nil {
		return receipt{}, err
	}
	_, err = tx.ExecContext(ctx, `
		INSERT INTO payout_instruction (payment_id, operation, sequence, source, message_id, batch, late, business_time,
			cents, end_to_end_id, name, iban, bic, reference, fingerprint, cancelled, answer)
		SELECT $1, 'pay', 1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13,
			remembered, CASE WHEN remembered THEN 'cancelled' ELSE 'accepted' END
		FROM (SELECT EXISTS (SELECT FROM payout_instruction WHERE payment_id = $1 AND operation = 'cancel') AS remembered) c`,
		p.id, from.source, from.message, at.batch, at.late, at.businessTime,
		int64(p.amount), sepa.EndToEndID(p.id), p.payee.Name, p.payee.IBAN, p.payee.BIC, p.reference, p.fingerprint())
	if err != nil {
		return receipt{}, err
	}
	r, err := findPayment(ctx, tx, p.id)
	if err != nil {
		return receipt{}, err
	}
	event := paymentAccepted.New(r.firstAnswer())
	if r.Answer == cancelled {
		event = paymentCancelled.New(r.cancelAnswer(cancelled))
	}
	_, err = svc.client.Outbox.Publish(ctx, tx, event, outbox.Key(p.id))
	return r.firstAnswer(), err
}

func (r record) cancelAnswer(s status) cancelAnswer {
	return cancelAnswer{ID: r.ID, Status: s, Batch: r.Batch, EndToEndID: r.EndToEndID}
}

// cancel stores a cancellation, and answers with the payment's current status. So a
// repeat of a remembered cancellation says cancelled once the payment has arrived.
func (svc *service) cancel(ctx context.Context, tx message.Tx, c cancellation, from origin) (answer cancelAnswer, err error) {
	r, err := lockPayment(ctx, tx, c.id)
	switch {
	case err != nil:
		return answer, err
	case r == nil:
		answer, err = svc.remember(ctx, tx, c, from)
	case r.Status == cancelled:
		answer = r.cancelAnswer(cancelled)
	default:
		answer, err = svc.withdraw(ctx, tx, r)
	}
	if err != nil {
		return answer, err
	}
	_, err = tx.ExecContext(ctx, `
		INSERT INTO payout_instruction (payment_id, operation, sequence, source, message_id, batch, answer)
		VALUES ($1, 'cancel', $2, $3, $4, nullif($5, ''), $6) ON CONFLICT (payment_id, operation, sequence) DO NOTHING`,
		c.id, c.sequence, from.source, from.message, answer.Batch, answer.Status)
	return answer, err
}

// remember answers a cancellation that arrives before its payment. One that names
// an account starts that day's batch, but holds for a payment in any.
func (svc *service) remember(ctx context.Context, tx message.Tx, c cancellation, from origin) (_ cancelAnswer, err error) {
	var at placement
	if c.bank != "" {
		at, err = svc.place(ctx, tx, c.address, from)
	}
	return cancelAnswer{ID: c.id, Status: remembered, Batch: at.batch}, err
}

// withdraw takes a payment out of its batch, unless that is sealed.
func (svc *service) withdraw(ctx context.Context, tx message.Tx, r *record) (cancelAnswer, error) {
	b, err := lockBatch(ctx, tx, sharedLock, r.Batch)
	if err != nil || b.Status != pending {
		answer := r.cancelAnswer(tooLate)
		answer.recall = b.recall()
		return answer, err
	}
	answer := r.cancelAnswer(cancelled)
	_, err = tx.ExecContext(ctx, `UPDATE payout_instruction SET cancelled = true WHERE payment_id = $1 AND operation = 'pay'`, r.ID)
	if err != nil {
		return answer, err
	}
	_, err = svc.client.Outbox.Publish(ctx, tx, paymentCancelled.New(answer), outbox.Key(r.ID))
	return answer, err
}
