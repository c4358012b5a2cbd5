package admin

import (
	"context"
	"fmt"
	"slices"

	"github.com/amends/amends/internal/adminsql"
	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/sagasql"
)

// CheckConsumer refuses a filter's consumer that is neither declared nor has
// messages, since a misspelt one would pass for one with nothing stuck.
func (d *Client) CheckConsumer(ctx context.Context, name string) error {
	if name == "" {
		return nil
	}
	return view(ctx, d.db, func(tx *pg.Tx) error {
		declared, err := outboxsql.Consumers(ctx, tx)
		names := distinct(declared, func(c outboxsql.Consumer) string { return c.Name })
		if err != nil || slices.Contains(names, name) {
			return err
		}
		if census, err := adminsql.CountMessages(ctx, tx, adminsql.Filter{Consumer: name}); err != nil || census.Count > 0 {
			return err
		}
		return unknownName("consumer", name, names)
	})
}

// CheckSaga refuses a filter's saga that was never registered.
func (d *Client) CheckSaga(ctx context.Context, name string) error {
	if name == "" {
		return nil
	}
	names, err := read(ctx, d.db, func(tx *pg.Tx) ([]string, error) { return sagasql.SagaNames(ctx, tx) })
	if err != nil || slices.Contains(names, name) {
		return err
	}
	return unknownName("saga", name, names)
}

func unknownName(what, name string, known []string) error {
	if len(known) == 0 {
		return misuse(what, fmt.Sprintf("%q is unknown to this database, which has none", name))
	}
	return misuse(what, fmt.Sprintf("%q is unknown to this database, which has %q", name, known))
}
