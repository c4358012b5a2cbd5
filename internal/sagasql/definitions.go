package sagasql

import (
	"context"
	"encoding/json"
	"strconv"
	"time"

	"github.com/amends/amends/internal/pg"
)

// A SagaDefinition is a stored version, compared with the one that is being registered.
type SagaDefinition struct {
	Graph []byte `db:"graph"`
	// HadShape is false for a new version, and for one of the first release.
	HadShape   bool `db:"had_shape"`
	OtherShape bool `db:"other_shape"`
}

// DefineSaga stores a version's graph and shape, each unless there is one already.
// The version stays locked, and a caller that refuses it must roll back.
func DefineSaga(ctx context.Context, tx *pg.Tx, v SagaVersion, graph, shape json.RawMessage) (SagaDefinition, error) {
	stored, err := pg.SelectAll[SagaDefinition](ctx, tx, `
		INSERT INTO amends.saga_definitions (name, version, graph) VALUES ($1, $2, $3)
		ON CONFLICT (name, version) DO UPDATE SET served_time = excluded.served_time
		RETURNING graph, shape IS NOT NULL AS had_shape, coalesce(shape <> $4::jsonb, false) AS other_shape`,
		v.Name, v.Version, string(graph), string(shape))
	if err != nil {
		return SagaDefinition{}, err
	}
	_, err = pg.SelectAll[int](ctx, tx, `UPDATE amends.saga_definitions SET shape = $3 WHERE name = $1 AND version = $2 AND shape IS NULL`,
		v.Name, v.Version, string(shape))
	return stored[0], err
}

// RecordHeartbeat records that a running engine has these definitions.
func RecordHeartbeat(ctx context.Context, tx *pg.Tx, versions []SagaVersion) error {
	tx.CommitAsync()
	_, err := pg.SelectAll[int](ctx, tx, `
		UPDATE amends.saga_definitions SET served_time = statement_timestamp() WHERE (name, version) IN (
			SELECT name, version FROM amends.saga_definitions
			WHERE (name, version) IN (SELECT * FROM unnest($1::text[], $2::integer[])) FOR NO KEY UPDATE SKIP LOCKED)`,
		pg.Column(versions, func(v *SagaVersion) string { return v.Name }),
		pg.Column(versions, func(v *SagaVersion) string { return strconv.Itoa(v.Version) }))
	return err
}

// SagaGraph returns the graph of a version, or for version 0 of the newest. It
// returns nil if there is none.
func SagaGraph(ctx context.Context, tx *pg.Tx, v SagaVersion) (json.RawMessage, error) {
	graphs, err := pg.SelectAll[string](ctx, tx, `
		SELECT graph FROM amends.saga_definitions WHERE name = $1 AND $2 IN (0, version) ORDER BY version DESC LIMIT 1`,
		v.Name, v.Version)
	if len(graphs) == 0 {
		return nil, err
	}
	return json.RawMessage(graphs[0]), err
}

// A SagaTally counts a definition's unfinished instances.
type SagaTally struct {
	SagaVersion
	Running      int `db:"running"`
	Compensating int `db:"compensating"`
	Stuck        int `db:"stuck"`
	// Unserved is the time since the last heartbeat of an engine that has the definition.
	Unserved time.Duration `db:"unserved"`
}

// SagaTallies returns a tally for each stored definition.
func SagaTallies(ctx context.Context, tx *pg.Tx) ([]SagaTally, error) {
	return pg.SelectAll[SagaTally](ctx, tx, `
		SELECT name, version, n.*, least(extract(epoch FROM statement_timestamp() - served_time) * 1e9, 9e18)::bigint AS unserved
		FROM amends.saga_definitions d, LATERAL (
			SELECT count(*) FILTER (WHERE status = 'running') AS running,
			       count(*) FILTER (WHERE status = 'compensating') AS compensating,
			       count(*) FILTER (WHERE status = 'stuck') AS stuck
			FROM amends.sagas WHERE name = d.name AND version = d.version AND due_time IS NOT NULL) n
		ORDER BY name, version`)
}

// SagaNames returns the names of the stored definitions, in order.
func SagaNames(ctx context.Context, tx *pg.Tx) ([]string, error) {
	return pg.SelectAll[string](ctx, tx, `SELECT DISTINCT name FROM amends.saga_definitions ORDER BY name`)
}
