package store

import "context"

// SagaNames returns the names of the stored definitions, in order.
func (tx *Tx) SagaNames(ctx context.Context) ([]string, error) {
	return survey[string](ctx, tx, `SELECT DISTINCT name FROM amends.saga_definitions ORDER BY name`)
}
