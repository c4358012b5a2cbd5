package store

import (
	"context"
	"time"

	"github.com/amends/amends/internal/wire"
)

// ResendJob is the resend job's name in amends.jobs.
const ResendJob = "resend"

// MarkOverdue has every running relay send again the rows that have gone
// unanswered for their consumer's resend_after. It moves one mark for each
// consumer, so more schedulers do not mean more sends.
func (tx *Tx) MarkOverdue(ctx context.Context) error {
	tx.expendable()
	_, err := tx.exec(ctx, `
		UPDATE amends.consumers SET resend_before = statement_timestamp() - resend_after
		WHERE name = ANY (ARRAY(
			SELECT name FROM amends.consumers WHERE name = ANY (ARRAY(
				SELECT name FROM `+eachFlow+`
				WHERE (`+flowUnanswered+` AND send_time > f.resend_before AND send_time <= statement_timestamp() - f.resend_after
				       ORDER BY send_time LIMIT 1)))
			ORDER BY name FOR NO KEY UPDATE SKIP LOCKED))`)
	return err
}

// MakeDue makes due every pending row that has been sent before, however
// recently and whatever its backoff.
func (tx *Tx) MakeDue(ctx context.Context) error {
	_, err := survey[int](ctx, tx, `
		UPDATE amends.outbox SET send_time = NULL, due_time = least(due_time, statement_timestamp())
		WHERE (message_id, consumer) IN (
			SELECT message_id, consumer FROM amends.outbox
			WHERE state = 'pending' AND (send_time IS NOT NULL OR attempt > 0 AND due_time > statement_timestamp())
			FOR UPDATE SKIP LOCKED)`)
	return err
}

// NoteRun records that a job has just run, with its error if it failed.
func (tx *Tx) NoteRun(ctx context.Context, job string, failure error) error {
	var text string
	if failure != nil {
		text = wire.Clean(failure.Error())
	}
	tx.expendable()
	_, err := tx.exec(ctx, `
		INSERT INTO amends.jobs (name, run_time, error) VALUES ($1, statement_timestamp(), nullif($2, ''))
		ON CONFLICT (name) DO UPDATE SET run_time = excluded.run_time, error = excluded.error`, job, freeText(text))
	return err
}

// Neglected returns the consumers that have a row which has been overdue for
// the grace, with no resend job run since it became so.
func (tx *Tx) Neglected(ctx context.Context, grace time.Duration) ([]string, error) {
	return collect(ctx, tx, scalar[string], `
		SELECT DISTINCT name FROM `+eachFlow+`
		WHERE NOT paused AND (`+flowUnanswered+`
			AND send_time > coalesce((SELECT run_time FROM amends.jobs WHERE name = $1), '-infinity') - f.resend_after
			AND send_time < statement_timestamp() - f.resend_after - $2::interval
			ORDER BY send_time LIMIT 1)`, ResendJob, interval(grace))
}

// Now returns the database's time.
func (tx *Tx) Now(ctx context.Context) (time.Time, error) {
	return one(ctx, tx, scalar[time.Time], `SELECT statement_timestamp()`)
}

// Progress is a mark that changes whenever a message from before the given time
// gets a verdict or a failure. It reads the whole outbox.
func (tx *Tx) Progress(ctx context.Context, before time.Time) (string, error) {
	marks, err := survey[string](ctx, tx, `
		SELECT concat(count(*), ' ', sum(failures)) FROM amends.outbox WHERE state = 'pending' AND create_time <= $1`, before)
	if err != nil {
		return "", err
	}
	return marks[0], nil
}

// Awaiting returns the consumers, other than paused ones, that have a due or
// unanswered message from before the given time.
func (tx *Tx) Awaiting(ctx context.Context, before time.Time) ([]string, error) {
	return survey[string](ctx, tx, `
		SELECT name
		FROM amends.consumers c
		WHERE NOT paused AND (
			EXISTS (SELECT FROM amends.outbox WHERE `+unanswered+` AND consumer = c.name AND create_time <= $1)
			OR EXISTS (SELECT FROM amends.outbox WHERE `+ready+` AND consumer = c.name AND create_time <= $1
			           AND due_time <= statement_timestamp())
			OR EXISTS (SELECT FROM amends.outbox WHERE consumer = c.name AND deadline <= $1 AND NOT revoked
			           AND state IN ('pending', 'dead')))
		ORDER BY name`, before)
}
