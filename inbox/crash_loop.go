package inbox

import (
	"context"
	"time"

	"github.com/amends/amends/internal/attempt"
	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/pg"
)

const (
	// crashLoopStarts is how many starts with no clean stop make a crash loop.
	crashLoopStarts = 2
	// crashLoopGuardTime is how long every message is guarded after such a start.
	// A message that was blamed runs again when it ends.
	crashLoopGuardTime = 15 * time.Minute
)

// detectCrashLoop stands in for the attempts that bare frames lack. If the consumer
// keeps starting and never stops cleanly, every message is a suspect for a while.
// Call it before listening, and call the result after a clean stop.
func (r *receiver) detectCrashLoop(ctx context.Context) (stopped func()) {
	guard, name := attempt.Guard{DB: r.inbox.db, Log: r.inbox.log}, "starts of consumer "+r.inbox.config.Consumer
	unstopped, err := guard.NoteStart(ctx, name)
	for pg.Transient(err) && loop.Sleep(ctx, loop.Pause) {
		unstopped, err = guard.NoteStart(ctx, name)
	}
	if err != nil {
		if ctx.Err() == nil {
			r.inbox.log.WarnContext(ctx, "cannot record this start, so a message that kills the process will not be found", "error", err)
		}
		return func() {}
	}
	if unstopped >= crashLoopStarts {
		r.suspectAllUntil = time.Now().Add(crashLoopGuardTime)
		r.inbox.log.InfoContext(ctx, "the consumer keeps starting with no clean stop, so each message runs behind a mark",
			"starts", unstopped+1, "for", crashLoopGuardTime)
	}
	return func() { guard.NoteStop(ctx, name) }
}
