package outboxsql

import (
	"context"
	"time"

	"github.com/google/uuid"
	"github.com/lib/pq"

	"github.com/amends/amends/internal/pg"
)

// A Flow is the messages of one type to one consumer.
type Flow struct {
	Consumer string
	Type     string
}

// Fields returns the destinations for scanning a consumer and a type.
func (f *Flow) Fields() []any { return []any{&f.Consumer, &f.Type} }

// A WorkKind is a kind of work that a poll or a scan can find.
type WorkKind string

// The kinds of work. Only the first three name a flow.
const (
	DueRows     WorkKind = "due"
	DueRevokes  WorkKind = "revoke"
	MarkedRows  WorkKind = "overdue"  // The resend job has marked them.
	OverdueRows WorkKind = "unmarked" // The resend job should have marked them by now.
	Deadlines   WorkKind = "deadline"
	Verdicts    WorkKind = "verdict"
	TooMany     WorkKind = "too many" // The poll has not seen all due rows.
)

// Work is something that an outbox has to do.
type Work struct {
	Kind WorkKind
	Flow
	// Since is the earliest due time of the rows, or zero if it is not known.
	Since time.Time
}

func (w *Work) fields() []any {
	return []any{&w.Kind, pg.OrZero(&w.Consumer), pg.OrZero(&w.Type), pg.Finite(&w.Since)}
}

// A PollResult is what one poll found.
type PollResult struct {
	Work  []Work
	Clock pg.PollClock
	// Consumers changes whenever a row of amends.consumers does.
	Consumers int64
}

// Poll returns the work that has become due since the floor, in one round trip.
// With the zero floor it finds none. handlers are the names of the verdict handlers.
func Poll(ctx context.Context, db *pg.DB, floor time.Time, handlers []string) (PollResult, error) {
	type row struct {
		Work
		oldestXID, nextXID, consumers int64
	}
	since := "infinity"
	if !floor.IsZero() {
		since = pg.TimeText(floor)
	}
	rows, err := pg.Call(ctx, db, func(r *row) []any {
		return append(r.fields(), pg.OrZero(&r.oldestXID), pg.OrZero(&r.nextXID), pg.OrZero(&r.consumers))
	}, `amends.poll`, since, pq.StringArray(handlers))

	var result PollResult
	for _, r := range rows {
		if r.Kind == "poll" {
			result.Clock, result.Consumers = pg.PollClock{Time: r.Since, OldestXID: r.oldestXID, NextXID: r.nextXID}, r.consumers
		} else {
			result.Work = append(result.Work, r.Work)
		}
	}
	return result, err
}

// Scan returns all work, from the very start of the indexes, and how many pages that
// read. A row counts as OverdueRows once it has been overdue for the grace.
func Scan(ctx context.Context, db *pg.DB, grace time.Duration) (work []Work, pages int, err error) {
	type row struct {
		Work
		pages int
	}
	rows, err := pg.Call(ctx, db, func(r *row) []any { return append(r.fields(), pg.OrZero(&r.pages)) }, `amends.scan`, pg.Interval(grace))
	for _, r := range rows {
		if r.Kind == "scan" {
			pages = r.pages
		} else {
			work = append(work, r.Work)
		}
	}
	return work, pages, err
}

// Oldest returns a time before which the consumer has no message here, and will
// get none. It also returns how many pages of the outbox it read.
func Oldest(ctx context.Context, tx *pg.Tx, consumer string) (oldest time.Time, pages int, err error) {
	tx.SkipStandby() // The claim that follows waits for it.
	// Open transactions may hold messages that cannot be seen yet. They are
	// read first, so that one which commits in between is in the second answer.
	open, err := pg.SelectAll[time.Time](ctx, tx, `
		SELECT least(min(xact_start), transaction_timestamp()) FROM pg_stat_get_activity(NULL)
		WHERE backend_xid IS NOT NULL AND datid = (SELECT oid FROM pg_database WHERE datname = current_database())`)
	if err != nil {
		return time.Time{}, 0, err
	}
	oldest, err = pg.One(ctx, tx, func(t *time.Time) []any { return []any{t, &pages} },
		`SELECT least(oldest, $2), pages FROM amends.oldest_message($1)`, consumer, open[0])
	return oldest, pages, err
}

// MarkUndeclaredDead marks dead up to limit due rows of a flow whose consumer is not
// declared, and returns them. Only a row that was inserted by hand can be one.
func MarkUndeclaredDead(ctx context.Context, tx *pg.Tx, flow Flow, limit int) (map[uuid.UUID]Failure, error) {
	const cause = "cannot be sent: its consumer is not declared"
	ids, err := pg.SelectAll[uuid.UUID](ctx, tx, `
		UPDATE amends.outbox
		SET state = 'dead', error = $4, failures = failures + 1,
		    update_time = statement_timestamp()
		WHERE consumer = $1 AND (SELECT true FROM amends.consumers WHERE name = $1) IS NULL AND message_id = ANY (ARRAY(
			SELECT message_id FROM amends.outbox
			WHERE state = 'pending' AND send_time IS NULL AND parked_behind IS NULL
			  AND consumer = $1 AND type = $2 AND due_time <= statement_timestamp()
			ORDER BY due_time LIMIT $3 FOR UPDATE SKIP LOCKED))
		RETURNING message_id`, flow.Consumer, flow.Type, limit, cause)
	failures := make(map[uuid.UUID]Failure, len(ids))
	for _, id := range ids {
		failures[id] = Failure{Error: cause, Dead: true}
	}
	return failures, err
}
