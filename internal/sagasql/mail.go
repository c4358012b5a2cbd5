package sagasql

import (
	"context"
	"encoding/json"
	"strconv"
	"time"

	"github.com/google/uuid"
	"github.com/lib/pq"

	"github.com/amends/amends/internal/pg"
)

// SagaMail is a row of amends.saga_mail.
type SagaMail struct {
	Saga     int64
	ID       int64
	Time     time.Time
	Kind     string
	Name     string
	Message  uuid.UUID
	Consumer string
	Reason   string
	Revoked  bool
	Result   json.RawMessage
	Payload  json.RawMessage
}

func (m *SagaMail) args(more ...any) []any {
	return append([]any{m.Kind, m.Name, m.Message, m.Consumer, m.Reason, string(m.Result), string(m.Payload), m.Revoked}, more...)
}

// PostByKey is [Post] for the instance of a key, whether or not that instance has started.
func PostByKey(ctx context.Context, db *pg.DB, tx pg.CallerTx, name, key string, m SagaMail) error {
	_, err := db.ExecIn(ctx, tx, `
		WITH saga AS (
			INSERT INTO amends.sagas AS s (name, key, version, status, due_time, mail) VALUES ($9, $10, 0, 'unstarted', 'infinity', 1)
			ON CONFLICT (name, key) DO UPDATE
			SET mail = s.mail + (s.due_time IS NOT NULL)::integer, starved = false, purged = false,
			    due_time = CASE WHEN s.due_time IS NOT NULL THEN greatest(least(s.due_time, statement_timestamp()), s.lease_time) END
			RETURNING id, due_time),
		late AS (
			INSERT INTO amends.saga_history (saga, subject, what, detail, message_id)
			SELECT id, coalesce(nullif($2, ''), $1), 'ignored', 'the saga has finished', nullif($3, '00000000-0000-0000-0000-000000000000'::uuid)
			FROM saga WHERE due_time IS NULL)
		INSERT INTO amends.saga_mail (saga, kind, name, message_id, consumer, reason, result, payload, revoked)
		SELECT id, $1, $2, nullif($3, '00000000-0000-0000-0000-000000000000'::uuid), nullif($4, ''), nullif($5, ''),
		       nullif($6, '')::json, nullif($7, '')::json, $8
		FROM saga WHERE due_time IS NOT NULL`, m.args(name, key)...)
	return err
}

// Post adds mail for the instance m.Saga, in the caller's transaction. It is not prepared, as
// the caller's planner settings could fix a plan that suits only an empty table.
//
// The statement locks the instance first. So an engine that holds that lock has seen all of
// the mail, and later mail finds the instance as the engine left it and makes it due.
func Post(ctx context.Context, tx pg.CallerTx, m SagaMail) error {
	_, err := tx.ExecContext(ctx, `
		WITH saga AS (
			UPDATE amends.sagas s
			SET mail = s.mail + (s.due_time IS NOT NULL)::integer, starved = false, purged = false,
			    due_time = CASE WHEN s.due_time IS NOT NULL THEN greatest(least(s.due_time, statement_timestamp()), s.lease_time) END
			WHERE id = $9 RETURNING id, due_time),
		late AS (
			INSERT INTO amends.saga_history (saga, subject, what, detail, message_id)
			SELECT id, coalesce(nullif($2, ''), $1), 'ignored', 'the saga has finished', nullif($3, '00000000-0000-0000-0000-000000000000'::uuid)
			FROM saga WHERE due_time IS NULL)
		INSERT INTO amends.saga_mail (saga, kind, name, message_id, consumer, reason, result, payload, revoked)
		SELECT id, $1, $2, nullif($3, '00000000-0000-0000-0000-000000000000'::uuid), nullif($4, ''), nullif($5, ''),
		       nullif($6, '')::json, nullif($7, '')::json, $8
		FROM saga WHERE due_time IS NOT NULL`, m.args(m.Saga)...)
	return err
}

// HasMoreMail reports whether an instance has more than count pieces of mail.
func HasMoreMail(ctx context.Context, tx *pg.Tx, saga int64, count int) (bool, error) {
	found, err := pg.Collect(ctx, tx, pg.Scalar[bool], `SELECT true FROM amends.sagas WHERE id = $1 AND mail > $2`, saga, count)
	return len(found) > 0, err
}

// MailHeads returns, for a locked instance, the earliest mail of each kind and
// name. It costs one index lookup for each, however much is kept behind them.
func MailHeads(ctx context.Context, tx *pg.Tx, saga int64) ([]SagaMail, error) {
	return pg.Collect(ctx, tx, (*SagaMail).fields, `
		WITH RECURSIVE head AS (
			(SELECT saga, id, create_time, kind, name, message_id, consumer, reason, result, payload, revoked
			 FROM amends.saga_mail WHERE saga = $1 ORDER BY kind, name, id LIMIT 1)
			UNION ALL
			SELECT next.* FROM head, LATERAL (
				SELECT saga, id, create_time, kind, name, message_id, consumer, reason, result, payload, revoked
				FROM amends.saga_mail WHERE saga = head.saga AND (kind, name) > (head.kind, head.name)
				ORDER BY kind, name, id LIMIT 1) next)
		SELECT * FROM head`, saga)
}

// MailOfKinds returns all of a locked instance's mail of some kinds.
func MailOfKinds(ctx context.Context, tx *pg.Tx, saga int64, kinds []string) ([]SagaMail, error) {
	return pg.Collect(ctx, tx, (*SagaMail).fields, `
		SELECT saga, id, create_time, kind, name, message_id, consumer, reason, result, payload, revoked
		FROM amends.saga_mail WHERE saga = $1 AND kind = ANY ($2::text[])`, saga, pq.StringArray(kinds))
}

func (m *SagaMail) fields() []any {
	return []any{
		&m.Saga, &m.ID, &m.Time, &m.Kind, &m.Name, pg.OrZero(&m.Message), pg.OrZero(&m.Consumer), pg.OrZero(&m.Reason),
		pg.RawJSON(&m.Result), pg.RawJSON(&m.Payload), &m.Revoked,
	}
}

// PurgeUnstarted deletes up to limit keys that never started, and whose newest event is older
// than retention, with their events. It returns how many keys.
func PurgeUnstarted(ctx context.Context, tx *pg.Tx, retention time.Duration, limit int) (int, error) {
	// An event that commits during the statement raises the count of mail, which the lock checks again.
	return pg.One(ctx, tx, pg.Scalar[int], `
		WITH purged AS (
			DELETE FROM amends.sagas WHERE id = ANY (ARRAY(
				SELECT id FROM amends.sagas s
				WHERE version = 0 AND create_time < statement_timestamp() - $1::interval AND mail = (
					SELECT count(*) FROM amends.saga_mail WHERE saga = s.id AND create_time < statement_timestamp() - $1::interval)
				ORDER BY create_time LIMIT $2 FOR UPDATE SKIP LOCKED))
			RETURNING id),
		dropped AS (DELETE FROM amends.saga_mail WHERE saga = ANY (ARRAY(SELECT id FROM purged)))
		SELECT count(*) FROM purged`, pg.Interval(retention), limit)
}

// DropMail deletes mail that has been read.
func DropMail(ctx context.Context, tx *pg.Tx, mail []SagaMail) error {
	if len(mail) == 0 {
		return nil
	}
	// The instances are locked, so the rows stay where they were found.
	_, err := tx.Exec(ctx, `
		DELETE FROM amends.saga_mail WHERE ctid = ANY (ARRAY(
			SELECT (SELECT ctid FROM amends.saga_mail m WHERE (m.saga, m.kind, m.name, m.id) = (r.saga, r.kind, r.name, r.id))
			FROM unnest($1::bigint[], $2::text[], $3::text[], $4::bigint[]) AS r (saga, kind, name, id)))`,
		pg.Column(mail, func(m *SagaMail) string { return strconv.FormatInt(m.Saga, 10) }),
		pg.Column(mail, func(m *SagaMail) string { return m.Kind }),
		pg.Column(mail, func(m *SagaMail) string { return m.Name }),
		pg.Column(mail, func(m *SagaMail) string { return strconv.FormatInt(m.ID, 10) }))
	return err
}

// KeptMail returns an instance's first limit pieces of mail, each with its name
// as the subject and its kind as what.
func KeptMail(ctx context.Context, tx *pg.Tx, saga int64, limit int) ([]SagaLine, error) {
	return pg.SelectAll[SagaLine](ctx, tx, `
		SELECT create_time, name AS subject, kind AS what, coalesce(reason, '') AS detail, message_id
		FROM amends.saga_mail WHERE saga = $1 ORDER BY id LIMIT $2`, saga, limit)
}
