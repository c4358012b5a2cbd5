package outboxsql

import (
	"context"
	"time"

	"github.com/amends/amends/internal/pg"
)

// MarkOverdue makes every running relay resend the rows that have gone unanswered for their
// consumer's resend_after. It only advances each consumer's resend_before, so more schedulers
// do not mean more sends.
//
// It looks only at the rows that have become overdue since the given time, which is that of an
// earlier call or else zero. So it skips dead index entries.
func MarkOverdue(ctx context.Context, tx *pg.Tx, since time.Time) error {
	tx.CommitAsync()
	_, err := tx.Exec(ctx, `
		UPDATE amends.consumers SET resend_before = statement_timestamp() - resend_after
		WHERE name = ANY (ARRAY(
			SELECT name FROM amends.consumers c
			WHERE (SELECT true FROM amends.outbox
			       WHERE state = 'pending' AND isfinite(send_time) AND consumer = c.name
			         AND send_time > greatest(c.resend_before, $1::timestamptz - c.resend_after)
			         AND send_time <= statement_timestamp() - c.resend_after
			       ORDER BY send_time LIMIT 1)
			ORDER BY name FOR NO KEY UPDATE SKIP LOCKED))`, pg.Since(since))
	return err
}

// MakeDue makes due every pending row that has been sent before, however
// recently and whatever its backoff.
func MakeDue(ctx context.Context, tx *pg.Tx) error {
	_, err := pg.SelectAll[int](ctx, tx, `
		UPDATE amends.outbox SET send_time = NULL, due_time = least(due_time, statement_timestamp())
		WHERE (message_id, consumer) IN (
			SELECT message_id, consumer FROM amends.outbox
			WHERE state = 'pending' AND (send_time IS NOT NULL OR attempt > 0 AND due_time > statement_timestamp())
			FOR UPDATE SKIP LOCKED)`)
	return err
}

// Progress returns a value that changes whenever a message from before the given time
// gets a verdict or a failure. It reads the whole outbox.
func Progress(ctx context.Context, tx *pg.Tx, before time.Time) (string, error) {
	values, err := pg.SelectAll[string](ctx, tx, `
		SELECT concat(count(*), ' ', sum(failures)) FROM amends.outbox WHERE state = 'pending' AND create_time <= $1`, before)
	if err != nil {
		return "", err
	}
	return values[0], nil
}

// Awaiting returns the consumers, other than paused ones, that have a due or
// unanswered message from before the given time.
func Awaiting(ctx context.Context, tx *pg.Tx, before time.Time) ([]string, error) {
	return pg.SelectAll[string](ctx, tx, `
		SELECT name
		FROM amends.consumers c
		WHERE NOT paused AND (
			EXISTS (SELECT FROM amends.outbox WHERE state = 'pending' AND send_time IS NOT NULL AND consumer = c.name AND create_time <= $1)
			OR EXISTS (SELECT FROM amends.outbox WHERE state = 'pending' AND send_time IS NULL AND parked_behind IS NULL AND consumer = c.name AND create_time <= $1
			           AND due_time <= statement_timestamp())
			OR EXISTS (SELECT FROM amends.outbox WHERE consumer = c.name AND deadline <= $1 AND NOT revoked
			           AND state IN ('pending', 'dead')))
		ORDER BY name`, before)
}

// Neglected returns the consumers that have a row which has been overdue for the
// grace, and which neither a resend job nor an outbox has marked.
func Neglected(ctx context.Context, tx *pg.Tx, grace time.Duration) ([]string, error) {
	return pg.Collect(ctx, tx, pg.Scalar[string], `
		SELECT name FROM amends.consumers c
		WHERE NOT paused AND (
			SELECT true FROM amends.outbox
			WHERE state = 'pending' AND isfinite(send_time) AND consumer = c.name
			  AND send_time > c.resend_before AND send_time < statement_timestamp() - c.resend_after - $1::interval
			ORDER BY send_time LIMIT 1)
		ORDER BY name`, pg.Interval(grace))
}
