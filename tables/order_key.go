package tables

import (
	"context"
	"fmt"
	"time"

	"github.com/google/uuid"
)

// OrderKey is the first answer to an order that came with an Idempotency-Key.
type OrderKey struct {
	Key string
	// Fingerprint identifies the order that the key was first used for.
	Fingerprint string
	// Answer is "placed", with the order's MessageID, or why it was refused.
	Answer    string
	MessageID uuid.NullUUID
}

// ClaimOrderKey makes key this transaction's, unless it was used within the
// last retention: then it returns that first use. After a claim, call
// [AnswerOrderKey] before committing. The transaction must be READ COMMITTED.
func ClaimOrderKey(ctx context.Context, tx Tx, key, fingerprint string, retention time.Duration) (first *OrderKey, err error) {
	// The insert waits for any transaction that holds the key. DO UPDATE locks
	// the row even when it changes nothing, so it cannot be deleted before the
	// read below.
	claimed, err := changed(tx.ExecContext(ctx, `
		INSERT INTO order_key AS k (key, fingerprint) VALUES ($1, $2)
		ON CONFLICT (key) DO UPDATE SET fingerprint = excluded.fingerprint, create_time = DEFAULT
		WHERE k.create_time < now() - make_interval(secs => $3)`, key, fingerprint, retention.Seconds()))
	if err == nil && !claimed {
		first = &OrderKey{Key: key}
		err = tx.QueryRowContext(ctx, `SELECT fingerprint, answer, message_id FROM order_key WHERE key = $1`, key).
			Scan(&first.Fingerprint, &first.Answer, &first.MessageID)
	}
	if err != nil {
		return nil, fmt.Errorf("claiming an idempotency key: %w", err)
	}
	return first, nil
}

// AnswerOrderKey stores the answer for a key that tx has claimed.
func AnswerOrderKey(ctx context.Context, tx Tx, key, answer string, id uuid.NullUUID) error {
	_, err := tx.ExecContext(ctx, `UPDATE order_key SET answer = $2, message_id = $3 WHERE key = $1`, key, answer, id)
	if err != nil {
		return fmt.Errorf("storing the answer for an idempotency key: %w", err)
	}
	return nil
}

// DeleteExpiredOrderKeys deletes the keys older than retention, a few at a
// time, and leaves alone those that an order is using.
func DeleteExpiredOrderKeys(ctx context.Context, q Querier, retention time.Duration) error {
	for {
		more, err := changed(q.ExecContext(ctx, `
			DELETE FROM order_key WHERE key = ANY (ARRAY (
				SELECT key FROM order_key WHERE create_time < now() - make_interval(secs => $1)
				ORDER BY create_time LIMIT 1000 FOR UPDATE SKIP LOCKED))`, retention.Seconds()))
		if err != nil {
			return fmt.Errorf("deleting expired idempotency keys: %w", err)
		}
		if !more {
			return nil
		}
	}
}
