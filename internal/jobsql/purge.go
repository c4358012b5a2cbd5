package jobsql

import (
	"context"
	"time"

	"github.com/amends/amends/internal/pg"
)

// Each function here deletes up to limit rows from before the cutoff, starting at floor.

// PurgeHistory purges amends.history. It moves the history's horizon in the same
// statement, so whoever finds a row gone also finds that it was purged.
//
// Every claim reads the horizon's row, and a held snapshot keeps each version of it.
// So a full batch moves the horizon past all the batches that will follow.
func PurgeHistory(ctx context.Context, tx *pg.Tx, cutoff time.Time, floor pg.Floor, limit int) (pg.Purged, error) {
	return pg.One(ctx, tx, (*pg.Purged).Fields, `
		WITH gone AS (
			DELETE FROM amends.history WHERE ctid = ANY (ARRAY(
				SELECT ctid FROM amends.history WHERE settle_time >= $1 AND settle_time < $2
				ORDER BY settle_time LIMIT $3 FOR UPDATE SKIP LOCKED))
			RETURNING create_time, settle_time),
		newest AS (SELECT max(create_time) AS create_time FROM gone WHERE create_time < statement_timestamp()),
		horizon AS (
			UPDATE amends.identity SET history_horizon = greatest(newest.create_time, (
				SELECT settle_time FROM amends.history WHERE settle_time < $2 AND (SELECT count(*) FROM gone) = $3
				ORDER BY settle_time DESC LIMIT 1))
			FROM newest WHERE coalesce(history_horizon, '-infinity') < newest.create_time)
		SELECT count(*), max(settle_time)::text FROM gone`, floor, cutoff, limit)
}

// PurgeUnrouted purges amends.unrouted.
func PurgeUnrouted(ctx context.Context, tx *pg.Tx, cutoff time.Time, floor pg.Floor, limit int) (pg.Purged, error) {
	return pg.One(ctx, tx, (*pg.Purged).Fields, `
		WITH gone AS (
			DELETE FROM amends.unrouted WHERE ctid = ANY (ARRAY(
				SELECT ctid FROM amends.unrouted WHERE create_time >= $1 AND create_time < $2
				ORDER BY create_time LIMIT $3 FOR UPDATE SKIP LOCKED))
			RETURNING create_time)
		SELECT count(*), max(create_time)::text FROM gone`, floor, cutoff, limit)
}

// PurgeActions purges amends.actions. It keeps a resolve for as long as its message
// exists, because nothing else records that an operator gave that verdict.
func PurgeActions(ctx context.Context, tx *pg.Tx, cutoff time.Time, floor pg.Floor, limit int) (pg.Purged, error) {
	return pg.One(ctx, tx, (*pg.Purged).Fields, `
		WITH gone AS (
			DELETE FROM amends.actions WHERE ctid = ANY (ARRAY(
				SELECT ctid FROM amends.actions WHERE create_time >= $1 AND create_time < $2
				AND CASE WHEN kind = 'message' AND verb = 'resolve' THEN (
					SELECT true FROM amends.outbox WHERE message_id = subject::uuid
					UNION ALL SELECT true FROM amends.history WHERE message_id = subject::uuid LIMIT 1) END IS NULL
				ORDER BY create_time LIMIT $3 FOR UPDATE SKIP LOCKED))
			RETURNING create_time)
		SELECT count(*), max(create_time)::text FROM gone`, floor, cutoff, limit)
}
