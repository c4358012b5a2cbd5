package sagasql

import (
	"context"
	"encoding/json"
	"math"
	"strconv"
	"time"

	"github.com/lib/pq"

	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/wire"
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
	Starved       bool
	Status        string
	State         string
	CorrelationID string
	Traceparent   string
	Headers       wire.Headers
	Data          json.RawMessage
	Progress      json.RawMessage
	// Patched means that [Patches] has changes to Data and Progress.
	Patched    bool
	CreateTime time.Time
	DueTime    time.Time
	// LeaseTime is zero unless a call is in progress, or was when its process died.
	LeaseTime time.Time
	// Now is the database's time as the row was locked.
	Now time.Time
}

func (s *Saga) fields() []any {
	return []any{
		&s.ID, &s.Name, &s.Version, &s.Key, &s.Turn, &s.Mail, &s.Status, pg.OrZero(&s.State), pg.OrZero(&s.CorrelationID),
		pg.OrZero(&s.Traceparent), pg.Headers(&s.Headers), pg.RawJSON(&s.Data), pg.RawJSON(&s.Progress), &s.CreateTime, &s.DueTime, &s.Now,
		&s.Starved, pg.OrZero(&s.LeaseTime), &s.Patched,
	}
}

// A SagaQueue is the due instances of one definition: those that wait for room
// to make a call, or else the others.
type SagaQueue struct {
	SagaVersion
	Starved bool
	// Floor, if not zero, is the earliest due time to read. It only saves index reads.
	Floor time.Time
}

// LockDueSaga locks the longest-due instance of the first queue that has one,
// other than those to skip, and starts a step. With none it returns nil.
func LockDueSaga(ctx context.Context, tx *pg.Tx, queues []SagaQueue, skip []int64) (*Saga, error) {
	return firstSaga(pg.CallThenSavepoint(ctx, tx, (*Saga).fields, `amends.lock_due_saga`,
		pg.Column(queues, func(q *SagaQueue) string { return q.Name }),
		pg.Column(queues, func(q *SagaQueue) string { return strconv.Itoa(q.Version) }),
		pg.Column(queues, func(q *SagaQueue) string { return strconv.FormatBool(q.Starved) }),
		pg.Column(queues, func(q *SagaQueue) string { return pg.TimeText(q.Floor) }), pq.Int64Array(skip)))
}

// OldestDue returns the earliest due time from floor on, or now if that is earlier.
func OldestDue(ctx context.Context, tx *pg.Tx, versions []SagaVersion, floor time.Time) (time.Time, pg.PollClock, error) {
	var clock pg.PollClock
	oldest, err := pg.One(ctx, tx, func(t *time.Time) []any { return []any{t, &clock.Time, &clock.OldestXID, &clock.NextXID} }, `
		SELECT CASE WHEN min(due_time) < 'epoch' THEN '0001-01-01 00:00+00' ELSE least(min(due_time), statement_timestamp()) END,
		       statement_timestamp(),
		       pg_snapshot_xmin(pg_current_snapshot())::text::bigint, pg_snapshot_xmax(pg_current_snapshot())::text::bigint
		FROM unnest($1::text[], $2::integer[]) AS q (queue_name, queue_version), unnest('{f,t}'::boolean[]) AS queue_starved, LATERAL (
			SELECT due_time FROM amends.sagas
			WHERE name = queue_name AND version = queue_version AND starved = queue_starved
			  AND due_time BETWEEN $3::timestamptz AND statement_timestamp()
			ORDER BY due_time LIMIT 1) s`,
		pg.Column(versions, func(v *SagaVersion) string { return v.Name }),
		pg.Column(versions, func(v *SagaVersion) string { return strconv.Itoa(v.Version) }), pg.Since(floor))
	return oldest, clock, err
}

// LockSagaAt locks an instance. If that has moved on from the given turn, it returns nil.
func LockSagaAt(ctx context.Context, tx *pg.Tx, id int64, turn int) (*Saga, error) {
	return firstSaga(pg.Collect(ctx, tx, (*Saga).fields, `
		SELECT id, name, version, key, turn, mail, status, state, correlation_id, traceparent, headers, data, progress, create_time,
		       greatest(least(due_time, statement_timestamp()), 'epoch'), statement_timestamp(), starved, lease_time, patch_turn IS NOT NULL
		FROM amends.sagas WHERE id = $1 AND turn = $2 FOR NO KEY UPDATE`, id, turn))
}

func firstSaga(rows []Saga, err error) (*Saga, error) {
	if err != nil || len(rows) == 0 {
		return nil, err
	}
	return &rows[0], nil
}

// A SagaMove is what becomes of a locked instance.
type SagaMove struct {
	ID       int64
	Status   string
	State    string
	Data     string
	Progress string
	// Patched means that the instance has patches, and its data and progress stay as they are.
	Patched bool
	// Mail is the count of mail when the instance was locked, and Read how much of it was
	// consumed.
	Mail    int
	Read    int
	Starved bool
	// Due is zero for one that waits for mail. Retired means that it has
	// finished and has none.
	Due     time.Time
	Retired bool
	// Lease, if not zero, keeps other workers off the instance while it makes a call.
	Lease   time.Duration
	History []SagaEntry
}

// MoveSaga writes a locked instance, and adds to its history. The lock does not
// keep out mail that tx itself has posted since, which leaves the instance due.
func MoveSaga(ctx context.Context, tx *pg.Tx, m SagaMove) error {
	_, err := tx.Exec(ctx, `
		WITH noted AS (
			INSERT INTO amends.saga_history (saga, subject, what, detail, message_id, undo)
			SELECT $1, subject, what, detail, nullif(message_id, '00000000-0000-0000-0000-000000000000'::uuid), undo
			FROM unnest($12::text[], $13::text[], $14::text[], $15::uuid[], $16::boolean[]) AS h (subject, what, detail, message_id, undo))
		UPDATE amends.sagas
		SET turn = turn % 2147483647 + 1, update_time = statement_timestamp(),
		    status = $2, state = $3, patch_turn = CASE WHEN $17 THEN turn % 2147483647 + 1 END,
		    data = CASE WHEN $17 THEN data ELSE nullif($4, '')::json END,
		    progress = CASE WHEN $17 THEN progress ELSE nullif($5, '')::json END,
		    mail = mail - $7, starved = $8 AND mail = $6,
		    lease_time = statement_timestamp() + nullif($11::interval, '0'),
		    due_time = CASE WHEN $11::interval > '0' THEN statement_timestamp() + $11::interval
		                    WHEN mail > $6 THEN statement_timestamp()
		                    WHEN NOT $10 THEN coalesce(nullif($9, '')::timestamptz, 'infinity') END
		WHERE id = $1`,
		m.ID, m.Status, m.State, pg.FreeText(m.Data), pg.FreeText(m.Progress), m.Mail, m.Read, m.Starved, pg.TimeText(m.Due), m.Retired, pg.Interval(m.Lease),
		pg.Column(m.History, func(e *SagaEntry) string { return e.Subject }),
		pg.Column(m.History, func(e *SagaEntry) string { return e.What }),
		pg.FreeTexts(pg.Column(m.History, func(e *SagaEntry) string { return e.Detail })),
		pg.Column(m.History, func(e *SagaEntry) string { return e.Message.String() }),
		pg.Column(m.History, func(e *SagaEntry) string { return strconv.FormatBool(e.Undo) }), m.Patched)
	return err
}

// NextTurn returns the turn that MoveSaga gives an instance.
func NextTurn(turn int) int { return turn%math.MaxInt32 + 1 }

// RenewLease extends a call's lease to d from now. It reports false if another
// process has taken the instance over.
func RenewLease(ctx context.Context, tx *pg.Tx, id int64, turn int, d time.Duration) (bool, error) {
	tx.CommitAsync()
	n, err := tx.Exec(ctx, `
		UPDATE amends.sagas SET lease_time = clock_timestamp() + $3::interval, due_time = clock_timestamp() + $3::interval
		WHERE id = $1 AND turn = $2`, id, turn, pg.Interval(d))
	return n > 0, err
}

// PostponeSaga moves a due instance that could not be advanced out of the way
// of the others, for d. A lease that was renewed meanwhile stands.
func PostponeSaga(ctx context.Context, tx *pg.Tx, id int64, turn int, d time.Duration) error {
	tx.CommitAsync()
	_, err := tx.Exec(ctx, `
		UPDATE amends.sagas SET due_time = greatest(statement_timestamp() + $3::interval, lease_time) WHERE id = $1 AND turn = $2`,
		id, turn, pg.Interval(d))
	return err
}

// A SagaStart is an instance to insert.
type SagaStart struct {
	SagaVersion
	Key           string
	CorrelationID string
	Traceparent   string
	Headers       wire.Headers
	Data          json.RawMessage
}

// StartSaga starts an instance in the caller's transaction, and reports false if
// its key has had one. It then locks nothing, so many callers can start one
// instance without queueing on it.
func StartSaga(ctx context.Context, db *pg.DB, tx pg.CallerTx, s SagaStart, hook *pg.CommitHook) (bool, error) {
	args := []any{hook.Wrap(s.Name), s.Key, s.Version, s.CorrelationID, string(s.Data), s.Traceparent, string(s.Headers)}
	const insert = `
		INSERT INTO amends.sagas (name, key, version, correlation_id, data, traceparent, headers, status, due_time)
		VALUES ($1, $2, $3, $4, $5, nullif($6, ''), nullif($7, '')::jsonb, 'running', statement_timestamp()) ON CONFLICT (name, key) DO NOTHING`
	n, err := db.ExecIn(ctx, tx, insert, args...)
	if err != nil || n > 0 {
		return n > 0, err
	}
	// The insert has waited for whoever was keeping an event under this key, and
	// a new statement sees their row. See Post for why it is not prepared.
	n, err = pg.Affected(tx.ExecContext(ctx, `
		UPDATE amends.sagas
		SET version = $3, correlation_id = $4, data = $5, traceparent = nullif($6, ''), headers = nullif($7, '')::jsonb, status = 'running',
		    due_time = statement_timestamp(), create_time = statement_timestamp(), update_time = statement_timestamp()
		WHERE name = $1 AND key = $2 AND version = 0`, args...))
	if err == nil && n == 0 {
		// The row that the insert met may have held only events, and been purged since.
		n, err = db.ExecIn(ctx, tx, insert, args...)
	}
	return n > 0, err
}
