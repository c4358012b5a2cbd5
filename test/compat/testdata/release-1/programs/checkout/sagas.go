package main

import (
	"cmp"
	"context"

	"github.com/amends/amends/saga"
)

// register gives the order service an engine that runs the definition.
func register(ctx context.Context, s *service, definition saga.Definition[Order]) (*saga.Engine, *saga.Saga[Order], error) {
	engine := saga.New(s.db, saga.Config{Outbox: s.out})
	s.parts = append(s.parts, engine)
	checkout, err := saga.Register(ctx, engine, definition)
	return engine, checkout, cmp.Or(err, s.declare(ctx, "stock"), s.declare(ctx, "payment"))
}

// sagaStatus asks the engine where an order is.
func sagaStatus(checkout *saga.Saga[Order]) func(context.Context, string) (status, error) {
	return func(ctx context.Context, id string) (status, error) {
		instance, order, err := checkout.Lookup(ctx, id)
		switch instance.Status {
		case saga.Completed:
			return status{Status: "confirmed"}, err
		case saga.Compensated:
			return status{Status: "failed", Reason: cmp.Or(order.Reason, instance.Reason)}, err
		default:
			return status{Status: "pending", At: instance.State}, err
		}
	}
}
