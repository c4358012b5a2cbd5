package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/amends/amends/sql/schema"
)

// checkSchema keeps every transaction out of a database that is too new for this
// release. That counts as an outage, and so as no message's failure.
func (db *DB) checkSchema(ctx context.Context) error {
	if db.fit.Load() {
		return nil
	}
	switch err := schema.Check(ctx, db.pool.DB); {
	case err == nil:
		db.fit.Store(true)
	case errors.Is(err, schema.ErrTooOld):
		// A statement says what it misses, and the next check sees who migrated.
	default:
		return fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	return nil
}
