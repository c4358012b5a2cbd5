package attempt

import (
	"errors"
	"fmt"
	"time"

	"github.com/amends/amends/internal/wire"
)

// minRetryAfter keeps a handler that asks for no wait from running in a tight loop.
const minRetryAfter = 10 * time.Millisecond

// RetryAfter returns the error with which a handler or a step asks to run again after d.
func RetryAfter(d time.Duration) error {
	return &postponement{min(max(d, minRetryAfter), wire.MaxWait)}
}

// Postponement returns the wait if err wraps an error from RetryAfter, and otherwise zero.
func Postponement(err error) time.Duration {
	if p, ok := errors.AsType[*postponement](err); ok {
		return p.wait
	}
	return 0
}

type postponement struct{ wait time.Duration }

func (p *postponement) Error() string { return "try again after " + p.wait.String() }

// Final marks cause as a failure that no retry can fix.
func Final(cause error) error {
	if cause == nil {
		cause = errors.New("the handler gave up")
	}
	return &final{cause}
}

// IsFinal reports whether err wraps an error from Final.
func IsFinal(err error) bool {
	_, ok := errors.AsType[*final](err)
	return ok
}

// final has no Unwrap, so that its cause is never taken for an outage or a rejection.
type final struct{ cause error }

func (f *final) Error() string { return fmt.Sprint(f.cause) }
