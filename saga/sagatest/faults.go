package sagatest

import (
	"fmt"
	"time"

	"github.com/amends/amends/saga/internal/core"
)

// A fault is something that goes wrong. Its text follows the name of the step or message in
// the run's history.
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
	cancelled    fault = "is in progress when a cancel comes"
)

// planned is a fault at one of a run's points, which are numbered as they come.
type planned struct {
	point int
	fault fault
}

// point passes a place where any of these faults, or a cancel, could be injected. It returns
// the fault that the run's plan has there, if any.
func (r *run) point(subject string, faults ...fault) fault {
	r.points++
	if r.injected < len(r.plan) {
		next := r.plan[r.injected]
		if next.point != r.points {
			return none
		}
		r.injected++
		r.log(fmt.Sprintf("FAULT: %s %s", subject, next.fault))
		if next.fault == cancelled {
			r.wasCancelled = true
			r.post(core.Mail{Trigger: core.Trigger{Kind: core.OnCancel}})
		}
		return next.fault
	}
	if r.started && !r.wasCancelled && !r.instance.Pivoted && !r.instance.Compensating && !r.instance.Status.Finished() {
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
