package outbox

import (
	"time"

	"github.com/amends/amends/internal/store"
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
)

// An allowance is what one claim may send.
type allowance struct {
	store.Load
	// resend lets it take rows that the resend job has marked.
	resend bool
	probe  bool
}

// allow decides what a flow may send. A flow gets half of the room that the
// consumer's other flows leave, so there is always some for the next one.
func allow(w store.Window) allowance {
	room := store.Load{
		Frames: min((windowFrames-(w.All.Frames-w.Own.Frames))/2-w.Own.Frames, claimLimit),
		Bytes:  (windowBytes-(w.All.Bytes-w.Own.Bytes))/2 - w.Own.Bytes,
	}
	switch {
	case w.Paused:
		return allowance{}
	case w.Silent && w.ProbeDue:
		return allowance{Load: store.Load{Frames: 1, Bytes: 1}, resend: true, probe: true}
	case w.Silent:
		room.Frames = min(room.Frames, trickle-w.Unanswered)
	}
	if room.Frames <= 0 || room.Bytes <= 0 {
		return allowance{}
	}
	return allowance{Load: room, resend: !w.Silent}
}
