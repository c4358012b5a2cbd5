package adminsql

import (
	"context"
	"strconv"
	"time"

	"github.com/google/uuid"
	"github.com/lib/pq"

	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/internal/pg"
)

// A Drain counts a consumer's messages that settled lately.
type Drain struct {
	Consumer string `db:"consumer"`
	Settled  int    `db:"settled"`
	// Arrived counts those of them that were also sent in that time.
	Arrived int `db:"arrived"`
}

// Drains counts what has settled since a time, or since a later time if that is more
// than limit messages. It returns the time that it used.
func Drains(ctx context.Context, tx *pg.Tx, since time.Time, limit int) ([]Drain, time.Time, error) {
	since, err := pg.One(ctx, tx, pg.Scalar[time.Time], `
		SELECT coalesce((SELECT settle_time FROM amends.history WHERE settle_time BETWEEN $1 AND statement_timestamp()
		                 ORDER BY settle_time DESC OFFSET $2 LIMIT 1), $1)`, since, limit)
	if err != nil {
		return nil, since, err
	}
	drains, err := pg.Collect(ctx, tx, func(d *Drain) []any { return []any{&d.Consumer, &d.Settled, &d.Arrived} }, `
		SELECT consumer, count(*), count(*) FILTER (WHERE create_time >= $1)
		FROM amends.history WHERE settle_time BETWEEN $1 AND statement_timestamp() GROUP BY consumer`, since)
	return drains, since, err
}

// A FlowHealth is how a flow's consumer has been answering.
type FlowHealth struct {
	outboxsql.Flow
	LastReply time.Time
	// SilentSince is when it last answered, or later was first asked, if a frame is overdue.
	SilentSince time.Time
}

// ListFlowHealth returns the health of each flow that has been sent anything.
func ListFlowHealth(ctx context.Context, tx *pg.Tx) ([]FlowHealth, error) {
	// A probe renews a row's send_time, so its due_time tells how long it has waited. A retry or
	// a revoke renews that too. So a resent row that was never answered counts from its start.
	return pg.Collect(ctx, tx, func(p *FlowHealth) []any {
		return append(p.Fields(), pg.Finite(&p.LastReply), pg.Finite(&p.SilentSince))
	}, `
		SELECT consumer, type, reply_time, (
			SELECT min(greatest(CASE WHEN ignored THEN least(due_time, start_time) ELSE due_time END, f.reply_time)) FROM (
				SELECT due_time, send_time, attempt, failed_attempt, coalesce(not_before, create_time) AS start_time,
				       attempt > 1 AND error IS NULL AND reason IS NULL AS ignored
				FROM amends.outbox
				WHERE state = 'pending' AND send_time IS NOT NULL AND consumer = f.consumer AND type = f.type ORDER BY send_time LIMIT 100) few
			WHERE send_time <= statement_timestamp() - interval '5 seconds' OR attempt - 1 > failed_attempt OR ignored)
		FROM amends.flows f ORDER BY consumer, type`)
}

// A Sample is a row of the outbox that was drawn for its error, its key or both.
type Sample struct {
	Consumer string    `db:"consumer"`
	ID       uuid.UUID `db:"message_id"`
	// Error is cut short.
	Error string `db:"error"`
	// Key is empty once the row has a verdict.
	Key      string `db:"key"`
	ForError bool   `db:"for_error"`
	ForKey   bool   `db:"for_key"`
}

// A SampleRate asks for one in every so many of a consumer's rows with errors, and of
// those with keys.
type SampleRate struct {
	Consumer     string
	Errors, Keys int
}

// Samples returns up to limit rows in one pass over the outbox. The choice goes by
// a hash, so a row that stays is drawn each time or never.
func Samples(ctx context.Context, tx *pg.Tx, rates []SampleRate, limit int) ([]Sample, error) {
	if len(rates) == 0 {
		return nil, nil
	}
	// In SQL_ASCII, left counts bytes and could split a character.
	return pg.SelectAllWithoutJIT[Sample](ctx, tx, `
		SELECT consumer, message_id, coalesce(CASE WHEN getdatabaseencoding() = 'SQL_ASCII' THEN error ELSE left(error, 300) END, '') AS error,
		       CASE WHEN state IN ('pending', 'dead') THEN coalesce(key, '') ELSE '' END AS key, for_error, for_key
		FROM amends.outbox, LATERAL (SELECT
			error IS NOT NULL AND hashint8(id) % ($2::integer[])[array_position($1::text[], consumer)] = 0 AS for_error,
			key IS NOT NULL AND hashint8(id) % ($3::integer[])[array_position($1::text[], consumer)] = 0
			    AND state NOT IN ('applied', 'rejected') AS for_key) drawn
		WHERE consumer = ANY ($1) AND (for_error OR for_key) IS TRUE
		ORDER BY message_id LIMIT $4`,
		pg.Column(rates, func(d *SampleRate) string { return d.Consumer }),
		pg.Column(rates, func(d *SampleRate) string { return strconv.Itoa(d.Errors) }),
		pg.Column(rates, func(d *SampleRate) string { return strconv.Itoa(d.Keys) }), limit)
}

// A Queue is the messages of one key that have no verdict.
type Queue struct {
	Key string
	// Waiting counts those behind the head, up to the limit that was asked for.
	Waiting              int
	Head                 uuid.UUID
	HeadState, HeadError string
}

// Queues returns the queues that these keys of a consumer have.
func Queues(ctx context.Context, tx *pg.Tx, consumer string, keys []string, limit int) ([]Queue, error) {
	return pg.Collect(ctx, tx, func(q *Queue) []any { return []any{&q.Key, &q.Waiting, &q.Head, &q.HeadState, pg.OrZero(&q.HeadError)} }, `
		SELECT k.key, (SELECT count(*) FROM (
			SELECT FROM amends.outbox WHERE consumer = $1 AND key = k.key AND state IN ('pending', 'dead')
			ORDER BY id OFFSET 1 LIMIT $3) behind), head.*
		FROM unnest($2::text[]) AS k (key), LATERAL (
			SELECT message_id, state, error FROM amends.outbox
			WHERE consumer = $1 AND key = k.key AND state IN ('pending', 'dead') ORDER BY id LIMIT 1) head`,
		consumer, pq.StringArray(keys), limit)
}

// ListJobs returns the latest run of each job that has ever run.
const ListJobs = `SELECT name, run_time, error FROM amends.jobs ORDER BY name`

// An OpenTransaction is a transaction that keeps vacuum from reclaiming dead rows.
type OpenTransaction struct {
	PID         int           `db:"pid"`
	Application string        `db:"application_name"`
	Database    string        `db:"datname"`
	State       string        `db:"state"`
	Age         time.Duration `db:"age"`
}

// OpenTransactions returns the oldest few that have been open for longer than age. One that
// has written counts in whichever database of the server it is. Those of other
// roles are seen only with pg_read_all_stats.
func OpenTransactions(ctx context.Context, tx *pg.Tx, age time.Duration) ([]OpenTransaction, error) {
	return pg.SelectAll[OpenTransaction](ctx, tx, `
		SELECT pid, application_name, datname, state, (extract(epoch FROM statement_timestamp() - xact_start) * 1e9)::bigint AS age
		FROM pg_stat_activity
		WHERE xact_start < statement_timestamp() - $1::interval AND pid <> pg_backend_pid() AND backend_type = 'client backend'
		  AND (backend_xid IS NOT NULL OR backend_xmin IS NOT NULL AND datname = current_database())
		ORDER BY xact_start LIMIT 3`, pg.Interval(age))
}
