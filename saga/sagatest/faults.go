package sagatest

import (
	"fmt"
	"time"

	"github.com/amends/amends/saga/internal/core"
)

// A fault is something that goes wrong, in words that follow its victim's name.
type fault string

const (
	none         fault = ""
	rejected     fault = "is rejected"
	failsOnce    fault = "fails"
	failsForGood fault = "fails from now on"
	losesReply   fault = "takes effect, but its reply is lost"
	losesReplies fault = "takes effect, but its replies are lost from now on"
	crashes      fault = "is cut off by a crash"
	hangs        fault = "times out from now on, and will arrive late"
	repeats      fault = "will arrive a second time"
	stalls       fault = "is held up"
	verdictLate  fault = "has its verdict held up"
	cancelled    fault = "is in hand when a cancel comes"
)

// planned is a fault at one of a run's points, which are numbered as they come.
type planned struct {
	point int
	fault fault
}

// point passes a place where any of these faults, or a cancel, could strike the
// victim. It returns the one that the run's plan has there.
func (r *run) point(victim string, faults ...fault) fault {
	r.points++
	if r.struck < len(r.plan) {
		next := r.plan[r.struck]
		if next.point != r.points {
			return none
		}
		r.struck++
		r.tell(fmt.Sprintf("FAULT: %s %s", victim, next.fault))
		if next.fault == cancelled {
			r.wasCancelled = true
			r.post(core.Mail{Trigger: core.Trigger{Kind: core.OnCancel}})
		}
		return next.fault
	}
	if r.started && !r.wasCancelled && !r.instance.Pivoted && !r.instance.Turned && !r.instance.Status.Finished() {
		faults = append(faults, cancelled)
	}
	for _, f := range faults {
		r.untried = append(r.untried, planned{r.points, f})
	}
	return none
}

// pastTimer returns a time just after the instance's next timer. With none, a
// minute is enough for everything else in flight to overtake.
func (r *run) pastTimer() time.Time {
	var next time.Time
	for _, at := range r.instance.Timers {
		if at.After(r.now) && (next.IsZero() || at.Before(next)) {
			next = at
		}
	}
	if next.IsZero() {
		return r.now.Add(time.Minute)
	}
	return next.Add(time.Second)
}
