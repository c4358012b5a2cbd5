package sagasql

import (
	"context"

	"github.com/amends/amends/internal/pg"
)

// SagaNames returns the names of the stored definitions, in order.
func SagaNames(ctx context.Context, tx *pg.Tx) ([]string, error) {
	return pg.SelectAll[string](ctx, tx, `SELECT DISTINCT name FROM amends.saga_definitions ORDER BY name`)
}
