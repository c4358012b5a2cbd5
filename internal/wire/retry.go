package wire

import (
	"encoding/json"
	"math"
	"strconv"
	"time"
)

// MaxWait is the longest wait that a reply can ask for.
const MaxWait = 365 * 24 * time.Hour

// A RetryPolicy is how a consumer wants a type's failures retried. For a zero field
// the sender uses its own setting.
type RetryPolicy struct {
	MaxFailures int
	// Backoff is the wait after the first failure. It doubles up to MaxBackoff.
	Backoff, MaxBackoff time.Duration
}

// jsonRetry has the optional fields of an error reply. They are raw, so that a
// malformed one cannot make the reply unreadable.
type jsonRetry struct {
	RetryAfter  json.RawMessage `json:"retry_after_ms,omitempty"`
	MaxFailures json.RawMessage `json:"max_failures,omitempty"`
	Backoff     json.RawMessage `json:"backoff_ms,omitempty"`
	MaxBackoff  json.RawMessage `json:"max_backoff_ms,omitempty"`
}

func (j jsonRetry) decode() (retryAfter time.Duration, policy RetryPolicy) {
	return milliseconds(j.RetryAfter), RetryPolicy{
		MaxFailures: int(positive(j.MaxFailures, math.MaxInt32)),
		Backoff:     milliseconds(j.Backoff), MaxBackoff: milliseconds(j.MaxBackoff),
	}
}

func milliseconds(raw json.RawMessage) time.Duration {
	return time.Duration(positive(raw, MaxWait.Milliseconds())) * time.Millisecond
}

// positive returns a number rounded up and at most limit, or zero for any other JSON.
func positive(raw json.RawMessage, limit int64) int64 {
	var n float64
	if len(raw) == 0 || json.Unmarshal(raw, &n) != nil || n <= 0 {
		return 0
	}
	return int64(min(math.Ceil(n), float64(limit)))
}

func (o *object) retry(outcome Outcome) {
	optional := func(name string, n int64) {
		if n > 0 {
			o.raw(name, strconv.AppendInt(nil, n, 10))
		}
	}
	roundUp := func(d time.Duration) int64 { return (min(d, MaxWait) + time.Millisecond - 1).Milliseconds() }
	optional("retry_after_ms", roundUp(outcome.RetryAfter))
	optional("max_failures", int64(outcome.Policy.MaxFailures))
	optional("backoff_ms", roundUp(outcome.Policy.Backoff))
	optional("max_backoff_ms", roundUp(outcome.Policy.MaxBackoff))
}
