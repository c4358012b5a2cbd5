package sagasql

import (
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/pg"
)

// A SagaRow is an instance as people see it.
type SagaRow struct {
	ID int64 `db:"id"`
	SagaVersion
	Key           string    `db:"key"`
	Status        string    `db:"status"`
	State         string    `db:"state"`
	CorrelationID string    `db:"correlation_id"`
	CreateTime    time.Time `db:"create_time"`
	UpdateTime    time.Time `db:"update_time"`
	Data          []byte    `db:"data"`
	Progress      []byte    `db:"progress"`
}

// A SagaFilter picks instances. A field that is empty picks all.
type SagaFilter struct {
	Name, Key, Status string
	Limit             int
}

// FindSagas returns the instances that a filter picks, newest first.
func FindSagas(ctx context.Context, tx *pg.Tx, f SagaFilter) ([]SagaRow, error) {
	// The test of due_time lets a search for unfinished ones skip the markers.
	return pg.SelectAll[SagaRow](ctx, tx, `
		SELECT id, name, version, key, status, coalesce(state, '') AS state, coalesce(correlation_id, '') AS correlation_id,
		       create_time, update_time, data, progress
		FROM amends.sagas
		WHERE ($1 = '' OR name = $1) AND ($2 = '' OR key = $2) AND ($3 = '' OR status = $3)
		  AND ($3 IN ('', 'completed', 'compensated') OR due_time IS NOT NULL)
		ORDER BY id DESC LIMIT $4`, f.Name, f.Key, f.Status, f.Limit)
}

// A SagaLine is an entry of an instance's history, or a piece of its mail.
type SagaLine struct {
	Time    time.Time `db:"create_time"`
	Subject string    `db:"subject"`
	What    string    `db:"what"`
	Detail  string    `db:"detail"`
	Message uuid.UUID `db:"message_id"`
	Undo    bool      `db:"undo"`
}

// SagaHistory returns an instance's last limit entries and every failure of its
// compensations, oldest first.
func SagaHistory(ctx context.Context, tx *pg.Tx, saga int64, limit int) ([]SagaLine, error) {
	return pg.SelectAll[SagaLine](ctx, tx, `
		SELECT create_time, subject, what, detail, message_id, undo FROM amends.saga_history
		WHERE saga = $1 AND (undo AND what IN ('failed', 'rejected') OR id >= (
			SELECT min(id) FROM (SELECT id FROM amends.saga_history WHERE saga = $1 ORDER BY id DESC LIMIT $2) recent))
		ORDER BY id`, saga, limit)
}

// KeptMail returns an instance's first limit pieces of mail, each with its name
// as the subject and its kind as what.
func KeptMail(ctx context.Context, tx *pg.Tx, saga int64, limit int) ([]SagaLine, error) {
	return pg.SelectAll[SagaLine](ctx, tx, `
		SELECT create_time, name AS subject, kind AS what, coalesce(reason, '') AS detail, message_id
		FROM amends.saga_mail WHERE saga = $1 ORDER BY id LIMIT $2`, saga, limit)
}

// PurgeSagas reduces up to limit instances that finished before the retention to
// their markers, and returns how many.
func PurgeSagas(ctx context.Context, tx *pg.Tx, retention time.Duration, limit int) (int, error) {
	return pg.One(ctx, tx, pg.Scalar[int], `
		WITH purged AS (
			UPDATE amends.sagas SET purged = true, data = NULL, progress = NULL, traceparent = NULL WHERE id = ANY (ARRAY(
				SELECT id FROM amends.sagas
				WHERE due_time IS NULL AND NOT purged AND update_time < statement_timestamp() - $1::interval
				ORDER BY update_time LIMIT $2 FOR NO KEY UPDATE SKIP LOCKED))
			RETURNING id),
		trimmed AS (DELETE FROM amends.saga_history WHERE saga = ANY (ARRAY(SELECT id FROM purged)))
		SELECT count(*) FROM purged`, pg.Interval(retention), limit)
}
