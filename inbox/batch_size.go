package inbox

import (
	"maps"
	"slices"
	"time"
)

const (
	// batchTime is how long a batch should take at most.
	batchTime = 100 * time.Millisecond
	// A batch handler that is slow even for one message is given four times as long as
	// that takes, but at most maxAddedTime more.
	maxAddedTime = 1500 * time.Millisecond
)

// resize sets the size of the next batches by how long the handler took for this one.
// The caller holds l.mu.
func (l *lane) resize(size int, r result) {
	shrinkAbove := max(batchTime, min(4*l.fixedTime, l.fixedTime+maxAddedTime, l.handler.timeout/2))
	// A batch that took hardly longer than one message is worth doubling, however long that is.
	growBelow := max(shrinkAbove/2, min(l.fixedTime*5/4, l.handler.timeout/4))
	switch {
	case r.sizeLimit > 0:
		l.limit = r.sizeLimit
	case r.handling > shrinkAbove:
		l.limit = max(int(time.Duration(size)*shrinkAbove/r.handling), 1)
	case r.err == nil && r.handling < growBelow:
		l.limit = max(l.limit, min(2*size, l.handler.batchSize))
	}
}

// noteFixedTime learns only from a run that applied its messages, as any other may have ended early.
func (l *lane) noteFixedTime(size int, r result) {
	if l.handler.oneAtATime || r.handling == 0 || size > 1 && r.handling >= l.fixedTime {
		return
	}
	if r.err == nil && allApplied(slices.Collect(maps.Values(r.outcomes))) {
		l.fixedTime = r.handling
	}
}
