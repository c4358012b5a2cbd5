package logutil

import (
	"log/slog"
	"sync"
	"time"
)

// repeatInterval is the least time between two lines about the same fault.
const repeatInterval = 10 * time.Second

// Repeats logs faults that can come in floods.
type Repeats struct {
	log *slog.Logger

	mu     sync.Mutex
	faults map[string]*repeat
}

type repeat struct {
	count  int64
	logged time.Time
}

// NewRepeats returns a Repeats that writes to log.
func NewRepeats(log *slog.Logger) *Repeats {
	return &Repeats{log: log, faults: map[string]*repeat{}}
}

// Warn counts a fault, which msg identifies and so must be a constant. It logs
// the first and then one every ten seconds, each with the count so far.
func (r *Repeats) Warn(msg string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	fault := r.faults[msg]
	if fault == nil {
		fault = &repeat{}
		r.faults[msg] = fault
	}
	fault.count++
	if time.Since(fault.logged) >= repeatInterval {
		fault.logged = time.Now()
		r.log.Warn(msg, append(args, "count", fault.count)...)
	}
}
