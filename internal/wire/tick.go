package wire

import (
	"strings"
	"time"
)

// MaxScheduleNameBytes leaves room for the rest of a tick's correlation id.
const MaxScheduleNameBytes = 200

const tickPrefix = "schedule:"

// TickID returns the correlation id of the message that a schedule sends for a tick.
func TickID(schedule string, tick time.Time) string {
	return tickPrefix + schedule + "@" + tick.UTC().Format(time.RFC3339Nano)
}

// ParseTickID returns the tick that a correlation id names, or zero.
func ParseTickID(id string) time.Time {
	if !strings.HasPrefix(id, tickPrefix) {
		return time.Time{}
	}
	tick, err := time.Parse(time.RFC3339Nano, id[strings.LastIndex(id, "@")+1:])
	if err != nil {
		return time.Time{}
	}
	return tick
}
