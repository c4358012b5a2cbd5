package store

import (
	"context"
	"fmt"
	"time"

	"github.com/google/uuid"
)

// PurgeJob is the purge job's name in amends.jobs.
const PurgeJob = "purge"

// Inlets returns the sources that have said how old their messages are. Bare
// frames name no source, and their rows are never purged.
func (tx *Tx) Inlets(ctx context.Context) ([]Inlet, error) {
	return collect(ctx, tx, func(in *Inlet) []any { return []any{&in.Consumer, &in.Source} },
		`SELECT consumer, source FROM amends.sources WHERE source <> $1 ORDER BY consumer, source`, uuid.Nil)
}

// AdvanceHorizon moves an inlet's horizon as far as both the source's oldest
// message and the retention allow. It never moves it back, though a restored
// source's oldest message does: what lies below may be gone already.
func (tx *Tx) AdvanceHorizon(ctx context.Context, in Inlet, retention time.Duration) error {
	_, err := tx.exec(ctx, `
		UPDATE amends.sources SET horizon = greatest(horizon, least(oldest, statement_timestamp() - $3::interval))
		WHERE consumer = $1 AND source = $2`, in.Consumer, in.Source, interval(retention))
	return err
}

// A Swept is one batch of deleted rows. The next batch starts at its Floor, and
// so does not step over them again.
type Swept struct {
	Rows  int
	Floor Floor
}

func (s *Swept) fields() []any { return []any{&s.Rows, orZero(&s.Floor)} }

// PurgeInbox deletes up to limit decided rows below an inlet's horizon.
//
// It must not share a transaction with AdvanceHorizon. Whoever finds a row gone
// must also find the horizon that explains it, whichever batch fails later.
func (tx *Tx) PurgeInbox(ctx context.Context, in Inlet, floor Floor, limit int) (Swept, error) {
	return one(ctx, tx, (*Swept).fields, `
		WITH gone AS (
			DELETE FROM amends.inbox WHERE consumer = $1 AND source = $2 AND message_id = ANY (ARRAY(
				SELECT message_id FROM amends.inbox
				WHERE consumer = $1 AND source = $2 AND verdict IS NOT NULL AND message_time >= $3
				  AND message_time < (SELECT horizon FROM amends.sources WHERE consumer = $1 AND source = $2)
				ORDER BY message_time LIMIT $4 FOR UPDATE SKIP LOCKED))
			RETURNING message_time)
		SELECT count(*), max(message_time)::text FROM gone`, in.Consumer, in.Source, floor, limit)
}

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
func (tx *Tx) PurgeLog(ctx context.Context, log Log, cutoff time.Time, floor Floor, limit int) (Swept, error) {
	return one(ctx, tx, (*Swept).fields, fmt.Sprintf(`
		WITH gone AS (
			DELETE FROM %[1]s WHERE ctid = ANY (ARRAY(
				SELECT ctid FROM %[1]s WHERE %[2]s >= $1 AND %[2]s < $2%[3]s ORDER BY %[2]s LIMIT $3 FOR UPDATE SKIP LOCKED))
			RETURNING create_time, %[2]s AS time)%[4]s
		SELECT count(*), max(time)::text FROM gone`, log.table, log.time, log.only, log.also), floor, cutoff, limit)
}

// A Ref names one row of the outbox. The zero Ref sorts before every other.
type Ref struct {
	ID       uuid.UUID `json:"id"`
	Consumer string    `json:"consumer"`
}

// UnparkOrphans looks at up to limit parked rows after a predecessor, and makes
// due those that no verdict will ever unpark, as their predecessors were deleted
// or decided by hand. It returns how many, and where to go on or the zero Ref.
//
// Unparking cannot break a key's order: the claim looks for a predecessor again.
func (tx *Tx) UnparkOrphans(ctx context.Context, after Ref, limit int) (freed int, next Ref, err error) {
	type parked struct {
		Ref
		behind uuid.UUID
		orphan bool
	}
	rows, err := collect(ctx, tx, func(p *parked) []any { return []any{&p.ID, &p.Consumer, &p.behind, &p.orphan} }, `
		SELECT message_id, consumer, parked_behind, (
			SELECT true FROM amends.outbox p
			WHERE p.message_id = o.parked_behind AND p.consumer = o.consumer AND `+undecided+`) IS NULL
		FROM amends.outbox o WHERE parked_behind IS NOT NULL AND (parked_behind, consumer) > ($1, $2)
		ORDER BY parked_behind, consumer LIMIT $3`, after.ID, after.Consumer, limit)
	if err != nil {
		return 0, Ref{}, err
	}
	orphans := map[string][]uuid.UUID{}
	for _, row := range rows {
		if next = (Ref{row.behind, row.Consumer}); row.orphan {
			orphans[row.Consumer] = append(orphans[row.Consumer], row.ID)
		}
	}
	for consumer, ids := range orphans {
		n, err := tx.exec(ctx, `
			UPDATE amends.outbox SET parked_behind = NULL WHERE consumer = $1 AND message_id = ANY (ARRAY(
				SELECT message_id FROM amends.outbox WHERE consumer = $1 AND message_id = ANY ($2) FOR UPDATE SKIP LOCKED))`,
			consumer, idArray(ids))
		if freed += n; err != nil {
			return 0, Ref{}, err
		}
	}
	return freed, next, nil
}
