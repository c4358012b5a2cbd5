package schedule_test

import (
	"fmt"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/amends/amends/internal/schedule"
)

func ticksOf(t *testing.T, expression string) schedule.Ticks {
	t.Helper()
	ticks, err := schedule.ParseTicks(expression)
	if err != nil {
		t.Fatal(err)
	}
	return ticks
}

func utc(t *testing.T, text string) time.Time {
	t.Helper()
	at, err := time.Parse("2006-01-02T15:04", text)
	if err != nil {
		t.Fatal(err)
	}
	return at
}

func TestTicksAcrossAChangeOfTheClocks(t *testing.T) {
	// Each case has a start and then the ticks, in UTC.
	for _, c := range []struct{ name, expression, times string }{
		{"a skipped time fires at the jump", "TZ=America/New_York 30 2 * * *", "2026-03-07T00:00 2026-03-07T07:30 2026-03-08T07:00 2026-03-09T06:30"},
		{"skipped times fire once", "TZ=America/New_York 0,30 2,3 * * *", "2026-03-08T00:00 2026-03-08T07:00 2026-03-08T07:30 2026-03-09T06:00"},
		{"a repeated time fires once", "TZ=America/New_York 30 1 * * *", "2026-10-31T00:00 2026-10-31T05:30 2026-11-01T05:30 2026-11-02T06:30"},
		{"a start in the repeated hour", "TZ=America/New_York 30 1 * * *", "2026-11-01T06:10 2026-11-02T06:30"},
		{"repeated times fire once", "TZ=Europe/Paris */30 2 * * *", "2026-10-24T12:00 2026-10-25T00:00 2026-10-25T00:30 2026-10-26T01:00"},
		{"hourly when the clocks go back", "TZ=America/New_York 30 * * * *", "2026-11-01T04:00 2026-11-01T04:30 2026-11-01T05:30 2026-11-01T06:30 2026-11-01T07:30"},
		{"hourly when the clocks go forward", "TZ=America/New_York 30 * * * *", "2026-03-08T06:00 2026-03-08T06:30 2026-03-08T07:30 2026-03-08T08:30"},
		{"a skipped midnight", "CRON_TZ=America/Santiago @daily", "2026-09-05T00:00 2026-09-05T04:00 2026-09-06T04:00 2026-09-07T03:00"},
		{"a repeated midnight", "TZ=America/Havana 0 0 * * *", "2026-10-31T12:00 2026-11-01T04:00 2026-11-02T05:00"},
		{"7 is Sunday", "0 3 * * 7", "2026-03-02T00:00 2026-03-08T03:00 2026-03-15T03:00"},
		{"a range up to 7", "0 3 * * 3,6-7", "2026-03-02T00:00 2026-03-04T03:00 2026-03-07T03:00 2026-03-08T03:00 2026-03-11T03:00"},
		{"an interval", "15m", "2026-03-08T06:07 2026-03-08T06:15 2026-03-08T06:30"},
		{"an interval as a word", "@every 1h", "2026-03-08T06:07 2026-03-08T07:00"},
		{"a leap day", "TZ=Europe/Paris 0 0 12 29 2 *", "2040-03-01T00:00 2044-02-29T11:00"},
	} {
		ticks, times := ticksOf(t, c.expression), strings.Fields(c.times)
		for i, want := range times[1:] {
			if got := ticks.Next(utc(t, times[i])); !got.Equal(utc(t, want)) {
				t.Errorf("%s: after %s got %s, want %s", c.name, times[i], got, want)
			}
		}
	}
}

func TestAnIntervalWithAZoneIsRefused(t *testing.T) {
	if _, err := schedule.ParseTicks("TZ=Europe/Paris 24h"); err == nil || !strings.Contains(err.Error(), "an interval takes no zone") {
		t.Errorf("got %v", err)
	}
}

func TestADailyTickComesOnceOnEachDay(t *testing.T) {
	for _, name := range []string{"America/New_York", "Europe/Dublin", "America/Santiago", "America/Havana", "Australia/Lord_Howe", "Africa/Casablanca"} {
		zone, err := time.LoadLocation(name)
		if err != nil {
			t.Fatal(err)
		}
		for _, clock := range []string{"0 0", "30 0", "30 1", "0 2", "15 2", "0 3", "30 23"} {
			ticks := ticksOf(t, fmt.Sprintf("TZ=%s %s * * *", name, clock))
			// The zone database has a table for the first years, and a rule for the last.
			tick := time.Date(2035, 12, 31, 23, 59, 0, 0, zone)
			for day := utc(t, "2036-01-01T00:00"); day.Year() < 2042; day = day.AddDate(0, 0, 1) {
				tick = ticks.Next(tick)
				if got := tick.In(zone).Format(time.DateOnly); got != day.Format(time.DateOnly) {
					t.Fatalf("%s %s: the tick for %s is on %s", name, clock, day.Format(time.DateOnly), got)
				}
			}
		}
	}
}

func TestLatestFindsTheLastTickThatIsDue(t *testing.T) {
	first, now := utc(t, "2020-01-01T00:00"), utc(t, "2026-03-08T07:00")
	for expression, want := range map[string]time.Time{
		"1ms":                            now,
		"* * * * 1 *":                    utc(t, "2026-02-01T00:00").Add(-time.Second),
		"@yearly":                        utc(t, "2026-01-01T00:00"),
		"TZ=America/New_York 30 2 * * *": now,
	} {
		if got := ticksOf(t, expression).Latest(first, now); !got.Equal(want) {
			t.Errorf("%s: got %s, want %s", expression, got, want)
		}
	}
}

func TestABadExpressionIsRefusedWithItsCause(t *testing.T) {
	for expression, cause := range map[string]string{
		"":                      "neither",
		"nightly":               "neither",
		"61 * * * *":            "above maximum",
		"*/0 * * * *":           "positive",
		"0 0 30 2 *":            "never fires",
		", * * * * *":           "empty field",
		"0s":                    "at least 1ms",
		"@every -1s":            "at least 1ms",
		"TZ=UTC":                "neither",
		"TZ=UTC TZ=UTC":         "only once",
		"TZ=Local @daily":       "every host",
		"TZ=Mars/Base @daily":   "unknown time zone Mars/Base",
		"TZ=UTC 0 0 31 4,6,9 *": "never fires",
	} {
		if _, err := schedule.ParseTicks(expression); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: got %v, want an error with %q", expression, err, cause)
		}
	}
}
