// Package logutil keeps logs short during long failures: an outage is logged once, and a fault
// that repeats is logged at a bounded rate with its count.
package logutil

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// stallTime is how long a check may take before its server counts as unavailable. A frozen
// server returns no error.
const stallTime = 4 * time.Second

var (
	errUnchecked = errors.New("not connected yet")
	errStalled   = fmt.Errorf("no answer for %s", stallTime)
)

type causeError struct{ text string }

func (c *causeError) Error() string { return c.text }

// NewCause returns an error that an [Outage] logs once even if it began with another,
// as when a server that was down comes back as a standby.
func NewCause(text string) error { return &causeError{text} }

// An Outage tracks whether one server can be used, and logs each change.
type Outage struct {
	log     *slog.Logger
	server  string
	repeats *Repeats

	mu      sync.Mutex
	checked bool
	err     error
	// logged holds the causes that the current outage has logged.
	logged []*causeError
	// down counts the Outages that share this one's log lines, and are down.
	down *atomic.Int32
}

type sharedKey struct{}

// ShareOutages makes the Outages that are checked under the returned context log as one:
// when the first goes down, and when the last is back.
func ShareOutages(ctx context.Context) context.Context {
	return context.WithValue(ctx, sharedKey{}, new(atomic.Int32))
}

// NewOutage returns an Outage of the named server, which counts as down until the first Set.
func NewOutage(log *slog.Logger, server string) *Outage {
	return &Outage{log: log, server: server, repeats: NewRepeats(log), down: new(atomic.Int32)}
}

// Set records the server's latest error, or nil if it is up.
func (o *Outage) Set(err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	cause, named := errors.AsType[*causeError](err)
	switch {
	case err != nil && o.err == nil:
		first := o.down.Add(1) == 1
		if first || named {
			o.log.Warn(o.server+" is unavailable; retrying until it is back", "error", err)
		}
		o.logged = []*causeError{cause}
	case named && !slices.Contains(o.logged, cause):
		o.log.Warn(o.server+" is still unavailable, for another reason", "error", err)
		o.logged = append(o.logged, cause)
	case err == nil && o.err != nil:
		if last := o.down.Add(-1) == 0; last {
			o.log.Info(o.server + " is back")
		}
	}
	o.checked, o.err = true, err
}

// Refused logs, at a bounded rate, that a frame from the server was discarded.
func (o *Outage) Refused(cause error) {
	o.repeats.Warn("refusing a frame from "+o.server, "error", cause)
}

// Check runs check and records its result, unless ctx has ended.
func (o *Outage) Check(ctx context.Context, check func(context.Context) error) {
	if shared, ok := ctx.Value(sharedKey{}).(*atomic.Int32); ok {
		o.mu.Lock()
		if o.err == nil {
			o.down = shared
		}
		o.mu.Unlock()
	}
	stallRecorded := make(chan struct{})
	stall := time.AfterFunc(stallTime, func() {
		defer close(stallRecorded)
		o.Set(errStalled)
	})
	err := check(ctx)
	if !stall.Stop() {
		<-stallRecorded
	}
	if ctx.Err() == nil {
		o.Set(err)
	}
}

// Err returns nil while the server is up.
func (o *Outage) Err() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case !o.checked:
		return fmt.Errorf("%s: %w", o.server, errUnchecked)
	case o.err != nil:
		return fmt.Errorf("%s: %w", o.server, o.err)
	}
	return nil
}

// Reset forgets what is known, for a new run.
func (o *Outage) Reset() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.checked, o.err, o.down = false, nil, new(atomic.Int32)
}
