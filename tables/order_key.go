package tables

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/lib/pq"
)

// OrderKey is the first answer to an order that came with an Idempotency-Key.
type OrderKey struct {
	Key string `db:"key"`
	// Fingerprint identifies the order that the key was first used for.
	Fingerprint string `db:"fingerprint"`
	// Answer is "placed", with the order's MessageID, or why it was refused.
	Answer    string        `db:"answer"`
	MessageID uuid.NullUUID `db:"message_id"`
}

// ClaimOrderKeys makes keys this transaction's, each for the order with the
// fingerprint that it maps to. For those that were used within the last
// retention it returns that first use instead. Give the others to
// [AnswerOrderKeys] before committing. The transaction must be READ COMMITTED.
func ClaimOrderKeys(ctx context.Context, tx Tx, fingerprints map[string]string, retention time.Duration) (map[string]OrderKey, error) {
	keys := slices.Sorted(maps.Keys(fingerprints)) // One order for all, so that claims cannot deadlock.
	values := column(keys, func(key string) string { return fingerprints[key] })
	// The insert waits for any transaction that holds a key. DO UPDATE locks
	// the row even when it changes nothing, so it cannot be deleted before the
	// read below.
	claimed, err := affected(tx.ExecContext(ctx, `
		INSERT INTO order_key AS k (key, fingerprint) SELECT * FROM unnest($1::text[], $2::text[])
		ON CONFLICT (key) DO UPDATE SET fingerprint = excluded.fingerprint, answer = NULL, create_time = DEFAULT
		WHERE k.create_time < now() - make_interval(secs => $3)`, pq.Array(keys), values, retention.Seconds()))
	if err != nil {
		return nil, fmt.Errorf("claiming idempotency keys: %w", err)
	}
	firsts := map[string]OrderKey{}
	if claimed == len(keys) {
		return firsts, nil
	}
	used, err := list[OrderKey](ctx, tx, "order_key", `
		SELECT key, fingerprint, answer, message_id FROM order_key WHERE key = ANY ($1) AND answer IS NOT NULL`, pq.Array(keys))
	for _, first := range used {
		firsts[first.Key] = first
	}
	return firsts, err
}

// AnswerOrderKeys stores the answers for keys that tx has claimed.
func AnswerOrderKeys(ctx context.Context, tx Tx, answers []OrderKey) error {
	if len(answers) == 0 {
		return nil
	}
	_, err := tx.ExecContext(ctx, `
		UPDATE order_key SET answer = ($2::text[])[array_position($1::text[], key)],
		                     message_id = ($3::uuid[])[array_position($1::text[], key)]
		WHERE key = ANY ($1)`,
		column(answers, func(k OrderKey) string { return k.Key }),
		column(answers, func(k OrderKey) string { return k.Answer }),
		column(answers, func(k OrderKey) uuid.NullUUID { return k.MessageID }))
	if err != nil {
		return fmt.Errorf("storing the answers for idempotency keys: %w", err)
	}
	return nil
}

// DeleteExpiredOrderKeys deletes the keys older than retention, a few at a
// time, and leaves alone those that an order is using.
func DeleteExpiredOrderKeys(ctx context.Context, q Querier, retention time.Duration) error {
	for {
		deleted, err := affected(q.ExecContext(ctx, `
			DELETE FROM order_key WHERE key = ANY (ARRAY (
				SELECT key FROM order_key WHERE create_time < now() - make_interval(secs => $1)
				ORDER BY create_time LIMIT 1000 FOR UPDATE SKIP LOCKED))`, retention.Seconds()))
		if err != nil {
			return fmt.Errorf("deleting expired idempotency keys: %w", err)
		}
		if deleted == 0 {
			return nil
		}
	}
}
