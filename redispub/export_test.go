package redispub

import "time"

// StreamLimits replaces limits that would take a test too long to reach.
func StreamLimits(entries, bytes int, lifetime time.Duration) Option {
	return func(t *Transport) { t.limits = streamLimits{entries, bytes, lifetime} }
}
