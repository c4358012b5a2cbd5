package outboxsql

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/message"
)

// claimLockClass is "amnd" in ASCII, the first half of each claim lock's key.
const claimLockClass = 0x616d6e64

// FrameOverhead is what a frame's attributes are taken to add to its payload.
const FrameOverhead = 512

// Load is an amount of frames.
type Load struct{ Frames, Bytes int }

// A Window is what a flow's consumer has not answered, over all processes.
type Window struct {
	// Own and All are the frames in flight: of the flow, and of its consumer.
	Own, All Load
	// Shut means that the consumer is paused, or no longer has the format that
	// the relay knows.
	Shut bool
	// Silent means that a frame sent since the flow's last reply has waited
	// for longer than the patience.
	Silent bool
	// Unanswered counts a silent flow's unanswered rows, up to 100.
	Unanswered int
	// ProbeDue means that the last probe was answered, or is old.
	ProbeDue bool
	// Source is the database's identity, and Paired that of the consumer's, or the
	// nil UUID. Neither changes until the claim commits.
	Source, Paired uuid.UUID
}

// OpenWindow starts a claim, and returns the flow's window. A frame counts as in
// flight for the patience. Claims for one consumer take turns from here to
// their commits, or two processes would each fill the same room.
func OpenWindow(ctx context.Context, tx *pg.Tx, flow Flow, format message.Format, patience, probeGap time.Duration) (Window, error) {
	tx.CommitAsync()
	LockClaims(tx, flow.Consumer)
	read := func() (Window, error) {
		return pg.One(ctx, tx, func(w *Window) []any {
			return []any{
				&w.Own.Frames, &w.Own.Bytes, &w.All.Frames, &w.All.Bytes, &w.Shut, &w.Silent, &w.Unanswered, &w.ProbeDue,
				&w.Source, &w.Paired,
			}
		}, windowQuery, flow.Consumer, flow.Type, pg.Interval(patience), pg.Interval(probeGap), FrameOverhead, format)
	}
	window, err := read()
	if !errors.Is(err, sql.ErrNoRows) {
		return window, err
	}
	_, err = tx.Exec(ctx, `INSERT INTO amends.flows (consumer, type) VALUES ($1, $2) ON CONFLICT DO NOTHING`, flow.Consumer, flow.Type)
	if err != nil {
		return Window{}, err
	}
	return read()
}

const windowQuery = `
	WITH flow AS MATERIALIZED (
		SELECT (SELECT true FROM amends.outbox
		        WHERE ` + IsUnanswered + ` AND consumer = $1 AND type = $2
		          AND send_time > reply_time AND send_time <= statement_timestamp() - $3::interval
		        ORDER BY send_time LIMIT 1) IS NOT NULL AS silent,
		       probe_time <= greatest(reply_time, statement_timestamp() - $4::interval) AS probe_due
		FROM amends.flows WHERE consumer = $1 AND type = $2)
	SELECT flight.*, coalesce((SELECT paused OR format <> $6 FROM amends.consumers WHERE name = $1), true), silent,
	       (SELECT count(*) FROM (
	            SELECT FROM amends.outbox WHERE silent AND ` + IsUnanswered + ` AND consumer = $1 AND type = $2
	            ORDER BY send_time LIMIT 100) few),
	       probe_due, (SELECT source FROM amends.identity WHERE single), (SELECT paired_with FROM amends.consumers WHERE name = $1)
	FROM flow, (
		SELECT count(*) FILTER (WHERE f.type = $2), coalesce(sum(size + $5) FILTER (WHERE f.type = $2), 0),
		       count(*), coalesce(sum(size + $5), 0)
		FROM amends.flows f, LATERAL (
			SELECT size FROM amends.outbox
			WHERE ` + IsUnanswered + ` AND consumer = $1 AND type = f.type AND send_time > statement_timestamp() - $3::interval
			ORDER BY send_time) recent
		WHERE f.consumer = $1) flight`

// NoteProbe records that a silent flow was sent a frame.
func NoteProbe(ctx context.Context, tx *pg.Tx, flow Flow) error {
	_, err := tx.Exec(ctx, `UPDATE amends.flows SET probe_time = statement_timestamp() WHERE consumer = $1 AND type = $2`,
		flow.Consumer, flow.Type)
	return err
}
