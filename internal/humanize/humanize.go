// Package humanize writes times and counts for people.
package humanize

import (
	"fmt"
	"strings"
	"time"
)

// Stamp writes a time to the second, in UTC, and the zero time as "".
func Stamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}

// Span writes a duration as precisely as a person cares for.
func Span(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d >= 2*day:
		return Plural(int(d/day), "day")
	case d >= time.Hour:
		return strings.TrimSuffix(d.Truncate(time.Minute).String(), "0s")
	}
	return max(d, 0).Truncate(time.Second).String()
}

// About returns the word that goes before a count if it is estimated.
func About(estimated bool) string {
	if estimated {
		return "about "
	}
	return ""
}

// Plural counts a regular noun, as in "1 message" and "2 messages".
func Plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
