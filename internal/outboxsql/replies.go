package outboxsql

import (
	"context"
	"time"

	"github.com/google/uuid"
	"github.com/lib/pq"

	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/wire"
)

// The statements here select rows with no verdict as state NOT IN ('applied', 'rejected').
// That differs from the partial indexes' predicates on purpose, so that a lookup by id can
// use only the primary key.

// An Undecided is a locked row that has no verdict.
type Undecided struct {
	ID    uuid.UUID
	Type  string
	Keyed bool
	Dead  bool
	// AppliedHandler means that an applied verdict must wait for a handler. Send sets the
	// row's own flag for a listener, and in a process that has the handler. The first
	// release reads only that flag, and not amends.applied_handlers.
	AppliedHandler bool
	Attempt        int
	FailedAttempt  int
	Failures       int
	// SendTime is zero unless a frame is in flight.
	SendTime time.Time
	// The rest is for telemetry. Age is in seconds, and only a row that has a
	// Traceparent gives its CorrelationID.
	Age           float64
	Traceparent   string
	CorrelationID string
}

// LockUndecided locks those of a consumer's messages that have no verdict, and
// skips the ones that someone else has locked.
func LockUndecided(ctx context.Context, tx *pg.Tx, consumer string, ids []uuid.UUID) (map[uuid.UUID]Undecided, error) {
	rows, err := pg.Collect(ctx, tx, func(u *Undecided) []any {
		return []any{
			&u.ID, &u.Type, &u.Keyed, &u.Dead, &u.AppliedHandler, &u.Attempt, &u.FailedAttempt, &u.Failures, pg.Finite(&u.SendTime),
			&u.Age, &u.Traceparent, &u.CorrelationID,
		}
	}, `
		SELECT message_id, type, key IS NOT NULL, state = 'dead',
		       (o.applied_handler OR (SELECT true FROM amends.applied_handlers h WHERE h.type = o.type) IS NOT NULL),
		       attempt, failed_attempt, failures, send_time,
		       CASE WHEN isfinite(create_time) THEN greatest(date_part('epoch', statement_timestamp() - create_time), 0) ELSE 0 END,
		       coalesce(traceparent, ''), coalesce(CASE WHEN traceparent IS NOT NULL THEN correlation_id END, '')
		FROM amends.outbox o WHERE consumer = $1 AND message_id = ANY ($2) AND state NOT IN ('applied', 'rejected')
		FOR UPDATE SKIP LOCKED`, consumer, pg.IDArray(ids))
	byID := make(map[uuid.UUID]Undecided, len(rows))
	for _, row := range rows {
		byID[row.ID] = row
	}
	return byID, err
}

// StillUndecided returns those of a consumer's messages that have no verdict.
func StillUndecided(ctx context.Context, tx *pg.Tx, consumer string, ids []uuid.UUID) ([]uuid.UUID, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	return pg.Collect(ctx, tx, pg.Scalar[uuid.UUID], `
		SELECT message_id FROM amends.outbox WHERE consumer = $1 AND message_id = ANY ($2) AND state NOT IN ('applied', 'rejected')`,
		consumer, pg.IDArray(ids))
}

// BySequence returns the ids of a flow's unanswered messages that have the
// given row ids, which is all that a bare reply tells.
func BySequence(ctx context.Context, tx *pg.Tx, flow Flow, sequences []string) (map[string]uuid.UUID, error) {
	// IS TRUE makes the list a hashed filter, where it would be a join.
	rows, err := pg.Collect(ctx, tx, func(h *wire.Header) []any { return []any{&h.Sequence, &h.ID} }, `
		SELECT id, message_id FROM amends.outbox
		WHERE state = 'pending' AND send_time IS NOT NULL AND consumer = $1 AND type = $2 AND id IN (SELECT unnest($3::bigint[])) IS TRUE
		ORDER BY send_time`, flow.Consumer, flow.Type, pq.StringArray(sequences))
	ids := make(map[string]uuid.UUID, len(rows))
	for _, row := range rows {
		ids[row.Sequence] = row.ID
	}
	return ids, err
}

// StoreVerdicts stores verdicts on locked rows, for a process that has their handlers.
func StoreVerdicts(ctx context.Context, tx *pg.Tx, consumer string, verdicts map[uuid.UUID]wire.Outcome) error {
	if len(verdicts) == 0 {
		return nil
	}
	rows := pg.VerdictRows(verdicts)
	_, err := tx.Exec(ctx, `
		UPDATE amends.outbox
		SET (state, result, reason) = (
		        SELECT verdict, result::json, reason
		        FROM jsonb_to_record($3::jsonb -> message_id::text) AS v (verdict text, result text, reason text)),
		    consumer_failures = nullif(coalesce(consumer_failures, 0) + failures, 0), consumer_error = error,
		    send_time = NULL, parked_behind = NULL, failures = 0, error = NULL, error_code = NULL,
		    revoked = (revoked OR deadline <= statement_timestamp()) IS TRUE,
		    due_time = statement_timestamp(), update_time = statement_timestamp()
		WHERE consumer = $1 AND message_id = ANY ($2)`, consumer, rows.IDs(), rows)
	return err
}

// Settle moves locked rows to the history, each with the verdict stored on it.
// One that has none is applied, with its entry in results if there is one.
func Settle(ctx context.Context, tx *pg.Tx, consumer string, ids []uuid.UUID, results map[uuid.UUID]string) error {
	if len(ids) == 0 {
		return nil
	}
	_, err := tx.Exec(ctx, `
		WITH gone AS (DELETE FROM amends.outbox WHERE consumer = $1 AND message_id = ANY ($2) RETURNING *)
		INSERT INTO amends.history (id, message_id, create_time, attempt, failures, revoked, consumer, type, key,
		                            correlation_id, headers, publish_time, error, reason, payload, consumer_failures, consumer_error, verdict, result)
		SELECT id, message_id, create_time, attempt, failures, revoked, consumer, type, key,
		       correlation_id, headers, publish_time, error, CASE WHEN state IN ('applied', 'rejected') THEN reason END,
		       payload, consumer_failures, consumer_error,
		       CASE state WHEN 'rejected' THEN 'rejected' ELSE 'applied' END,
		       coalesce(result, ($3::jsonb ->> message_id::text)::json)
		FROM gone`, consumer, pg.IDArray(ids), pg.PerRow[string](results))
	return err
}

// Unpark makes due the rows that are parked behind decided messages, and returns their types.
//
// It must be a statement of its own, after the one that locked those messages: only then does
// it see a row that was parked while that lock was awaited.
func Unpark(ctx context.Context, tx *pg.Tx, consumer string, decided []uuid.UUID) ([]string, error) {
	if len(decided) == 0 {
		return nil, nil
	}
	// The expression on consumer keeps the planner from choosing the primary key.
	return pg.Collect(ctx, tx, pg.Scalar[string], `
		UPDATE amends.outbox SET parked_behind = NULL, due_time = statement_timestamp()
		WHERE parked_behind = ANY ($2) AND consumer || '' = $1 RETURNING type`, consumer, pg.IDArray(decided))
}

// A Failure is one failed attempt at a message, or at its verdict's handler.
type Failure struct {
	Attempt int           `json:"attempt"`
	Error   string        `json:"error"`
	Wait    time.Duration `json:"wait"`
	Dead    bool          `json:"dead"`
	Code    wire.Code     `json:"code,omitempty"`
}

// Fail counts a failure on each locked row, and makes it wait or go dead.
func Fail(ctx context.Context, tx *pg.Tx, consumer string, failures map[uuid.UUID]Failure) error {
	if len(failures) == 0 {
		return nil
	}
	rows := pg.PerRow[Failure](failures)
	_, err := tx.Exec(ctx, `
		UPDATE amends.outbox o
		SET (state, error, error_code, failed_attempt, due_time) = (
		        SELECT CASE WHEN f.dead THEN 'dead' ELSE o.state END, f.error, f.code, greatest(f.attempt, o.failed_attempt),
		               clock_timestamp() + make_interval(secs => f.wait / 1e9)
		        FROM jsonb_to_record($3::jsonb -> o.message_id::text)
		             AS f (attempt integer, error text, code text, wait float8, dead boolean)),
		    reason = CASE WHEN state IN ('applied', 'rejected') THEN reason END,
		    failures = failures + 1, send_time = NULL, parked_behind = NULL, update_time = statement_timestamp()
		WHERE consumer = $1 AND message_id = ANY ($2)`, consumer, rows.IDs(), rows)
	return err
}

// NoteReply records that a consumer has answered a frame of a flow that was sent at a
// time, which is zero if it is not known. It locks a shared row, so it comes last in a
// transaction, and in the order of the types.
func NoteReply(ctx context.Context, tx *pg.Tx, flow Flow, sent time.Time) error {
	_, err := tx.Exec(ctx, `SELECT amends.note_reply($1, $2, nullif($3, '')::timestamptz)`, flow.Consumer, flow.Type, pg.TimeText(sent))
	return err
}
