package sagatest_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/amends/amends/message"
	"github.com/amends/amends/saga"
	"github.com/amends/amends/saga/sagatest"
)

func TestStepsGetTheHeadersAndRunThroughTheMiddleware(t *testing.T) {
	config := sagatest.Config{Middleware: func(ctx context.Context, _ message.Tx, w message.Work, next func(context.Context) error) error {
		return next(message.WithHeader(ctx, "step", w.Step))
	}}
	note := saga.Local(func(ctx context.Context, _ message.Tx, seen *string) error {
		*seen = message.Header(ctx, "tenant") + " " + message.Header(ctx, "step")
		return nil
	})

	_, err := sagatest.Explore(message.WithHeader(t.Context(), "tenant", "acme"), config, func(*sagatest.World) sagatest.Scenario[string] {
		return sagatest.Scenario[string]{
			Saga: saga.Steps[string]{Name: "flow", Steps: []saga.Step[string]{{Name: "note", Do: note}}}, Key: "k",
			Invariant: func(_ context.Context, _ message.Tx, end sagatest.End[string]) error {
				if end.Faults == 0 && end.Data != "acme note" {
					return fmt.Errorf("the step saw %q", end.Data)
				}
				return nil
			},
		}
	})
	if err != nil {
		t.Error(err)
	}
}
