package outboxsql

import (
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/pg"
)

// A Flow is the messages of one type to one consumer.
type Flow struct {
	Consumer string
	Type     string
}

func (f *Flow) Fields() []any { return []any{&f.Consumer, &f.Type} }

// A Head is a flow that has a due row.
type Head struct {
	Flow
	Floor pg.Floor
}

// isReady is the predicate of the index outbox_ready.
const isReady = `state = 'pending' AND send_time IS NULL AND parked_behind IS NULL`

// IsUnanswered is the predicate of the index outbox_unanswered.
const IsUnanswered = `state = 'pending' AND send_time IS NOT NULL`

// HasWork reports whether any row is due, unanswered, unsettled or past its
// deadline, in one round trip.
func HasWork(ctx context.Context, db *pg.DB) (bool, error) {
	if err := db.CheckNotTooNew(ctx); err != nil {
		return false, err
	}
	// The answer is a count of rows, as some drivers take two statements only in Exec.
	n, err := pg.Affected(db.SQL.ExecContext(ctx, `
		SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = '3s'; SELECT WHERE amends.has_work()`))
	return n > 0, err
}

// Heads returns the flows that have a row to send, and the floor of all others.
// It costs one index lookup for each flow, whatever the backlog.
func Heads(ctx context.Context, tx *pg.Tx) (heads []Head, others pg.Floor, err error) {
	tx.SkipStandby = true // The claim that follows waits for it.
	heads, err = pg.Collect(ctx, tx, func(h *Head) []any { return []any{&h.Consumer, &h.Type, &h.Floor} }, `
		WITH RECURSIVE head AS (
			(SELECT consumer, type, due_time FROM amends.outbox WHERE `+isReady+`
			 ORDER BY consumer, type, due_time LIMIT 1)
			UNION ALL
			SELECT next.* FROM head, LATERAL (
				SELECT consumer, type, due_time FROM amends.outbox
				WHERE `+isReady+` AND (consumer, type) > (head.consumer, head.type)
				ORDER BY consumer, type, due_time LIMIT 1) next
		), recent AS (SELECT statement_timestamp() - interval '250 milliseconds' AS time)
		SELECT '', '', time::text FROM recent
		UNION ALL
		SELECT consumer, type, least(due_time, (SELECT time FROM recent))::text
		FROM head WHERE due_time <= statement_timestamp()`)
	if err != nil {
		return nil, "", err
	}
	return heads[1:], heads[0].Floor, nil
}

// eachFlow is a table f of the declared consumers' flows, with their settings.
const eachFlow = `(SELECT c.*, f.* FROM (SELECT * FROM amends.consumers ORDER BY name) c,
	LATERAL (SELECT consumer, type FROM amends.flows WHERE consumer = c.name ORDER BY type) f) f`

// flowUnanswered starts a query of the unanswered rows of the flow f.
const flowUnanswered = `SELECT true FROM amends.outbox WHERE ` + IsUnanswered + ` AND consumer = f.consumer AND type = f.type`

// An Arrear is a flow that has rows which have long gone unanswered.
type Arrear struct {
	Flow
	// Marked means that the resend job has marked some.
	Marked bool
	// Crowded means that there are at least as many as the poll's limit.
	Crowded bool
}

// Arrears returns the flows that have marked rows, or a crowd of rows that have
// been unanswered for longer than the patience or their resend_after.
func Arrears(ctx context.Context, tx *pg.Tx, patience time.Duration, crowd int) ([]Arrear, error) {
	return pg.Collect(ctx, tx, func(a *Arrear) []any { return append(a.Fields(), &a.Marked, &a.Crowded) }, `
		WITH arrear AS MATERIALIZED (
			SELECT consumer, type,
			       (`+flowUnanswered+` AND send_time <= f.resend_before ORDER BY send_time LIMIT 1) IS NOT NULL AS marked,
			       (`+flowUnanswered+` AND send_time <= statement_timestamp() - least(f.resend_after, $1::interval)
			        ORDER BY send_time OFFSET $2::integer - 1 LIMIT 1) IS NOT NULL AS crowded
			FROM `+eachFlow+`)
		SELECT * FROM arrear WHERE marked OR crowded`, pg.Interval(patience), crowd)
}

// Oldest returns a time before which the consumer has no message here, and
// will get none.
func Oldest(ctx context.Context, tx *pg.Tx, consumer string) (time.Time, error) {
	tx.SkipStandby = true // The claim that follows waits for it.
	// Open transactions may hold messages that cannot be seen yet. They are
	// read first, so that one which commits in between is in the second answer.
	open, err := pg.SelectAll[time.Time](ctx, tx, `
		SELECT least(min(xact_start), transaction_timestamp()) FROM pg_stat_get_activity(NULL)
		WHERE backend_xid IS NOT NULL AND datid = (SELECT oid FROM pg_database WHERE datname = current_database())`)
	if err != nil {
		return time.Time{}, err
	}
	oldest, err := pg.SelectAll[time.Time](ctx, tx, `
		SELECT least(min(create_time), $2) FROM amends.outbox WHERE consumer = $1 AND isfinite(create_time)`,
		consumer, open[0])
	if err != nil {
		return time.Time{}, err
	}
	return oldest[0], nil
}

// MarkUndeclaredDead marks dead up to limit due rows of a flow that has no way to travel,
// and returns how many. Only a row put in by hand can be one.
func MarkUndeclaredDead(ctx context.Context, tx *pg.Tx, flow Flow, cause string, limit int) (int, error) {
	due, err := LockDue(ctx, tx, flow, pg.NoFloor, limit)
	if err != nil {
		return 0, err
	}
	causes := make(map[uuid.UUID]string, len(due))
	for _, row := range due {
		causes[row.ID] = cause
	}
	return len(due), MarkDead(ctx, tx, flow.Consumer, causes)
}
