package observe_test

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/amends/amends/internal/cli/observe"
)

func TestALogCannotSteerATerminalInEitherFormat(t *testing.T) {
	t.Parallel()
	for json, want := range map[bool]string{false: `"£\x1b[2J\u009b2J"`, true: `"£\u001b[2J\u009b2J"`} {
		var log strings.Builder
		observe.NewLogger(&log, slog.LevelInfo, json).Info("sent", "correlation_id", "£\x1b[2J\u009b2J")
		if !strings.Contains(log.String(), want) {
			t.Errorf("got %q, want %s in it", log.String(), want)
		}
	}
}
