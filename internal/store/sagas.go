package store

import (
	"context"
	"encoding/json"
	"math"
	"strconv"
	"time"

	"github.com/google/uuid"
	"github.com/lib/pq"
)

// A SagaVersion names one definition.
type SagaVersion struct {
	Name    string `db:"name"`
	Version int    `db:"version"`
}

// A Saga is a locked instance.
type Saga struct {
	ID int64
	SagaVersion
	Key           string
	Turn          int
	Mail          int
	Status        string
	State         string
	CorrelationID string
	Traceparent   string
	Data          json.RawMessage
	Progress      json.RawMessage
	CreateTime    time.Time
	DueTime       time.Time
	// Now is the database's time as the row was locked.
	Now time.Time
}

func (s *Saga) fields() []any {
	return []any{
		&s.ID, &s.Name, &s.Version, &s.Key, &s.Turn, &s.Mail, &s.Status, orZero(&s.State), orZero(&s.CorrelationID),
		orZero(&s.Traceparent), rawJSON(&s.Data), rawJSON(&s.Progress), &s.CreateTime, &s.DueTime, &s.Now,
	}
}

const sagaColumns = `id, name, version, key, turn, mail, status, state, correlation_id, traceparent, data, progress, create_time,
	greatest(least(due_time, statement_timestamp()), 'epoch'), statement_timestamp()`

// A SagaQueue is the due instances of one definition: those that wait for room
// to make a call, or else the others.
type SagaQueue struct {
	SagaVersion
	Starved bool
	// Limit is the most to take from it.
	Limit int
}

// LockDueSagas locks the longest-due instances of the queues, the first queue's
// first. A floor, which may be zero, is a hint as a [Floor] is.
func (tx *Tx) LockDueSagas(ctx context.Context, queues []SagaQueue, floor time.Time, limit int) ([]Saga, error) {
	return collect(ctx, tx, (*Saga).fields, `
		SELECT s.* FROM unnest($1::text[], $2::integer[], $3::boolean[], $6::integer[])
		                AS q (queue_name, queue_version, queue_starved, queue_limit), LATERAL (
			SELECT `+sagaColumns+` FROM amends.sagas
			WHERE name = queue_name AND version = queue_version AND starved = queue_starved AND due_time <= statement_timestamp()
			  AND due_time >= CASE WHEN queue_starved OR $4 = '' THEN '-infinity' ELSE nullif($4, '')::timestamptz END
			ORDER BY due_time LIMIT queue_limit FOR NO KEY UPDATE SKIP LOCKED) s
		LIMIT $5`,
		column(queues, func(q *SagaQueue) string { return q.Name }),
		column(queues, func(q *SagaQueue) string { return strconv.Itoa(q.Version) }),
		column(queues, func(q *SagaQueue) string { return strconv.FormatBool(q.Starved) }), timeText(floor), limit,
		column(queues, func(q *SagaQueue) string { return strconv.Itoa(min(q.Limit, limit)) }))
}

// LockSagaAt locks an instance, unless it has moved on from the given turn.
func (tx *Tx) LockSagaAt(ctx context.Context, id int64, turn int) ([]Saga, error) {
	return collect(ctx, tx, (*Saga).fields,
		`SELECT `+sagaColumns+` FROM amends.sagas WHERE id = $1 AND turn = $2 FOR NO KEY UPDATE`, id, turn)
}

// A SagaMove is what becomes of a locked instance.
type SagaMove struct {
	ID       int64  `json:"-"`
	Status   string `json:"status"`
	State    string `json:"state"`
	Data     string `json:"data,omitempty"`
	Progress string `json:"progress,omitempty"`
	// Mail is how much it had when it was locked, and Read how much of that is used up.
	Mail    int  `json:"mail"`
	Read    int  `json:"read"`
	Starved bool `json:"starved"`
	// Due is zero for one that waits for mail. Retired means that it has
	// finished and has none.
	Due     time.Time `json:"due,omitzero"`
	Retired bool      `json:"retired"`
	// Lease, if not zero, keeps everyone else off while it makes a call.
	Lease   time.Duration `json:"lease,omitempty"`
	History []SagaEntry   `json:"-"`
}

// A SagaEntry is a line of an instance's history.
type SagaEntry struct {
	Subject string
	What    string
	Detail  string
	Message uuid.UUID
	Undo    bool
}

// MoveSagas writes locked instances, and adds to their histories. The lock does
// not keep out mail that tx itself has posted since: it returns the instances
// that have some, and leaves them due.
func (tx *Tx) MoveSagas(ctx context.Context, moves []SagaMove) (rung []int64, err error) {
	type line struct {
		saga int64
		SagaEntry
	}
	var lines []line
	ids, byID := make(pq.Int64Array, len(moves)), make(map[int64]*SagaMove, len(moves))
	for i := range moves {
		ids[i], byID[moves[i].ID] = moves[i].ID, &moves[i]
		for _, entry := range moves[i].History {
			lines = append(lines, line{moves[i].ID, entry})
		}
	}
	rows, err := json.Marshal(byID)
	if err != nil {
		return nil, err
	}
	return collect(ctx, tx, scalar[int64], `
		WITH noted AS (
			INSERT INTO amends.saga_history (saga, subject, what, detail, message_id, undo)
			SELECT saga, subject, what, detail, nullif(message_id, `+nilUUID+`), undo
			FROM unnest($3::bigint[], $4::text[], $5::text[], $6::text[], $7::uuid[], $8::boolean[])
			     AS h (saga, subject, what, detail, message_id, undo)),
		moved AS (
			UPDATE amends.sagas s
			SET turn = turn % 2147483647 + 1, update_time = statement_timestamp(),
			    (status, state, data, progress, mail, starved, lease_time, due_time) = (
			        SELECT m.status, m.state, m.data::json, m.progress::json, s.mail - m.read, m.starved AND s.mail = m.mail, lease.time,
			               CASE WHEN s.mail > m.mail THEN coalesce(lease.time, statement_timestamp())
			                    WHEN NOT m.retired THEN coalesce(lease.time, m.due, 'infinity') END
			        FROM jsonb_to_record($2::jsonb -> id::text) AS m (status text, state text, data text, progress text,
			                 mail integer, read integer, starved boolean, due timestamptz, retired boolean, lease float8),
			             LATERAL (SELECT statement_timestamp() + make_interval(secs => m.lease / 1e9)) AS lease (time))
			WHERE id = ANY ($1) RETURNING id, mail)
		SELECT id FROM moved WHERE mail > ($2::jsonb -> id::text -> 'mail')::integer - ($2::jsonb -> id::text -> 'read')::integer`, ids, string(rows),
		column(lines, func(l *line) string { return strconv.FormatInt(l.saga, 10) }),
		column(lines, func(l *line) string { return l.Subject }),
		column(lines, func(l *line) string { return l.What }),
		column(lines, func(l *line) string { return l.Detail }),
		column(lines, func(l *line) string { return l.Message.String() }),
		column(lines, func(l *line) string { return strconv.FormatBool(l.Undo) }))
}

// NextTurn returns the turn that MoveSagas gives an instance.
func NextTurn(turn int) int { return turn%math.MaxInt32 + 1 }

const nilUUID = `'00000000-0000-0000-0000-000000000000'::uuid`

// RenewLease extends a call's lease to d from now. It reports false if another
// process has taken the instance over.
func (tx *Tx) RenewLease(ctx context.Context, id int64, turn int, d time.Duration) (bool, error) {
	tx.expendable()
	n, err := tx.exec(ctx, `
		UPDATE amends.sagas SET lease_time = clock_timestamp() + $3::interval, due_time = clock_timestamp() + $3::interval
		WHERE id = $1 AND turn = $2`, id, turn, interval(d))
	return n > 0, err
}

// PostponeSaga moves a due instance that could not be advanced out of the way
// of the others, for d. A lease that was renewed meanwhile stands.
func (tx *Tx) PostponeSaga(ctx context.Context, id int64, turn int, d time.Duration) error {
	tx.expendable()
	_, err := tx.exec(ctx, `
		UPDATE amends.sagas SET due_time = greatest(statement_timestamp() + $3::interval, lease_time) WHERE id = $1 AND turn = $2`,
		id, turn, interval(d))
	return err
}

// A SagaStart is an instance on its way into the table.
type SagaStart struct {
	SagaVersion
	Key           string
	CorrelationID string
	Traceparent   string
	Data          json.RawMessage
}

// StartSaga starts an instance in the caller's transaction, and reports false if
// its key has had one. It then locks nothing, so many callers can start one
// instance without queueing on it.
func (db *DB) StartSaga(ctx context.Context, tx CallerTx, s SagaStart) (bool, error) {
	args := []any{s.Name, s.Key, s.Version, s.CorrelationID, string(s.Data), s.Traceparent}
	n, err := db.exec(ctx, tx, `
		INSERT INTO amends.sagas (name, key, version, correlation_id, data, traceparent, status, due_time)
		VALUES ($1, $2, $3, $4, $5, nullif($6, ''), 'running', statement_timestamp()) ON CONFLICT (name, key) DO NOTHING`, args...)
	if err != nil || n > 0 {
		return n > 0, err
	}
	// The insert has waited for whoever was keeping an event under this key, and
	// a new statement sees their row. It is not prepared, for Revoke's reason.
	n, err = affected(tx.ExecContext(ctx, `
		UPDATE amends.sagas
		SET version = $3, correlation_id = $4, data = $5, traceparent = nullif($6, ''), status = 'running',
		    due_time = statement_timestamp(), create_time = statement_timestamp(), update_time = statement_timestamp()
		WHERE name = $1 AND key = $2 AND version = 0`, args...))
	return n > 0, err
}
