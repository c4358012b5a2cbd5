package pg

import (
	"context"
	"errors"
	"fmt"

	"github.com/amends/amends/sql/schema"
)

// checkSchema fails until it has once found that the tables suit this release. That
// counts as an outage, and so as no message's failure.
func (db *DB) checkSchema(ctx context.Context) error {
	if db.schemaOK.Load() {
		return nil
	}
	if err := schema.Check(ctx, db.SQL.DB); err != nil {
		return fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	var name encoding
	if err := db.SQL.GetContext(ctx, &name, `SHOW server_encoding`); err != nil {
		return fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	db.encoding.Store(&name)
	db.schemaOK.Store(true)
	return nil
}

// CheckNotTooNew keeps every transaction out of a database that is too new. In one that is
// too old, a statement's own error says what is missing.
func (db *DB) CheckNotTooNew(ctx context.Context) error {
	if err := db.checkSchema(ctx); !errors.Is(err, schema.ErrTooOld) {
		return err
	}
	return nil
}
