package outbox

import (
	"time"

	"github.com/amends/amends/internal/outboxsql"
)

const (
	// A consumer's frames in flight stay within these bounds, over all the
	// source's processes, but for one frame. Redis drops a subscriber that
	// stays 8 MiB behind.
	windowFrames = 4096
	windowBytes  = 6 << 20

	// claimLimit bounds one claim, so that the consumer starts on it while the
	// next is made.
	claimLimit = 512

	// maxPatience is the longest that a frame counts as in flight, and that a
	// flow goes unanswered before it is silent.
	maxPatience = 5 * time.Second
	// maxProbeGap is the longest wait between a silent flow's probes.
	maxProbeGap = time.Second
	// trickle is how many unanswered rows a silent flow may have before new
	// ones wait for a probe. So one slow message does not delay the next.
	trickle = 16
	// crowd is how many rows of a flow may be unanswered past the patience before
	// new ones go singly. It stops a slow consumer being sent the whole backlog,
	// and leaves room for one lost window that the resend job has yet to mark.
	crowd = windowFrames
)

// An allowance is what one claim may send.
type allowance struct {
	outboxsql.Load
	// due is how many of the frames may be of due rows, and resend lets the
	// rest be of marked ones.
	due    int
	resend bool
	probe  bool
}

// allow decides what a flow may send. A flow gets half of the room that the
// consumer's other flows leave, so there is always some for the next one.
func allow(w outboxsql.Window, t task) allowance {
	room := outboxsql.Load{
		Frames: min((windowFrames-(w.All.Frames-w.Own.Frames))/2-w.Own.Frames, claimLimit),
		Bytes:  (windowBytes-(w.All.Bytes-w.Own.Bytes))/2 - w.Own.Bytes,
	}
	switch {
	case w.Shut:
		return allowance{}
	case w.Silent && w.ProbeDue:
		// A probe prefers a due row, since marked ones may never be answered.
		return allowance{Load: outboxsql.Load{Frames: 1, Bytes: 1}, due: 1, resend: t.marked, probe: true}
	case w.Silent:
		room.Frames = min(room.Frames, trickle-w.Unanswered)
	}
	a := allowance{Load: room, due: room.Frames, resend: t.marked && !w.Silent}
	switch {
	case t.crowded:
		a.due = max(1-w.Own.Frames, 0)
	case a.resend:
		// The two kinds share the room, so that neither starves the other.
		a.due = (room.Frames + 1) / 2
	}
	if room.Frames <= 0 || room.Bytes <= 0 || a.due == 0 && !a.resend {
		return allowance{}
	}
	return a
}
