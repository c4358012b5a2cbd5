package main

import (
	"cmp"
	"context"

	"github.com/amends/amends/saga"
)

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
