package sagasql

import (
	"context"

	"github.com/amends/amends/internal/pg"
)

// A SagaKey names an instance.
type SagaKey struct{ Name, Key string }

// FindStarted returns those of the instances that have started. Only one that is
// finished or stuck has its data and progress.
func FindStarted(ctx context.Context, tx *pg.Tx, keys []SagaKey) ([]SagaRow, error) {
	return pg.SelectAll[SagaRow](ctx, tx, `
		SELECT found.* FROM unnest($1::text[], $2::text[]) wanted (name, key), LATERAL (
			SELECT id, name, version, key, status, coalesce(state, '') AS state, coalesce(correlation_id, '') AS correlation_id,
			       create_time, update_time,
			       CASE WHEN status IN ('completed', 'compensated', 'stuck') THEN data END AS data,
			       CASE WHEN status IN ('completed', 'compensated', 'stuck') THEN progress END AS progress
			FROM amends.sagas WHERE name = wanted.name AND key = wanted.key AND version > 0 LIMIT 1) found`,
		pg.Column(keys, func(k *SagaKey) string { return k.Name }), pg.Column(keys, func(k *SagaKey) string { return k.Key }))
}
