package attempt

import (
	"sync"
	"time"
)

const (
	// minOutageErrors is how often one piece of work must meet an error that
	// looks like an outage before it can be blamed for it.
	minOutageErrors = 3
	// maxSuspects bounds the work that Evidence remembers.
	maxSuspects = 10000
)

// Evidence tells an outage from work that causes the same error by itself, such
// as a query that runs out of memory or kills its own connection. In an outage
// the handler's other runs fail too. So work is blamed once it keeps failing,
// and the handler has succeeded since the last time that any new work failed.
//
// Keep one for each handler. The zero value is ready, and nil blames nothing.
type Evidence struct {
	mu sync.Mutex
	// errors counts each piece of work's errors since its last success.
	errors map[string]int
	// lastNew is when new work last failed.
	lastNew time.Time
	// healthy is when a run that started after lastNew succeeded, or zero.
	healthy time.Time
}

func (e *Evidence) succeeded(work string, start time.Time) {
	if e == nil {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.errors, work)
	if e.healthy.IsZero() && start.After(e.lastNew) {
		e.healthy = time.Now()
	}
}

// blames notes an error that looks like an outage, in a run that began at start,
// and reports whether it is the work's own fault.
func (e *Evidence) blames(work string, start time.Time) bool {
	if e == nil {
		return false
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.errors == nil || len(e.errors) >= maxSuspects {
		e.errors = map[string]int{}
	}
	e.errors[work]++
	if e.errors[work] == 1 {
		e.lastNew, e.healthy = time.Now(), time.Time{}
	}
	return e.errors[work] >= minOutageErrors && !e.healthy.IsZero() && start.After(e.healthy)
}
