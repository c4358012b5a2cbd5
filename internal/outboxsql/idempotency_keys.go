package outboxsql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/message"
)

// ErrKeyReused reports an idempotency key that came with another type or payload before.
var ErrKeyReused = fmt.Errorf("%w idempotency key", message.ErrInvalid)

// keyLookupTimeout limits the wait for a second connection, as the senders'
// transactions may hold every connection of the pool.
const keyLookupTimeout = 5 * time.Second

// WriteOnce calls write with the drafts that repeat no idempotency key, unless there are none.
// It returns an id for each draft, which for a repeat is that of the key's first message.
func WriteOnce(ctx context.Context, db *pg.DB, tx pg.CallerTx, drafts []Draft, write func([]Draft) error) ([]uuid.UUID, error) {
	ids := make([]uuid.UUID, len(drafts))
	var keyed []int
	for i := range drafts {
		ids[i] = drafts[i].ID
		if drafts[i].IdempotencyKey != "" {
			keyed = append(keyed, i)
		}
	}
	if len(keyed) == 0 {
		return ids, write(drafts)
	}
	// One order of keys keeps two such calls from deadlocking.
	slices.SortStableFunc(keyed, func(a, b int) int {
		return cmp.Or(cmp.Compare(drafts[a].Consumer, drafts[b].Consumer), cmp.Compare(drafts[a].IdempotencyKey, drafts[b].IdempotencyKey))
	})
	// The caller may commit after a refusal, and no key may then remain without its message.
	return ids, underSavepoint(ctx, tx, func() (err error) {
		for _, i := range keyed {
			if ids[i], err = useKey(ctx, db, tx, &drafts[i]); err != nil {
				return err
			}
		}
		var fresh []Draft
		for i := range drafts {
			if ids[i] == drafts[i].ID {
				fresh = append(fresh, drafts[i])
			}
		}
		if len(fresh) == 0 {
			return nil
		}
		return write(fresh)
	})
}

func underSavepoint(ctx context.Context, tx pg.CallerTx, work func() error) error {
	if _, err := tx.ExecContext(ctx, `SAVEPOINT amends_keys`); err != nil {
		return err
	}
	failure := work()
	if failure != nil {
		if _, err := tx.ExecContext(context.WithoutCancel(ctx), `ROLLBACK TO SAVEPOINT amends_keys`); err != nil {
			return errors.Join(failure, err)
		}
	}
	_, err := tx.ExecContext(context.WithoutCancel(ctx), `RELEASE SAVEPOINT amends_keys`)
	return cmp.Or(failure, err)
}

type keyUse struct {
	first uuid.UUID
	same  bool
}

func (u *keyUse) fields() []any { return []any{&u.first, pg.OrZero(&u.same)} }

// useKey stores the draft's key, and returns the id of the key's first message.
func useKey(ctx context.Context, db *pg.DB, tx pg.CallerTx, d *Draft) (uuid.UUID, error) {
	var use keyUse
	err := tx.QueryRowContext(ctx, `
		SELECT first_id::text, same FROM amends.use_key($1, $2, $3::text::uuid, amends.message_digest($4, $5::text::json))`,
		d.Consumer, d.IdempotencyKey, d.ID.String(), d.Type, string(d.Payload)).Scan(use.fields()...)
	if err == nil && use.first == uuid.Nil {
		use, err = readCommittedKey(ctx, db, d)
	}
	if err == nil && !use.same {
		err = fmt.Errorf("%w %q: message %s has used it with another type or payload", ErrKeyReused, d.IdempotencyKey, use.first)
	}
	return use.first, err
}

// readCommittedKey reads a key that the caller's snapshot is too old to see.
func readCommittedKey(ctx context.Context, db *pg.DB, d *Draft) (keyUse, error) {
	ctx, cancel := context.WithTimeout(ctx, keyLookupTimeout)
	defer cancel()
	var use keyUse
	err := db.SQL.QueryRowContext(ctx, `
		SELECT message_id::text, digest = amends.message_digest($3, $4::text::json) FROM amends.sender_keys WHERE consumer = $1 AND key = $2`,
		d.Consumer, d.IdempotencyKey, d.Type, string(d.Payload)).Scan(use.fields()...)
	if err != nil {
		return use, fmt.Errorf("read idempotency key %q on a second connection, as it is newer than this transaction's snapshot: %w", d.IdempotencyKey, err)
	}
	return use, nil
}
