package schedule

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

// everyHour is the hour field of an expression that matches all 24 hours.
const everyHour = 1<<24 - 1

var parser = cron.NewParser(cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor)

// Ticks are the instants at which an expression fires. They depend on nothing but
// the expression, so every process computes the same ones.
type Ticks struct {
	every time.Duration
	// fields match readings of the zone's clock, which are written as times in UTC.
	fields *cron.SpecSchedule
	zone   *time.Location
}

// ParseTicks reads the expressions that [Parse] reads. An interval ticks at its
// multiples, so "1h" ticks on the hour.
func ParseTicks(text string) (Ticks, error) {
	zone, rest, err := cutZone(strings.Join(strings.Fields(text), " "))
	if err != nil {
		return Ticks{}, err
	}
	if every, err := time.ParseDuration(strings.TrimPrefix(rest, "@every ")); err == nil {
		if every < time.Millisecond {
			return Ticks{}, errors.New("an interval must be at least 1ms")
		}
		if zone != time.UTC {
			return Ticks{}, errors.New("an interval takes no zone: for a time of day, write a cron expression such as TZ=Europe/Paris 0 0 * * *")
		}
		// PostgreSQL stores microseconds.
		return Ticks{every: every.Truncate(time.Microsecond)}, nil
	}
	// The parser would panic on a second zone that no fields follow.
	if strings.Contains(rest, "=") {
		return Ticks{}, errors.New("a zone must come first and only once, as in TZ=Europe/Paris 0 3 * * *")
	}
	parsed, err := parser.Parse(sundayAsZero(rest))
	if err != nil {
		return Ticks{}, fmt.Errorf("it is neither a duration such as 1h nor a cron expression: %w", err)
	}
	fields, ok := parsed.(*cron.SpecSchedule)
	// The search for a tick would take seconds to give up on an empty field.
	if !ok || min(fields.Second, fields.Minute, fields.Hour, fields.Dom, fields.Month, fields.Dow) == 0 {
		return Ticks{}, errors.New("it has an empty field")
	}
	fields.Location = time.UTC
	// The search covers five years, and so a leap day.
	if fields.Next(time.Unix(0, 0)).IsZero() {
		return Ticks{}, errors.New("it never fires")
	}
	return Ticks{fields: fields, zone: zone}, nil
}

// cutZone returns the zone that text starts with, or UTC, and the rest of text.
func cutZone(text string) (*time.Location, string, error) {
	first, rest, _ := strings.Cut(text, " ")
	key, name, _ := strings.Cut(first, "=")
	if key != "TZ" && key != "CRON_TZ" {
		return time.UTC, text, nil
	}
	if name == "" || name == "Local" {
		return nil, "", errors.New("the zone needs a name that means the same on every host, such as Europe/Paris")
	}
	zone, err := time.LoadLocation(name)
	if err != nil {
		return nil, "", fmt.Errorf("%w: check its spelling, or import time/tzdata if the host has no zones", err)
	}
	return zone, rest, nil
}

// Next returns the first tick after the given time, or zero if there is none in five years.
//
// An expression that names its hours fires once for each time of day. A time that the
// clocks skip fires as they jump, and one that they repeat fires the first time. An
// expression for every hour goes by elapsed time.
func (t Ticks) Next(after time.Time) time.Time {
	if t.every > 0 {
		return after.Truncate(t.every).Add(t.every).UTC()
	}
	namesHours := t.fields.Hour&everyHour != everyHour
	// Each round searches one period in which the zone's offset is constant.
	for within := after; ; {
		start, end := t.period(within)
		offset := t.offset(within)
		from := after.UTC().Add(offset)
		if namesHours && !start.IsZero() {
			// Leave out the readings that the previous period has shown.
			last := start.Add(-time.Nanosecond)
			if shown := last.UTC().Add(t.offset(last)); shown.After(from) {
				from = shown
			}
		}
		reading := t.fields.Next(from)
		if reading.IsZero() {
			return reading
		}
		if tick := reading.Add(-offset); end.IsZero() || tick.Before(end) {
			return tick
		}
		if skipped := reading.Before(end.Add(t.offset(end))); skipped && namesHours {
			return end.UTC()
		}
		after, within = end.Add(-time.Nanosecond), end
	}
}

// period returns the bounds of a period around at in which the zone's offset is constant.
func (t Ticks) period(at time.Time) (start, end time.Time) {
	start, end = at.In(t.zone).ZoneBounds()
	// Where a rule gives the offsets, ZoneBounds ends a leap year one day early.
	if !end.IsZero() && !end.After(at) {
		end = at.Add(24 * time.Hour)
	}
	return start, end
}

func (t Ticks) offset(at time.Time) time.Duration {
	_, seconds := at.In(t.zone).Zone()
	return time.Duration(seconds) * time.Second
}

// Latest returns the last tick from first up to now. It bisects, as there may be millions.
func (t Ticks) Latest(first, now time.Time) time.Time {
	due := func(tick time.Time) bool { return !tick.IsZero() && !tick.After(now) }
	latest, bound := first, now
	for next := t.Next(latest); due(next); next = t.Next(latest) {
		middle := next.Add(bound.Sub(next) / 2)
		if later := t.Next(middle); due(later) {
			latest = later
		} else {
			latest, bound = next, middle
		}
	}
	return latest
}
