package inboxsql

import (
	"context"
	"encoding/json"
	"time"

	"github.com/google/uuid"
	"github.com/lib/pq"

	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
)

// A SourceKey is one source's messages to one consumer.
type SourceKey struct {
	Consumer string
	Source   uuid.UUID
}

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

// Exceptions are the frames that Admit did not simply admit. The zero value has none.
type Exceptions struct {
	// Duplicates had a row already.
	Duplicates map[uuid.UUID]bool `json:"-"`
	// Rejected has the reason for each that was revoked or had expired.
	Rejected map[uuid.UUID]string `json:"rejected"`
	// TooOld are from before the Horizon. They were given no row.
	TooOld  []uuid.UUID `json:"too_old"`
	Horizon pg.Micros   `json:"horizon"`
}

// Admit inserts an inbox row for each frame that has none, and then sets the savepoint
// for a handler. A revoked or expired message is rejected at once. The others
// get the presumed verdict, which is Applied where a handler is to run in this
// transaction, so that its success needs no second write.
//
// The insert waits for any other transaction that is running one of the messages.
// The frames must be sorted by id, so that two such waits cannot deadlock.
func Admit(ctx context.Context, tx *pg.Tx, in SourceKey, frames []*wire.Frame, presumed message.Verdict) (Exceptions, error) {
	answers, err := callAdmit(ctx, tx, in, frames, presumed)
	if err != nil || answers[0] == nil {
		return Exceptions{}, err
	}

	var decoded struct {
		Exceptions
		Inserted []uuid.UUID `json:"inserted"`
	}
	if err := json.Unmarshal(answers[0], &decoded); err != nil {
		return Exceptions{}, err
	}
	decoded.Duplicates = make(map[uuid.UUID]bool, len(frames))
	for _, f := range frames {
		decoded.Duplicates[f.ID] = true
	}
	for _, id := range decoded.Inserted {
		delete(decoded.Duplicates, id)
	}
	return decoded.Exceptions, nil
}

func callAdmit(ctx context.Context, tx *pg.Tx, in SourceKey, frames []*wire.Frame, presumed message.Verdict) ([][]byte, error) {
	if f := frames[0]; len(frames) == 1 && !f.Revoked && f.Deadline.IsZero() {
		return pg.CallThenSavepoint(ctx, tx, pg.Scalar[[]byte], `amends.admit_one`,
			in.Consumer, in.Source, pg.NullIfZero(presumed), f.ID, f.Time.UnixMicro(), f.Type, pg.NullIfZero(pg.FreeText(f.CorrelationID)))
	}
	// The optional arrays end at their last element that differs from the usual value.
	var (
		ids, times     = make([]uuid.UUID, len(frames)), make(pq.Int64Array, len(frames))
		types          = pq.StringArray{frames[0].Type}
		correlationIDs pq.StringArray
		deadlines      pq.Int64Array
		revokes        pq.BoolArray
	)
	for i, f := range frames {
		ids[i], times[i] = f.ID, f.Time.UnixMicro()
		if f.Type != types[0] {
			types = setPadded(types, i, f.Type, types[0])
		}
		if f.CorrelationID != "" {
			correlationIDs = setPadded(correlationIDs, i, f.CorrelationID, "")
		}
		if !f.Deadline.IsZero() {
			deadlines = setPadded(deadlines, i, f.Deadline.UnixMicro(), noDeadline)
		}
		if f.Revoked {
			revokes = setPadded(revokes, i, true, false)
		}
	}
	return pg.CallThenSavepoint(ctx, tx, pg.Scalar[[]byte], `amends.admit`,
		in.Consumer, in.Source, presumed, pg.IDArray(ids), times, types, pg.FreeTexts(correlationIDs), deadlines, revokes)
}

// noDeadline is a deadline in the year 10000, in microseconds.
const noDeadline = 253402300800_000000

// setPadded appends value as element i, after as many copies of usual as that takes.
func setPadded[S ~[]T, T any](array S, i int, value, usual T) S {
	for len(array) < i {
		array = append(array, usual)
	}
	return append(array, value)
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
			FROM amends.inbox WHERE consumer = $1 AND source = $2 AND message_id = ANY ($3)) known
		WHERE result IS NULL OR bytes <= $4`, in.Consumer, in.Source, pg.IDArray(ids), resultBudget))
}

// UpdateVerdicts replaces the presumed verdicts of rows that this transaction admitted.
func UpdateVerdicts(ctx context.Context, tx *pg.Tx, in SourceKey, verdicts map[uuid.UUID]wire.Outcome) error {
	if len(verdicts) == 0 {
		return nil
	}
	rows := pg.VerdictRows(verdicts)
	_, err := tx.Exec(ctx, `
		UPDATE amends.inbox SET verdict_time = clock_timestamp(), (verdict, result, reason) = (
			SELECT verdict, result::json, reason
			FROM jsonb_to_record($4::jsonb -> message_id::text) AS v (verdict text, result text, reason text))
		WHERE consumer = $1 AND source = $2 AND message_id = ANY ($3)`, in.Consumer, in.Source, rows.IDs(), rows)
	return err
}

// DeleteRows removes rows that this transaction admitted, but has no verdict for.
func DeleteRows(ctx context.Context, tx *pg.Tx, in SourceKey, ids []uuid.UUID) error {
	if len(ids) == 0 {
		return nil
	}
	_, err := tx.Exec(ctx, `DELETE FROM amends.inbox WHERE consumer = $1 AND source = $2 AND message_id = ANY ($3)`, in.Consumer, in.Source, pg.IDArray(ids))
	return err
}

// NoteOldest records a source's report that it holds no message before oldest.
func NoteOldest(ctx context.Context, tx *pg.Tx, in SourceKey, oldest time.Time) error {
	tx.CommitAsync()
	_, err := tx.Exec(ctx, `
		INSERT INTO amends.sources (consumer, source, oldest) VALUES ($1, $2, $3)
		ON CONFLICT (consumer, source) DO UPDATE SET oldest = excluded.oldest`, in.Consumer, in.Source, oldest)
	return err
}

// ClaimKey reports whether a message is the first to claim a business key. It
// waits for a concurrent claim to commit or roll back.
func ClaimKey(ctx context.Context, db *pg.DB, tx pg.CallerTx, consumer, key string, id uuid.UUID) (bool, error) {
	n, err := db.ExecIn(ctx, tx, `
		INSERT INTO amends.business_keys (consumer, key, message_id) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`,
		consumer, key, id)
	return n > 0, err
}
