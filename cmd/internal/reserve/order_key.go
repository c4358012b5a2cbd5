package reserve

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"
)

// An orderKey is the first answer to an order that came with an Idempotency-Key.
type orderKey struct {
	Key string `db:"key"`
	// Fingerprint identifies the order that the key was first used for.
	Fingerprint string `db:"fingerprint"`
	// Answer is "placed", with the order's MessageID, or why it was refused.
	Answer    string        `db:"answer"`
	MessageID uuid.NullUUID `db:"message_id"`
}

// claimOrderKeys makes keys this transaction's, each for the order with the
// fingerprint that it maps to. For those that were used within the last
// retention it returns that first use instead. Give the others to
// answerOrderKeys before committing. The transaction must be READ COMMITTED.
func claimOrderKeys(ctx context.Context, tx *sql.Tx, fingerprints map[string]string, retention time.Duration) (map[string]orderKey, error) {
	keys := slices.Sorted(maps.Keys(fingerprints)) // One order for all, so that claims cannot deadlock.
	var values pq.StringArray
	for _, key := range keys {
		values = append(values, fingerprints[key])
	}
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
	firsts := map[string]orderKey{}
	if claimed == len(keys) {
		return firsts, nil
	}
	var used []orderKey
	//nolint:rowserrcheck // StructScan checks it.
	rows, err := tx.QueryContext(ctx, `
		SELECT key, fingerprint, answer, message_id FROM order_key WHERE key = ANY ($1) AND answer IS NOT NULL`, pq.Array(keys))
	if err == nil {
		defer rows.Close()
		err = sqlx.StructScan(rows, &used)
	}
	if err != nil {
		return nil, fmt.Errorf("reading idempotency keys: %w", err)
	}
	for _, first := range used {
		firsts[first.Key] = first
	}
	return firsts, nil
}

// answerOrderKeys stores the answers for keys that tx has claimed.
func answerOrderKeys(ctx context.Context, tx *sql.Tx, answers []orderKey) error {
	if len(answers) == 0 {
		return nil
	}
	var keys, texts pq.StringArray
	var ids []uuid.NullUUID
	for _, k := range answers {
		keys, texts, ids = append(keys, k.Key), append(texts, k.Answer), append(ids, k.MessageID)
	}
	_, err := tx.ExecContext(ctx, `
		UPDATE order_key SET answer = ($2::text[])[array_position($1::text[], key)],
		                     message_id = ($3::uuid[])[array_position($1::text[], key)]
		WHERE key = ANY ($1)`, keys, texts, pq.Array(ids))
	if err != nil {
		return fmt.Errorf("storing the answers for idempotency keys: %w", err)
	}
	return nil
}

// deleteExpiredOrderKeys deletes the keys older than retention, a few at a
// time, and leaves alone those that an order is using.
func deleteExpiredOrderKeys(ctx context.Context, db *sql.DB, retention time.Duration) error {
	for {
		deleted, err := affected(db.ExecContext(ctx, `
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

// affected returns how many rows a statement touched.
func affected(result sql.Result, err error) (int, error) {
	if err != nil {
		return 0, err
	}
	n, err := result.RowsAffected()
	return int(n), err
}
