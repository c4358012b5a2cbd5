package outbox

import (
	"testing"

	"github.com/amends/amends/internal/outboxsql"
)

func TestWhatAFlowMaySend(t *testing.T) {
	frames := func(n int) outboxsql.Load { return outboxsql.Load{Frames: n} }
	heavy := outboxsql.Load{Frames: 3, Bytes: windowBytes / 2}
	for _, c := range []struct {
		name        string
		window      outboxsql.Window
		task        task
		frames, due int
		resend      bool
	}{
		{name: "idle", frames: claimLimit, due: claimLimit},
		{name: "paused", window: outboxsql.Window{Shut: true, Silent: true, ProbeDue: true}},
		{name: "nearly full", window: outboxsql.Window{Own: frames(2040), All: frames(2040)}, frames: 8, due: 8},
		{name: "full of bytes", window: outboxsql.Window{Own: heavy, All: heavy}},
		{name: "beside full flows", window: outboxsql.Window{All: frames(4000)}, frames: 48, due: 48},
		{name: "with marked rows", task: task{marked: true}, frames: claimLimit, due: claimLimit / 2, resend: true},
		{name: "a probe", window: outboxsql.Window{Silent: true, ProbeDue: true, Own: frames(2048)}, task: task{marked: true}, frames: 1, due: 1, resend: true},
		{name: "between probes", window: outboxsql.Window{Silent: true, Unanswered: 100}, task: task{marked: true}},
		{name: "behind one slow message", window: outboxsql.Window{Silent: true, Unanswered: 1}, task: task{marked: true}, frames: 15, due: 15},
		{name: "crowded", task: task{crowded: true}, frames: claimLimit, due: 1},
		{name: "crowded and waiting", window: outboxsql.Window{Own: frames(1), All: frames(1)}, task: task{crowded: true}},
		{name: "crowded and marked", window: outboxsql.Window{Own: frames(1), All: frames(1)}, task: task{crowded: true, marked: true}, frames: claimLimit, resend: true},
	} {
		if got := allow(c.window, c.task); got.Frames != c.frames || got.due != c.due || got.resend != c.resend {
			t.Errorf("%s: %+v", c.name, got)
		}
	}
}
