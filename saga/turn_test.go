package saga_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/amends/amends/message"
	"github.com/amends/amends/saga"
	"github.com/amends/amends/saga/sagatest"
	"github.com/amends/amends/test/harness"
)

func TestACancelledTimerDoesNotFireAndAnotherDoes(t *testing.T) {
	t.Parallel()
	type turn = saga.Turn[string]
	note := func(timer string) saga.Transition[string] {
		return saga.OnTimer(timer, func(_ context.Context, t *turn) error { *t.Data += timer; return nil })
	}
	set := func(_ context.Context, t *turn) error {
		t.SetTimer("cancelled", t.Now.Add(time.Hour))
		t.SetTimer("kept", t.Now.Add(2*time.Hour))
		return nil
	}
	cancel := func(_ context.Context, t *turn) error { t.CancelTimer("cancelled"); return nil }
	machine := saga.Machine[string]{Name: "timers", States: []saga.State[string]{
		{Name: "set", Enter: set, On: []saga.Transition[string]{saga.OnTimeout(time.Minute, cancel).To("waiting")}},
		{Name: "waiting", On: []saga.Transition[string]{note("cancelled"), note("kept").To("done")}},
		{Name: "done", Status: saga.Completed},
	}}

	_, err := sagatest.Explore(t.Context(), sagatest.Config{}, func(*sagatest.World) sagatest.Scenario[string] {
		return sagatest.Scenario[string]{Saga: machine, Key: "k", Invariant: func(_ context.Context, _ message.Tx, end sagatest.End[string]) error {
			if end.Data != "kept" {
				return fmt.Errorf("the timers that fired are %q", end.Data)
			}
			return nil
		}}
	})

	harness.Must(t, err)
}
