package jobs

import (
	"fmt"
	"strings"
	"time"

	"github.com/go-co-op/gocron/v2"
)

// A schedule is an interval, or else a cron expression.
type schedule struct {
	every time.Duration
	cron  string
}

// CheckSchedule returns why text is not a schedule, or nil if it is one: a
// duration, a cron expression of five fields or six with seconds first, or a
// word such as @hourly.
func CheckSchedule(text string) error {
	_, err := parseSchedule(text)
	return err
}

func parseSchedule(text string) (schedule, error) {
	fields := strings.Fields(text)
	text = strings.Join(fields, " ")
	if every, err := time.ParseDuration(text); err == nil {
		if every < time.Millisecond {
			return schedule{}, fmt.Errorf("the interval %q must be at least 1ms", text)
		}
		return schedule{every: every}, nil
	}
	// The parser panics on a zone that no fields follow.
	if len(fields) < 2 && !strings.HasPrefix(text, "@") {
		return schedule{}, fmt.Errorf("%q is neither a duration such as 1s nor a cron expression", text)
	}
	if err := gocron.NewDefaultCron(true).IsValid(text, time.UTC, time.Now()); err != nil {
		return schedule{}, fmt.Errorf("%q is neither a duration such as 1s nor a cron expression: %s",
			text, strings.ReplaceAll(err.Error(), "\n", ": "))
	}
	return schedule{cron: text}, nil
}

func (s schedule) definition() gocron.JobDefinition {
	if s.every > 0 {
		return gocron.DurationJob(s.every)
	}
	return gocron.CronJob(s.cron, true)
}

// options starts an interval at once: a process that restarts more often than
// that would otherwise never run its job. A cron time that the clocks jump over
// comes after the jump, and not a day later.
func (s schedule) options() []gocron.JobOption {
	if s.every > 0 {
		return []gocron.JobOption{gocron.WithStartAt(gocron.WithStartImmediately())}
	}
	return []gocron.JobOption{gocron.WithDaylightSavingsTimePolicy(gocron.DaylightSavingsTimeRunAfterTransition)}
}
