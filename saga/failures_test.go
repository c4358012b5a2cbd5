package saga_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/saga"
)

func TestAnInstanceShowsTheFailuresOfItsRemoteStep(t *testing.T) {
	p := newPair(t, outbox.Consumer{})
	p.stock(func(string, inbox.Message[order]) error { return errors.New("disk full") })
	p.start(p.serve(steps(reserveStep())), "A1")
	p.await("A1", "failing with the handler's error", func(i saga.Instance) bool {
		return len(i.Tasks) == 1 && i.Tasks[0].Name == "reserve" && i.Tasks[0].Failures > 0 && strings.Contains(i.Tasks[0].Error, "disk full")
	})
}
