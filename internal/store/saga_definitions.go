package store

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"time"
)

// DefineSaga stores a definition's graph. It refuses to change that of a version
// which has unfinished instances.
func (tx *Tx) DefineSaga(ctx context.Context, v SagaVersion, graph json.RawMessage) error {
	stored, err := survey[bool](ctx, tx, `
		INSERT INTO amends.saga_definitions AS d (name, version, graph) VALUES ($1, $2, $3)
		ON CONFLICT (name, version) DO UPDATE SET graph = excluded.graph, served_time = excluded.served_time
		WHERE d.graph = excluded.graph
		   OR NOT EXISTS (SELECT FROM amends.sagas WHERE name = $1 AND version = $2 AND due_time IS NOT NULL)
		RETURNING true`, v.Name, v.Version, string(graph))
	if err == nil && len(stored) == 0 {
		return errors.New("unfinished instances began under this version with other steps or states: " +
			"give the change a new version, and register the old one beside it until they finish")
	}
	return err
}

// NoteServing records that a running engine has these definitions.
func (tx *Tx) NoteServing(ctx context.Context, versions []SagaVersion) error {
	tx.expendable()
	_, err := survey[int](ctx, tx, `
		UPDATE amends.saga_definitions SET served_time = statement_timestamp() WHERE (name, version) IN (
			SELECT name, version FROM amends.saga_definitions
			WHERE (name, version) IN (SELECT * FROM unnest($1::text[], $2::integer[])) FOR NO KEY UPDATE SKIP LOCKED)`,
		column(versions, func(v *SagaVersion) string { return v.Name }),
		column(versions, func(v *SagaVersion) string { return strconv.Itoa(v.Version) }))
	return err
}

// SagaGraph returns the graph of a version, or for version 0 of the newest. It
// returns nil if there is none.
func (tx *Tx) SagaGraph(ctx context.Context, v SagaVersion) (json.RawMessage, error) {
	graphs, err := survey[string](ctx, tx, `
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
	// Unserved is how long ago an engine that has it was last heard from.
	Unserved time.Duration `db:"unserved"`
}

// SagaTallies returns a tally for each stored definition.
func (tx *Tx) SagaTallies(ctx context.Context) ([]SagaTally, error) {
	return survey[SagaTally](ctx, tx, `
		SELECT name, version, n.*, `+nanoseconds(`statement_timestamp() - served_time`)+` AS unserved
		FROM amends.saga_definitions d, LATERAL (
			SELECT count(*) FILTER (WHERE status = 'running') AS running,
			       count(*) FILTER (WHERE status = 'compensating') AS compensating,
			       count(*) FILTER (WHERE status = 'stuck') AS stuck
			FROM amends.sagas WHERE name = d.name AND version = d.version AND due_time IS NOT NULL) n
		ORDER BY name, version`)
}
