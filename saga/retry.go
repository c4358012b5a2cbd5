package saga

import (
	"time"

	"github.com/amends/amends/internal/attempt"
)

// RetryAfter returns the error with which a step or transition asks to run again after d.
// It costs no attempt, and promises that this run had no effect. It is the same error
// as that of inbox.RetryAfter.
func RetryAfter(d time.Duration) error { return attempt.RetryAfter(d) }

// GiveUp returns the error with which a step or transition fails as if it had run out of
// attempts. Unlike [Reject], it does not promise that a [Call] had no effect. It is the
// same error as that of inbox.Dead.
func GiveUp(cause error) error { return attempt.Final(cause) }
