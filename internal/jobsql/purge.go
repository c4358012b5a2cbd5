package jobsql

import (
	"context"
	"fmt"
	"time"

	"github.com/amends/amends/internal/pg"
)

// A Log is a table, not partitioned, whose rows expire by an indexed time.
type Log struct {
	table, time string
	// only narrows the rows that may go, and also is a further statement on those gone.
	only, also string
}

// The logs that the history's retention applies to.
var (
	// The horizon moves with the deletion, so whoever finds a row gone also finds why.
	HistoryLog = Log{table: "amends.history", time: "settle_time", also: `, noted AS (
		UPDATE amends.identity SET history_horizon = (SELECT max(create_time) FROM gone WHERE create_time < statement_timestamp())
		WHERE coalesce(history_horizon, '-infinity') < (SELECT max(create_time) FROM gone WHERE create_time < statement_timestamp()))`}
	UnroutedLog = Log{table: "amends.unrouted", time: "create_time"}
	// A resolve outlives its message, being all that says whose verdict that has.
	ActionsLog = Log{table: "amends.actions", time: "create_time", only: ` AND CASE WHEN kind = 'message' AND verb = 'resolve' THEN (
		SELECT true FROM amends.outbox WHERE message_id = subject::uuid
		UNION ALL SELECT true FROM amends.history WHERE message_id = subject::uuid LIMIT 1) END IS NULL`}
)

func (l Log) String() string { return l.table }

// PurgeLog deletes up to limit of a log's rows from before the cutoff.
func PurgeLog(ctx context.Context, tx *pg.Tx, log Log, cutoff time.Time, floor pg.Floor, limit int) (pg.Purged, error) {
	return pg.One(ctx, tx, (*pg.Purged).Fields, fmt.Sprintf(`
		WITH gone AS (
			DELETE FROM %[1]s WHERE ctid = ANY (ARRAY(
				SELECT ctid FROM %[1]s WHERE %[2]s >= $1 AND %[2]s < $2%[3]s ORDER BY %[2]s LIMIT $3 FOR UPDATE SKIP LOCKED))
			RETURNING create_time, %[2]s AS time)%[4]s
		SELECT count(*), max(time)::text FROM gone`, log.table, log.time, log.only, log.also), floor, cutoff, limit)
}
