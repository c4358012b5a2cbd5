package shop

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"

	"github.com/amends/amends/tables"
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

// orderKeys are first answers, by the spelling of the key that each is stored under.
type orderKeys map[string]orderKey

// find prefers the key's own spelling. The first release took "k" and k for two
// keys, so each may have an order of its own.
func (stored orderKeys) find(key string) (first orderKey, used bool) {
	for _, spelling := range []string{key, bareKey(key), quotedKey(key)} {
		if first, used := stored[spelling]; used {
			return first, true
		}
	}
	return orderKey{}, false
}

// lockOrderKeys locks keys, which must be sorted and distinct. It returns the
// first uses that have not expired, of these keys and of their quoted forms.
// Give each key that has none to answerOrderKeys before committing. The
// transaction must be READ COMMITTED.
//
// A key expires with the history retention. If none is stored, no key expires.
func lockOrderKeys(ctx context.Context, tx tables.Tx, keys []string) (orderKeys, error) {
	// The insert waits for any transaction that holds a key. DO UPDATE locks
	// the row even when it changes nothing, so it cannot be deleted before the
	// read below.
	_, err := tx.ExecContext(ctx, `
		INSERT INTO order_key AS k (key, fingerprint) SELECT unnest($1::text[]), ''
		ON CONFLICT (key) DO UPDATE SET answer = NULL, create_time = DEFAULT
		WHERE k.create_time < coalesce((SELECT now() - retention FROM amends.retentions WHERE name = 'history'), '-infinity')`, pq.Array(keys))
	if err != nil {
		return nil, fmt.Errorf("locking idempotency keys: %w", err)
	}
	var spellings pq.StringArray
	for _, key := range keys {
		spellings = append(spellings, key, quotedKey(key))
	}
	var used []orderKey
	//nolint:rowserrcheck // StructScan checks it.
	rows, err := tx.QueryContext(ctx, `
		SELECT key, fingerprint, answer, message_id FROM order_key
		WHERE key = ANY ($1) AND answer IS NOT NULL
		  AND create_time >= coalesce((SELECT now() - retention FROM amends.retentions WHERE name = 'history'), '-infinity')`, spellings)
	if err == nil {
		defer rows.Close()
		err = sqlx.StructScan(rows, &used)
	}
	if err != nil {
		return nil, fmt.Errorf("reading idempotency keys: %w", err)
	}
	stored := orderKeys{}
	for _, first := range used {
		stored[first.Key] = first
	}
	return stored, nil
}

// answerOrderKeys stores the answers for keys that tx has locked.
func answerOrderKeys(ctx context.Context, tx tables.Tx, answers []orderKey) error {
	if len(answers) == 0 {
		return nil
	}
	var keys, fingerprints, texts pq.StringArray
	var ids []uuid.NullUUID
	for _, k := range answers {
		keys = append(keys, k.Key)
		fingerprints = append(fingerprints, k.Fingerprint)
		texts = append(texts, k.Answer)
		ids = append(ids, k.MessageID)
	}
	_, err := tx.ExecContext(ctx, `
		UPDATE order_key SET fingerprint = ($2::text[])[array_position($1::text[], key)],
		                     answer = ($3::text[])[array_position($1::text[], key)],
		                     message_id = ($4::uuid[])[array_position($1::text[], key)]
		WHERE key = ANY ($1)`, keys, fingerprints, texts, pq.Array(ids))
	if err != nil {
		return fmt.Errorf("storing the answers for idempotency keys: %w", err)
	}
	return nil
}

// deleteExpiredOrderKeys deletes the expired keys, a few at a
// time, and leaves alone those that an order is using.
func deleteExpiredOrderKeys(ctx context.Context, db *sql.DB) error {
	for {
		result, err := db.ExecContext(ctx, `
			DELETE FROM order_key WHERE key = ANY (ARRAY (
				SELECT key FROM order_key
				WHERE create_time < coalesce((SELECT now() - retention FROM amends.retentions WHERE name = 'history'), '-infinity')
				ORDER BY create_time LIMIT 1000 FOR UPDATE SKIP LOCKED))`)
		if err != nil {
			return fmt.Errorf("deleting expired idempotency keys: %w", err)
		}
		deleted, err := result.RowsAffected()
		if err != nil || deleted == 0 {
			return err
		}
	}
}
