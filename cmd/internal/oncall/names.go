package oncall

import (
	"context"
	"fmt"
	"slices"

	"github.com/amends/amends/internal/store"
)

// CheckConsumer refuses a filter's consumer that is neither declared nor has
// messages, since a misspelt one would pass for one with nothing stuck.
func (d *Desk) CheckConsumer(ctx context.Context, name string) error {
	if name == "" {
		return nil
	}
	return view(ctx, d.db, func(tx *store.Tx) error {
		declared, err := tx.Consumers(ctx)
		names := distinct(declared, func(c store.Consumer) string { return c.Name })
		if err != nil || slices.Contains(names, name) {
			return err
		}
		if census, err := tx.Census(ctx, store.Filter{Consumer: name}); err != nil || census.Count > 0 {
			return err
		}
		return unknownName("consumer", name, names)
	})
}

// CheckSaga refuses a filter's saga that was never registered.
func (d *Desk) CheckSaga(ctx context.Context, name string) error {
	if name == "" {
		return nil
	}
	names, err := read(ctx, d.db, func(tx *store.Tx) ([]string, error) { return tx.SagaNames(ctx) })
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
