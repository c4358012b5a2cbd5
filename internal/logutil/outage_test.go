package logutil

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
)

func TestAnOutageLogsEachCauseOnce(t *testing.T) {
	var log strings.Builder
	outage := NewOutage(slog.New(slog.NewTextHandler(&log, nil)), "PostgreSQL")
	standby := fmt.Errorf("cannot use the database: %w", NewCause("a standby"))

	for _, err := range []error{errors.New("refused"), errors.New("reset"), standby, errors.New("reset"), standby, nil, standby, standby} {
		outage.Set(err)
	}

	for text, want := range map[string]int{"refused": 1, "reset": 0, "a standby": 2, "PostgreSQL is back": 1} {
		if got := strings.Count(log.String(), text); got != want {
			t.Errorf("the log has %q %d times, want %d:\n%s", text, got, want, &log)
		}
	}
}
