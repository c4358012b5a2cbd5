package outboxsql

import (
	"context"
	"errors"
	"fmt"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/message"
)

var (
	// ErrNotFound reports a message that is in neither the outbox nor the history.
	ErrNotFound = errors.New("no such message")
	// ErrDecided reports a change that comes after the message's verdict.
	ErrDecided = errors.New("the message already has its verdict")
	// ErrBare reports a revoke for a consumer whose format has none.
	ErrBare = fmt.Errorf("%w revoke: its consumer has the bare format, which cannot revoke", message.ErrInvalid)
)

// Revoke turns a message into a revoke for each consumer that has not decided
// it, in the caller's transaction. It is not prepared, as the caller's planner
// settings could fix a plan that suits only an empty table. The row's failures no longer
// count towards its limit, and nor will those of attempts that are still in flight.
func Revoke(ctx context.Context, tx pg.CallerTx, id uuid.UUID) error {
	n, err := pg.Affected(tx.ExecContext(ctx, `
		UPDATE amends.outbox o
		SET revoked = true, state = 'pending', send_time = NULL, parked_behind = NULL, failures = 0,
		    consumer_failures = nullif(coalesce(consumer_failures, 0) + failures, 0),
		    failed_attempt = attempt, due_time = statement_timestamp(), update_time = statement_timestamp()
		WHERE message_id = $1 AND state NOT IN ('applied', 'rejected')
		  AND NOT EXISTS (SELECT FROM amends.consumers WHERE name = o.consumer AND format = 'bare')`, id))
	if err != nil || n > 0 {
		return err
	}
	var bare, known bool
	err = tx.QueryRowContext(ctx, `
		SELECT EXISTS (SELECT FROM amends.outbox o JOIN amends.consumers c ON c.name = o.consumer
		               WHERE message_id = $1 AND state NOT IN ('applied', 'rejected') AND c.format = 'bare'),
		       EXISTS (SELECT FROM amends.outbox WHERE message_id = $1 AND state IN ('applied', 'rejected'))
		       OR EXISTS (SELECT FROM amends.history WHERE message_id = $1)`, id).Scan(&bare, &known)
	switch {
	case err != nil:
		return err
	case bare:
		return ErrBare
	case known:
		return ErrDecided
	}
	return ErrNotFound
}

// Expire revokes up to limit messages whose deadlines have passed, and returns
// how many.
func Expire(ctx context.Context, tx *pg.Tx, limit int) (int, error) {
	type row struct {
		consumer string
		id       uuid.UUID
	}
	rows, err := pg.Collect(ctx, tx, func(r *row) []any { return []any{&r.consumer, &r.id} }, `
		SELECT consumer, message_id FROM amends.outbox
		WHERE deadline <= statement_timestamp() AND NOT revoked AND state IN ('pending', 'dead')
		ORDER BY deadline LIMIT $1 FOR UPDATE SKIP LOCKED`, limit)
	if err != nil {
		return 0, err
	}
	byConsumer := map[string][]uuid.UUID{}
	for _, r := range rows {
		byConsumer[r.consumer] = append(byConsumer[r.consumer], r.id)
	}
	for consumer, ids := range byConsumer {
		if err := RevokeLocked(ctx, tx, consumer, ids); err != nil {
			return 0, err
		}
	}
	return len(rows), nil
}

// RevokeLocked revokes locked rows that have no verdict.
func RevokeLocked(ctx context.Context, tx *pg.Tx, consumer string, ids []uuid.UUID) error {
	_, err := tx.Exec(ctx, `
		UPDATE amends.outbox
		SET revoked = true, state = 'pending', send_time = NULL, parked_behind = NULL, failures = 0,
		    consumer_failures = nullif(coalesce(consumer_failures, 0) + failures, 0),
		    failed_attempt = attempt, due_time = statement_timestamp(), update_time = statement_timestamp()
		WHERE consumer = $1 AND message_id = ANY ($2)`, consumer, pg.IDArray(ids))
	return err
}
