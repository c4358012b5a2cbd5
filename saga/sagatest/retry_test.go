package sagatest_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/message"
	"github.com/amends/amends/saga"
	"github.com/amends/amends/saga/sagatest"
)

func TestAStandInCanAskToRunLaterAndThenGoDead(t *testing.T) {
	t.Parallel()
	const postponements = 12 // more than the failures that make a message dead
	_, err := sagatest.Explore(t.Context(), sagatest.Config{Faults: 1}, func(w *sagatest.World) sagatest.Scenario[trip] {
		runs := 0
		sagatest.Handle(w, book, func(context.Context, message.Tx, inbox.Message[trip]) (message.None, error) {
			if runs++; runs <= postponements {
				return nil, inbox.RetryAfter(time.Minute)
			}
			return nil, inbox.Dead(errors.New("no such flight"))
		})
		return sagatest.Scenario[trip]{
			Saga: saga.Steps[trip]{Name: "trip", Steps: []saga.Step[trip]{{Name: "book", Do: saga.Remote("airline", book, whole, nil)}}},
			Key:  "t1",
			Invariant: func(_ context.Context, _ message.Tx, end sagatest.End[trip]) error {
				if end.Faults == 0 && (end.Status != saga.Compensated || runs != postponements+1) {
					return fmt.Errorf("%s after %d runs", end.Status, runs)
				}
				return nil
			},
		}
	})
	if err != nil {
		t.Error(err)
	}
}
