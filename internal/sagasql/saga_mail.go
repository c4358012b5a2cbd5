package sagasql

import (
	"context"
	"encoding/json"
	"strconv"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/outboxsql"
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

// The statements that post first lock the instance s, as a table saga. So an
// engine that holds that lock has seen all the mail there is, and mail that comes
// later finds the instance as the engine left it, and makes it due.
const (
	ringSaga = `mail = s.mail + (s.due_time IS NOT NULL)::integer, starved = false, purged = false,
		due_time = CASE WHEN s.due_time IS NOT NULL THEN greatest(least(s.due_time, statement_timestamp()), s.lease_time) END`
	postMail = `
		late AS (
			INSERT INTO amends.saga_history (saga, subject, what, detail, message_id)
			SELECT id, coalesce(nullif($2, ''), $1), 'ignored', 'the saga has finished', nullif($3, ` + nilUUID + `)
			FROM saga WHERE due_time IS NULL)
		INSERT INTO amends.saga_mail (saga, kind, name, message_id, consumer, reason, result, payload, revoked)
		SELECT id, $1, $2, nullif($3, ` + nilUUID + `), nullif($4, ''), nullif($5, ''), nullif($6, '')::json, nullif($7, '')::json, $8
		FROM saga WHERE due_time IS NOT NULL`
)

// PostByKey leaves mail for the instance of a key, in the caller's transaction,
// whether or not that has started.
func PostByKey(ctx context.Context, db *pg.DB, tx pg.CallerTx, name, key string, m SagaMail) error {
	_, err := db.ExecIn(ctx, tx, `
		WITH saga AS (
			INSERT INTO amends.sagas AS s (name, key, version, status, due_time, mail) VALUES ($9, $10, 0, 'unstarted', 'infinity', 1)
			ON CONFLICT (name, key) DO UPDATE SET `+ringSaga+` RETURNING id, due_time),`+postMail, m.args(name, key)...)
	return err
}

// Post leaves mail for m.Saga, in the caller's transaction. It is not prepared,
// for Revoke's reason.
func Post(ctx context.Context, tx pg.CallerTx, m SagaMail) error {
	_, err := tx.ExecContext(ctx, `
		WITH saga AS (UPDATE amends.sagas s SET `+ringSaga+` WHERE id = $9 RETURNING id, due_time),`+postMail, m.args(m.Saga)...)
	return err
}

// MailHeads returns, for a locked instance, the earliest mail of each kind and
// name. It costs one index lookup for each, however much is kept behind them.
func MailHeads(ctx context.Context, tx *pg.Tx, saga int64) ([]SagaMail, error) {
	const columns = `saga, id, create_time, kind, name, message_id, consumer, reason, result, payload, revoked`
	return pg.Collect(ctx, tx, func(m *SagaMail) []any {
		return []any{
			&m.Saga, &m.ID, &m.Time, &m.Kind, &m.Name, pg.OrZero(&m.Message), pg.OrZero(&m.Consumer), pg.OrZero(&m.Reason),
			pg.RawJSON(&m.Result), pg.RawJSON(&m.Payload), &m.Revoked,
		}
	}, `
		WITH RECURSIVE head AS (
			(SELECT `+columns+` FROM amends.saga_mail WHERE saga = $1 ORDER BY kind, name, id LIMIT 1)
			UNION ALL
			SELECT next.* FROM head, LATERAL (
				SELECT `+columns+` FROM amends.saga_mail WHERE saga = head.saga AND (kind, name) > (head.kind, head.name)
				ORDER BY kind, name, id LIMIT 1) next)
		SELECT * FROM head`, saga)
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

// SagaListener is the name under which sagas hear their verdicts.
const SagaListener = "saga"

// A DeadCommand is a saga's command that has failed too often.
type DeadCommand struct {
	outboxsql.Flow
	ID        uuid.UUID
	Reference string
	Error     string
}

// LockDeadCommands locks up to limit dead commands that are not revoked yet.
func LockDeadCommands(ctx context.Context, tx *pg.Tx, limit int) ([]DeadCommand, error) {
	return pg.Collect(ctx, tx, func(d *DeadCommand) []any {
		return append(d.Fields(), &d.ID, pg.OrZero(&d.Reference), pg.OrZero(&d.Error))
	}, `
		SELECT consumer, type, message_id, reference, error FROM amends.outbox
		WHERE state = 'dead' AND NOT revoked AND listener = '@`+SagaListener+`'
		ORDER BY update_time LIMIT $1 FOR UPDATE SKIP LOCKED`, limit)
}

// A SagaStanding is what a request to an instance is judged by.
type SagaStanding struct {
	ID       int64
	Version  int
	Status   string
	State    string
	Progress json.RawMessage
	// Asked means that an operator's retry or skip has yet to be picked up.
	Asked bool
	Graph json.RawMessage
}

// LockSagaByKey locks an instance in the caller's transaction. With none it
// returns sql.ErrNoRows.
func LockSagaByKey(ctx context.Context, tx pg.CallerTx, name, key string) (s SagaStanding, err error) {
	err = tx.QueryRowContext(ctx, `
		SELECT id, version, status, state, progress FROM amends.sagas WHERE name = $1 AND key = $2 AND version > 0 FOR NO KEY UPDATE`,
		name, key).Scan(&s.ID, &s.Version, &s.Status, pg.OrZero(&s.State), pg.RawJSON(&s.Progress))
	if err == nil {
		err = tx.QueryRowContext(ctx, `
			SELECT EXISTS (SELECT FROM amends.saga_mail WHERE saga = $1 AND kind IN ('retry', 'skip')),
			       (SELECT graph FROM amends.saga_definitions WHERE name = $2 AND version = $3)`,
			s.ID, name, s.Version).Scan(&s.Asked, pg.RawJSON(&s.Graph))
	}
	return s, err
}
