// Package calendar knows on which days a bank works, and when its day ends.
package calendar

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rickar/cal/v2/ecb"
)

// A Date is a day, written as 2027-03-25, so that dates compare as strings.
type Date string

// ParseDate reads a date in the only form that is never ambiguous.
func ParseDate(text string) (Date, error) {
	t, err := time.Parse(time.DateOnly, strings.TrimSpace(text))
	if err != nil {
		return "", fmt.Errorf("must be a date such as 2027-12-24, not %.40q", text)
	}
	return dateOf(t), nil
}

func dateOf(t time.Time) Date { return Date(t.Format(time.DateOnly)) }

func (d Date) midnight() time.Time {
	t, _ := time.Parse(time.DateOnly, string(d)) // Every Date was made by Format.
	return t
}

// Next returns the day after d.
func (d Date) Next() Date { return dateOf(d.midnight().AddDate(0, 0, 1)) }

// Scan reads a date column. NULL is the empty Date.
func (d *Date) Scan(value any) error {
	switch value := value.(type) {
	case nil:
		*d = ""
	case time.Time:
		*d = dateOf(value)
	default:
		return fmt.Errorf("a %T is not a date", value)
	}
	return nil
}

// ParseClock reads a time of day.
func ParseClock(text string) (time.Time, error) {
	for _, layout := range []string{"15:04", time.TimeOnly} {
		if t, err := time.Parse(layout, strings.TrimSpace(text)); err == nil {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("must be a time on the 24-hour clock, such as 16:00, not %.40q", text)
}

var zones sync.Map // by name, as loading one reads a file

// Zone returns an IANA time zone. It refuses the names that time.LoadLocation
// has besides, which could mean something else to each replica.
func Zone(name string) (*time.Location, error) {
	if zone, ok := zones.Load(name); ok {
		return zone.(*time.Location), nil
	}
	zone, err := time.LoadLocation(name)
	if err != nil || name == "" || name == "Local" || name == "localtime" {
		return nil, fmt.Errorf("must be an IANA time zone, spelt like Europe/Berlin, not %.40q", name)
	}
	zones.Store(name, zone)
	return zone, nil
}

// A Calendar has the business days of TARGET, less those that are Closed.
type Calendar struct {
	Zone *time.Location
	// Clock is the local time of the cut-off. Its date does not count.
	Clock  time.Time
	Closed []Date
}

// Date returns the local date at t.
func (c Calendar) Date(t time.Time) Date { return dateOf(t.In(c.Zone)) }

// BusinessDay returns the first business day that is not before d.
func (c Calendar) BusinessDay(d Date) Date {
	for !targetOpen(d) || slices.Contains(c.Closed, d) {
		d = d.Next()
	}
	return d
}

// Cutoff returns the first moment that is too late for d.
func (c Calendar) Cutoff(d Date) time.Time {
	year, month, day := d.midnight().Date()
	hour, minute, second := c.Clock.Clock()
	return time.Date(year, month, day, hour, minute, second, 0, c.Zone).UTC()
}

func targetOpen(d Date) bool {
	day := d.midnight()
	for _, holiday := range ecb.Holidays {
		if actual, _ := holiday.Calc(day.Year()); dateOf(actual) == d {
			return false
		}
	}
	return day.Weekday() != time.Saturday && day.Weekday() != time.Sunday
}
