package inbox

import (
	"time"

	"github.com/amends/amends/internal/attempt"
	"github.com/amends/amends/internal/wire"
)

// RetryAfter returns the error with which a handler asks to run again after d, as
// when an API answers with Retry-After. It counts as no failure, and may be wrapped.
// A verdict handler may return it too. The wait is at least 10ms and at most a year.
//
// From a [HandleCall] handler it promises that this run had no effect. So a revoke
// rejects the message meanwhile, unless an earlier run failed or was interrupted. In that
// case each further wait of a revoked message counts as a failure.
func RetryAfter(d time.Duration) error { return attempt.RetryAfter(d) }

// Dead returns the error with which a handler makes its message dead at once. The
// message then has no verdict, and waits for an operator. The error may be wrapped.
func Dead(cause error) error { return attempt.Final(cause) }

// A RetryPolicy says how a sender retries the failures of one type. For a zero field,
// the sender uses its setting for the consumer.
type RetryPolicy struct {
	_ [0]func() // No ==, so that it can gain a field of any type.

	// Attempts is the number of failures after which the message is dead.
	Attempts int
	// After is the wait after the first failure, which doubles with each further one
	// up to MaxWait. That is an hour by default.
	After, MaxWait time.Duration
}

// Retry gives the handler's type a retry policy of its own.
func Retry(p RetryPolicy) Option {
	return func(s *settings) {
		s.retry = wire.RetryPolicy{MaxFailures: p.Attempts, Backoff: p.After, MaxBackoff: p.MaxWait}
	}
}

// postponed is the outcome of a message that is to come again after d.
func postponed(d time.Duration) wire.Outcome {
	return wire.Outcome{Error: attempt.RetryAfter(d.Round(time.Millisecond)).Error(), RetryAfter: d}
}
