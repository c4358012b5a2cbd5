package sagasql

import (
	"context"
	"encoding/json"
	"time"

	"github.com/lib/pq"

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
	// Patches holds changes to Data and Progress, oldest first.
	Patches pq.StringArray `db:"patches"`
}

// A SagaFilter selects instances. An empty field matches all.
type SagaFilter struct {
	Name, Key, Status string
	KeyContains       string
	OldestFirst       bool
	// AfterName and AfterKey name the instance to continue after, if any.
	AfterName, AfterKey string
	Limit               int
}

// FindSagas returns the instances that match a filter.
func FindSagas(ctx context.Context, tx *pg.Tx, f SagaFilter) ([]SagaRow, error) {
	// The test of due_time lets a search for unfinished ones skip the finished rows. The
	// statement is planned for its arguments, which reduces the order to one that an index has.
	return pg.SelectAll[SagaRow](ctx, tx, `
		SELECT id, name, version, key, status, coalesce(state, '') AS state, coalesce(correlation_id, '') AS correlation_id,
		       create_time, update_time, data, progress,
		       ARRAY(SELECT patch::text FROM amends.saga_patches WHERE saga = s.id AND s.patch_turn IS NOT NULL ORDER BY position) AS patches
		FROM amends.sagas s
		WHERE ($1 = '' OR name = $1) AND ($2 = '' OR key = $2) AND ($3 = '' OR status = $3)
		  AND ($3 IN ('', 'completed', 'compensated') OR due_time IS NOT NULL)
		  AND ($5 = '' OR strpos(lower(key), lower($5 COLLATE "C")) > 0)
		  AND ($7 = '' OR $6 AND id > (SELECT id FROM amends.sagas WHERE name = $7 AND key = $8)
		               OR NOT $6 AND id < (SELECT id FROM amends.sagas WHERE name = $7 AND key = $8))
		ORDER BY CASE WHEN $6 THEN id END, CASE WHEN NOT $6 THEN id END DESC LIMIT $4`, f.Name, f.Key, f.Status, f.Limit, f.KeyContains, f.OldestFirst, f.AfterName, f.AfterKey)
}

// PurgeSagas deletes the data and history of up to limit instances that finished more than
// retention ago, and returns how many. The rows stay, so that their keys cannot start again.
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

// A RequestTarget is what is needed to check a cancel, retry or skip of an instance.
type RequestTarget struct {
	ID       int64
	Version  int
	Status   string
	State    string
	Progress json.RawMessage
	// RequestPending means that an earlier retry or skip has not been picked up yet.
	RequestPending bool
	Graph          json.RawMessage
}

// LockSagaByKey locks an instance in the caller's transaction. With none it
// returns sql.ErrNoRows.
func LockSagaByKey(ctx context.Context, tx pg.CallerTx, name, key string) (s RequestTarget, err error) {
	err = tx.QueryRowContext(ctx, `
		SELECT id, version, status, state, progress FROM amends.sagas WHERE name = $1 AND key = $2 AND version > 0 FOR NO KEY UPDATE`,
		name, key).Scan(&s.ID, &s.Version, &s.Status, pg.OrZero(&s.State), pg.RawJSON(&s.Progress))
	if err == nil {
		err = tx.QueryRowContext(ctx, `
			SELECT EXISTS (SELECT FROM amends.saga_mail WHERE saga = $1 AND kind IN ('retry', 'skip')),
			       (SELECT graph FROM amends.saga_definitions WHERE name = $2 AND version = $3)`,
			s.ID, name, s.Version).Scan(&s.RequestPending, pg.RawJSON(&s.Graph))
	}
	return s, err
}
