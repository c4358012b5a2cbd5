package inboxsql

import (
	"context"
	"database/sql"
	"errors"
	"strconv"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
)

// A SourceKey is one source's messages to one consumer.
type SourceKey struct {
	Consumer string
	Source   uuid.UUID
}

// inletRows keeps to an inlet's inbox rows with the ids in $3.
const inletRows = `consumer = $1 AND source = $2 AND message_id = ANY ($3)`

type inboxRow struct {
	id uuid.UUID
	wire.Outcome
}

func (r *inboxRow) fields() []any {
	return []any{&r.id, pg.OrZero(&r.Verdict), pg.RawJSON(&r.Result), pg.OrZero(&r.Reason)}
}

func outcomes(rows []inboxRow, err error) (map[uuid.UUID]wire.Outcome, error) {
	byID := make(map[uuid.UUID]wire.Outcome, len(rows))
	for _, row := range rows {
		byID[row.id] = row.Outcome
	}
	return byID, err
}

// Admit inserts an inbox row for each frame that has none, and returns the rows
// that it inserted. A revoked or expired message is rejected there and then.
// The others get the presumed verdict, which is Applied where a handler is to
// run in this transaction, so that its success needs no second write.
//
// The insert waits for any other transaction that has one of the messages in
// hand. The frames must be sorted by id, so that two such waits cannot deadlock.
func Admit(ctx context.Context, tx *pg.Tx, in SourceKey, frames []*wire.Frame, presumed message.Verdict) (map[uuid.UUID]wire.Outcome, error) {
	text := func(field func(*wire.Frame) string) any {
		return pg.Column(frames, func(f **wire.Frame) string { return field(*f) })
	}
	return outcomes(pg.Collect(ctx, tx, (*inboxRow).fields, `
		INSERT INTO amends.inbox (consumer, source, message_id, type, message_time, correlation_id, reason, verdict)
		SELECT $1, $2, id, type, time, nullif(correlation_id, ''), reason,
		       CASE WHEN reason IS NULL THEN nullif($3, '') ELSE 'rejected' END
		FROM unnest($4::uuid[], $5::text[], $6::timestamptz[], $7::text[], $8::text[], $9::boolean[])
		     AS f (id, type, time, correlation_id, deadline, revoked),
		     LATERAL (SELECT CASE WHEN nullif(deadline, '')::timestamptz <= statement_timestamp() THEN 'deadline passed'
		                          WHEN revoked THEN 'revoked by the sender' END) AS r (reason)
		ON CONFLICT DO NOTHING
		RETURNING message_id, verdict, result, reason`,
		in.Consumer, in.Source, presumed,
		text(func(f *wire.Frame) string { return f.ID.String() }),
		text(func(f *wire.Frame) string { return f.Type }),
		text(func(f *wire.Frame) string { return pg.TimeText(f.Time) }),
		pg.FreeTexts(pg.Column(frames, func(f **wire.Frame) string { return (*f).CorrelationID })),
		text(func(f *wire.Frame) string { return pg.TimeText(f.Deadline) }),
		text(func(f *wire.Frame) string { return strconv.FormatBool(f.Revoked) })))
}

// Horizon returns the time below which an inlet's rows may have been purged, or
// the zero time.
//
// It must be a statement of its own, after Admit. Purge commits a horizon
// before it deletes, so an insert that succeeded because of a purge is followed
// by a read that sees why.
func Horizon(ctx context.Context, tx *pg.Tx, in SourceKey) (time.Time, error) {
	horizon, err := pg.One(ctx, tx, func(t *time.Time) []any { return []any{pg.OrZero(t)} },
		`SELECT horizon FROM amends.sources WHERE consumer = $1 AND source = $2`, in.Consumer, in.Source)
	if errors.Is(err, sql.ErrNoRows) {
		err = nil
	}
	return horizon, err
}

// resultBudget bounds the results that one call of Verdicts reads.
const resultBudget = 4 << 20

// Verdicts returns what the inbox says of these messages, or of as many as fit
// the budget. A call that may have begun has an entry with no verdict.
func Verdicts(ctx context.Context, tx *pg.Tx, in SourceKey, ids []uuid.UUID) (map[uuid.UUID]wire.Outcome, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	return outcomes(pg.Collect(ctx, tx, (*inboxRow).fields, `
		SELECT message_id, verdict, result, reason FROM (
			SELECT message_id, verdict, result, reason, sum(octet_length(result::text)) OVER (ROWS UNBOUNDED PRECEDING) AS bytes
			FROM amends.inbox WHERE `+inletRows+`) known
		WHERE result IS NULL OR bytes <= $4`, in.Consumer, in.Source, pg.IDArray(ids), resultBudget))
}

// UpdateVerdicts replaces the presumed verdicts of rows that this transaction admitted.
func UpdateVerdicts(ctx context.Context, tx *pg.Tx, in SourceKey, verdicts map[uuid.UUID]wire.Outcome) error {
	if len(verdicts) == 0 {
		return nil
	}
	rows := pg.VerdictRows(verdicts)
	_, err := tx.Exec(ctx, `
		UPDATE amends.inbox SET (verdict, result, reason) = (
			SELECT verdict, result::json, reason
			FROM jsonb_to_record($4::jsonb -> message_id::text) AS v (verdict text, result text, reason text))
		WHERE `+inletRows, in.Consumer, in.Source, rows.IDs(), rows)
	return err
}

// DeleteRows removes rows that this transaction admitted, but has no verdict for.
func DeleteRows(ctx context.Context, tx *pg.Tx, in SourceKey, ids []uuid.UUID) error {
	if len(ids) == 0 {
		return nil
	}
	_, err := tx.Exec(ctx, `DELETE FROM amends.inbox WHERE `+inletRows, in.Consumer, in.Source, pg.IDArray(ids))
	return err
}

// NoteOldest records a source's word that it holds no message before oldest.
func NoteOldest(ctx context.Context, tx *pg.Tx, in SourceKey, oldest time.Time) error {
	tx.CommitAsync()
	_, err := tx.Exec(ctx, `
		INSERT INTO amends.sources (consumer, source, oldest) VALUES ($1, $2, $3)
		ON CONFLICT (consumer, source) DO UPDATE SET oldest = excluded.oldest`, in.Consumer, in.Source, oldest)
	return err
}

// ClaimKey reports whether a message is the first to claim a business key. It
// waits for a rival claim to commit or roll back.
func ClaimKey(ctx context.Context, db *pg.DB, tx pg.CallerTx, consumer, key string, id uuid.UUID) (bool, error) {
	n, err := db.ExecIn(ctx, tx, `
		INSERT INTO amends.business_keys (consumer, key, message_id) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`,
		consumer, key, id)
	return n > 0, err
}
