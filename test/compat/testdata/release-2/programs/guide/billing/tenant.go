package main

import (
	"context"

	"github.com/amends/amends/message"
)

func setTenant(ctx context.Context, tx message.Tx, _ message.Work, next func(context.Context) error) error {
	if tx != nil {
		if _, err := tx.ExecContext(ctx, `SELECT set_config('app.tenant', $1, true)`, message.Header(ctx, "tenant")); err != nil {
			return err
		}
	}
	return next(ctx)
}
