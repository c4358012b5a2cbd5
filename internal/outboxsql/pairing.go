package outboxsql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/pg"
)

// LockPairing returns the identity that a consumer is paired with, or the nil UUID.
// Until the commit, nobody else can change it or claim the consumer's messages.
func LockPairing(ctx context.Context, tx *pg.Tx, consumer string) (uuid.UUID, error) {
	LockClaims(tx, consumer)
	paired, err := pg.One(ctx, tx, pg.Scalar[uuid.UUID], `SELECT paired_with FROM amends.consumers WHERE name = $1`, consumer)
	if errors.Is(err, sql.ErrNoRows) {
		err = fmt.Errorf("%q: %w", consumer, ErrUndeclared)
	}
	return paired, err
}

// SetPairing pairs a consumer with an identity, or with none for the nil UUID.
// Call LockPairing first.
func SetPairing(ctx context.Context, tx *pg.Tx, consumer string, with uuid.UUID) error {
	_, err := tx.Exec(ctx, `UPDATE amends.consumers SET paired_with = $2, other_identity = NULL, other_time = NULL WHERE name = $1`,
		consumer, uuid.NullUUID{UUID: with, Valid: with != uuid.Nil})
	return err
}

// ReleaseUnanswered makes a consumer's unanswered rows due, and returns their types.
// It is for frames that the consumer declined until it was paired, so their attempt
// is not counted.
func ReleaseUnanswered(ctx context.Context, tx *pg.Tx, consumer string) ([]string, error) {
	return pg.Collect(ctx, tx, pg.Scalar[string], `
		WITH released AS (
			UPDATE amends.outbox SET send_time = NULL, attempt = greatest(attempt - 1, 0)
			WHERE consumer = $1 AND message_id = ANY (ARRAY(
				SELECT message_id FROM amends.outbox WHERE state = 'pending' AND send_time IS NOT NULL AND consumer = $1 FOR UPDATE SKIP LOCKED))
			RETURNING type)
		SELECT DISTINCT type FROM released`, consumer)
}

// NoteOtherDatabase records that a database answered as a consumer that is paired
// with a different one.
func NoteOtherDatabase(ctx context.Context, tx *pg.Tx, consumer string, other uuid.UUID) error {
	tx.CommitAsync()
	_, err := tx.Exec(ctx, `UPDATE amends.consumers SET other_identity = $2, other_time = statement_timestamp() WHERE name = $1`,
		consumer, other)
	return err
}

// CountSentUndecided counts a consumer's messages that were sent and have no verdict.
func CountSentUndecided(ctx context.Context, tx *pg.Tx, consumer string) (int, error) {
	counts, err := pg.SelectAll[int](ctx, tx,
		`SELECT count(*) FROM amends.outbox WHERE consumer = $1 AND attempt > 0 AND state IN ('pending', 'dead')`, consumer)
	if err != nil {
		return 0, err
	}
	return counts[0], nil
}
