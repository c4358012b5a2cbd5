// Package schedule parses the schedules of jobs.
package schedule

import (
	"fmt"
	"strings"
	"time"

	"github.com/go-co-op/gocron/v2"
)

// A Schedule is an interval, or else a cron expression.
type Schedule struct {
	every time.Duration
	cron  string
}

// Parse reads a duration, a cron expression of five fields or six with seconds
// first, or a word such as @hourly.
func Parse(text string) (Schedule, error) {
	fields := strings.Fields(text)
	text = strings.Join(fields, " ")
	if every, err := time.ParseDuration(text); err == nil {
		if every < time.Millisecond {
			return Schedule{}, fmt.Errorf("the interval %q must be at least 1ms", text)
		}
		return Schedule{every: every}, nil
	}
	// The parser panics on a zone that no fields follow.
	if len(fields) < 2 && !strings.HasPrefix(text, "@") {
		return Schedule{}, fmt.Errorf("%q is neither a duration such as 1s nor a cron expression", text)
	}
	expression := sundayAsZero(text)
	if err := gocron.NewDefaultCron(true).IsValid(expression, time.UTC, time.Now()); err != nil {
		return Schedule{}, fmt.Errorf("%q is neither a duration such as 1s nor a cron expression: %s",
			text, strings.ReplaceAll(err.Error(), "\n", ": "))
	}
	return Schedule{cron: expression}, nil
}

// sundayAsZero rewrites 7 in an expression's last field. It means Sunday in a crontab,
// but the parser knows only 0.
func sundayAsZero(expression string) string {
	space := strings.LastIndexByte(expression, ' ')
	days := strings.Split(expression[space+1:], ",")
	for i, day := range days {
		if first, isRange := strings.CutSuffix(day, "-7"); day == "7" || first == "7" {
			days[i] = "0"
		} else if isRange {
			days[i] = first + "-6,0"
		}
	}
	return expression[:space+1] + strings.Join(days, ",")
}

// Definition returns the schedule as gocron takes it.
func (s Schedule) Definition() gocron.JobDefinition {
	if s.every > 0 {
		return gocron.DurationJob(s.every)
	}
	return gocron.CronJob(s.cron, true)
}

// Options starts an interval at once: a process that restarts more often than
// that would otherwise never run its job. A cron time that the clocks jump over
// comes after the jump, and not a day later.
func (s Schedule) Options() []gocron.JobOption {
	if s.every > 0 {
		return []gocron.JobOption{gocron.WithStartAt(gocron.WithStartImmediately())}
	}
	return []gocron.JobOption{gocron.WithDaylightSavingsTimePolicy(gocron.DaylightSavingsTimeRunAfterTransition)}
}
