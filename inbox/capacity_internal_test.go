package inbox

import (
	"context"
	"testing"
	"time"

	"github.com/google/uuid"
)

func TestReadsGrowBehindAFastHandlerThatHasStalled(t *testing.T) {
	stopped, stop := context.WithCancel(t.Context())
	stop() // That skips the pause before each read.
	r := &receiver{stopping: stopped}
	l := &lane{receiver: r, handler: &handler{settings: settings{concurrency: 4}}, runTime: 100 * time.Microsecond}
	r.latest.Store(l)
	l.queue.held = map[messageKey]*delivery{}
	for range l.capacity(readAheadTime) {
		l.queue.held[messageKey{id: uuid.New()}] = nil
	}

	reads := 0
	for backlog := 2048; backlog > 0; reads++ {
		r.reads.received = r.framesWanted()
		backlog -= r.reads.received
	}

	if reads > 100 {
		t.Errorf("a revoke behind a window of frames waited for %d reads", reads)
	}
}
