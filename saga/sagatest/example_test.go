package sagatest_test

import (
	"context"
	"fmt"

	"github.com/amends/amends/message"
	"github.com/amends/amends/saga"
	"github.com/amends/amends/saga/sagatest"
)

// This refund forgets to go by the charge's key, so it pays back a charge that
// never went through.
func ExampleExplore() {
	type order struct{ Cents int }
	_, err := sagatest.Explore(context.Background(), sagatest.Config{Faults: 1}, func(*sagatest.World) sagatest.Scenario[order] {
		charged, refunded := map[string]int{}, map[string]int{}
		return sagatest.Scenario[order]{
			Key: "order-1", Data: order{Cents: 500},
			Saga: saga.Steps[order]{Name: "pay", Steps: []saga.Step[order]{{
				Name:  "charge",
				Retry: saga.Retry{Attempts: 1},
				Do: saga.Call(func(_ context.Context, a saga.Attempt, o *order) error {
					charged[a.IdempotencyKey] = o.Cents
					return nil
				}),
				Undo: saga.Call(func(_ context.Context, a saga.Attempt, o *order) error {
					refunded[a.IdempotencyKey] = o.Cents
					return nil
				}),
			}}},
			Invariant: func(_ context.Context, _ message.Tx, end sagatest.End[order]) error {
				if end.Status == saga.Compensated && len(charged) != len(refunded) {
					return fmt.Errorf("%d charges and %d refunds", len(charged), len(refunded))
				}
				return nil
			},
		}
	})
	fmt.Println(err)
	// Output:
	// saga "pay" breaks in 2 of 11 runs. The shortest:
	//         0s  started
	//         0s  FAULT: charge fails
	//         0s  charge failed: an injected failure
	//         0s  turned round: charge ran out of attempts: an injected failure
	//         0s  undo charge done
	//         0s  compensated
	// 0 charges and 1 refunds
}
