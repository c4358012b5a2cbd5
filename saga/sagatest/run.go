package sagatest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/saga/internal/core"
)

// maxMoves ends a run that would never finish.
const maxMoves = 10000

// A run is one history of one instance. It does in memory what the engine, the outbox and the
// inbox do.
type run struct {
	*World
	definition *core.Definition
	key        string
	started    bool
	instance   core.Instance
	mailed     int64
	// sent and verdicts are the commands, and what their consumers have decided.
	sent     map[uuid.UUID]pendingMessage
	verdicts map[uuid.UUID]core.Mail

	// calls are those in progress.
	calls []*core.Job
	// order is the one in which branches finish, and branches the one in which they began.
	order, branches []string
	// reordered means that the latest move left its tasks in another order.
	reordered bool
	// endless means that the run was in a loop.
	endless bool

	plan             []planned
	points, injected int
	// untried is every fault that could have followed the plan's last.
	untried []planned
	// lasting holds the faults that affect every attempt of a task.
	lasting map[string]fault
	// late holds the requests that arrive once the saga has finished.
	late         []core.Env
	wasCancelled bool
	retries      int

	lines     []string
	violation error
}

func (r *run) log(line string) {
	r.lines = append(r.lines, fmt.Sprintf("%10s  %s", r.now.Sub(epoch), line))
}

func (r *run) begin(key string, data any) (err error) {
	r.sent, r.verdicts, r.lasting = map[uuid.UUID]pendingMessage{}, map[uuid.UUID]core.Mail{}, map[string]fault{}
	r.instance.Status = core.Running
	for _, f := range r.inFlight {
		if e := r.definition.Event(f.messageType); e != nil && e.Starts {
			r.instance.Data = json.RawMessage("null")
			r.key, err = e.Key(f.payload)
			return err
		}
	}
	r.key, r.started = key, true
	r.instance.Data, err = wire.Marshal("data", data)
	return cmp.Or(err, wire.CheckName("key", key))
}

func (r *run) post(m core.Mail) {
	r.mailed++
	m.ID, m.Time = r.mailed, r.now
	r.instance.Mail = append(r.instance.Mail, m)
}

// toEnd runs until nothing is left to happen, and sets violation if that is not
// because the saga has finished.
func (r *run) toEnd(ctx context.Context) {
	var done *core.Result
	for moves := 0; r.violation == nil && r.testErr == nil; moves++ {
		effects := r.next(done)
		done = nil
		switch {
		case moves == maxMoves:
			r.endLoop(fmt.Errorf("it has not finished after %d moves", maxMoves))
		case len(r.instance.Tasks) > 0 && r.instance.Tasks[0].Runaway:
			r.endLoop(errors.New(r.instance.Tasks[0].Error))
		case effects.Job != nil && r.mayBeOutOfOrder(effects.Job):
		case effects.Job != nil:
			done = r.perform(ctx, effects.Job)
		case len(r.calls) > 0:
			done = r.finishCall(ctx)
		case r.wait(ctx, effects.Due):
		case r.instance.Status.Finished():
			r.deliverLateCalls(ctx)
			return
		case r.instance.Status != core.Stuck || r.atDeadEnd():
			r.violation = r.whyWaiting()
		case r.unhandledRejection():
			r.violation = errors.New("it is going forward, and a rejection has left it stuck")
		case r.retries == r.injected:
			r.violation = errors.New("it is stuck, and a retry cannot help")
		default:
			r.retries++
			clear(r.lasting)
			r.post(core.Mail{Trigger: core.Trigger{Kind: core.OnRetry}, Reason: "by an operator, with the faults fixed"})
		}
	}
}

func (r *run) endLoop(violation error) {
	r.violation, r.endless = violation, true
	r.lines = append(r.lines[:min(len(r.lines), 50)], "…")
}

func (r *run) atDeadEnd() bool {
	return slices.ContainsFunc(r.instance.Tasks, func(t core.Task) bool { return t.Trigger.Kind == core.OnReenter })
}

func (r *run) next(done *core.Result) (effects core.Effects) {
	if !r.started {
		return effects
	}
	r.instance, effects = r.definition.Next(r.instance, core.Input{Now: r.now, Done: done, Leased: len(r.calls) > 0})
	r.noteBranches()
	for _, entry := range effects.History {
		r.log(entry.String())
	}
	for _, id := range effects.Revokes {
		r.sendFollowUp(id, revoke, r.now)
	}
	return effects
}

// wait lets the next thing happen: a message arrives, or the clock reaches due.
// It reports false if there is nothing.
func (r *run) wait(ctx context.Context, due time.Time) bool {
	r.sortInFlight()
	if len(r.inFlight) == 0 || !due.IsZero() && due.Before(r.inFlight[0].at) {
		r.advanceClock(due)
		return !due.IsZero()
	}
	f := r.inFlight[0]
	r.inFlight = r.inFlight[1:]
	r.advanceClock(f.at)
	r.deliver(ctx, f)
	return true
}

func (r *run) advanceClock(t time.Time) {
	if t.After(r.now) {
		r.now = t
	}
}

// unhandledRejection reports whether a machine is stuck on a rejection that no state handles.
// A retry would hide that, since the rejection was only injected.
func (r *run) unhandledRejection() bool {
	return !r.instance.Compensating && slices.ContainsFunc(r.instance.Tasks, func(t core.Task) bool {
		return t.Stuck && t.Rejected && t.Trigger.Kind == core.OnRejected
	})
}

func (r *run) whyWaiting() error {
	var kept []string
	for _, m := range r.instance.Mail {
		kept = append(kept, m.String())
	}
	if len(kept) > 0 {
		return fmt.Errorf("it waits for ever at %q, which does not act on %q", r.instance.State, kept)
	}
	return fmt.Errorf("it waits for ever at %q, with no timeout", r.instance.State)
}

// guard runs a user's code. In production a panic is one more failure, but here
// it is a finding.
func (r *run) guard(name string, code func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%s panicked: %v", name, cause)
			r.violation = err
			if r.tx == nil {
				r.violation = fmt.Errorf("%w (if it uses its transaction, set Config.DB)", err)
			}
		}
	}()
	return code()
}

// mayBeOutOfOrder reports whether the core chose a job before it knew the order of some new
// branches. It then only needs to be asked again.
func (r *run) mayBeOutOfOrder(job *core.Job) bool { return r.reordered && job.Kind != core.Call }
