package core

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
)

// steps is the logic of a saga of steps. Going forward it has the tasks of one step. Once it
// has decided to compensate, those must first end, with a known or a doubtful outcome. Only then do
// compensations begin, so an undo never overtakes its action.
type steps struct{ *change }

func (s steps) begin() {
	if s.def.Deadline > 0 {
		s.setTimer(deadlineTimer, cmp.Or(s.StartTime, s.in.Now).Add(s.def.Deadline))
	}
}

func (s steps) mismatch() string {
	for i, name := range s.Passed {
		if i >= len(s.def.Steps) || s.def.Steps[i].Name != name {
			return fmt.Sprintf("step %d is no longer %q", i+1, name)
		}
	}
	for i := range s.Tasks {
		t := &s.Tasks[i]
		if s.step(t) == nil || !s.plans(t) && s.action(t).Kind == "" || !t.undoes() && t.Branch == "" && s.step(t) != s.upcoming() {
			return fmt.Sprintf("%q is no longer where it was", t.Name)
		}
	}
	return ""
}

func (s steps) advance() {
	done := s.in.Done
	if done != nil && done.Job.Kind != Call {
		s.finish(s.task(done.Job.Task.Name), done)
	}
	// A cancel that came during a call takes effect even if that was the last step.
	s.handleCancel()
	s.applyOperatorRequests(s.skip)
	if overdue := s.finishCalls(done); overdue {
		return
	}
	s.discardRoutineMail()
	s.handleRejections()
	s.handleTimeouts()
	s.beginNextTask()
	s.dropEvents()
	s.schedule()
}

// finishCalls applies a call's result, or ends the calls that were lost. A result that
// names no task is that of every call. It reports whether the result is only that a call is overdue.
func (s steps) finishCalls(done *Result) (overdue bool) {
	if done == nil && !s.in.Leased {
		done = &Result{Job: &Job{Kind: Call}, Outcome: Interrupted, Error: "its process was lost"}
	}
	for _, name := range s.names(func(t *Task) bool { return t.Calling }) {
		switch {
		case done == nil || done.Job.Task.Name != "" && done.Job.Task.Name != name:
			s.KeepLease = true
		case done.Outcome == Overdue:
			s.countOverdue(s.task(name), done.Error)
			return true
		default:
			s.finishCall(s.task(name), *done)
		}
	}
	return false
}

// finishCall merges a call's result with the changes that other branches made while it ran. If
// they conflict, the call runs again on the new data, with the same idempotency key.
func (s steps) finishCall(t *Task, r Result) {
	t.Conflicted = false
	if r.Outcome == Done {
		data, merged := merge(r.Job.Data, s.Data, r.Data)
		r.Data, t.Conflicted = data, !merged
	}
	if t.Conflicted {
		r = Result{Job: r.Job, Outcome: Interrupted, Error: "another branch changed the same data while it ran"}
	}
	s.finish(t, &r)
}

// names returns the names of some tasks, which stay valid as other tasks end.
func (s steps) names(is func(*Task) bool) (names []string) {
	for i := range s.Tasks {
		if is(&s.Tasks[i]) {
			names = append(names, s.Tasks[i].Name)
		}
	}
	return names
}

func (s steps) step(t *Task) *Step {
	name := cmp.Or(t.Branch, strings.TrimPrefix(t.Name, undoPrefix))
	named := func(step *Step) bool { return step.Name == name }
	for i := range s.def.Steps {
		if branch := find(s.def.Steps[i].Parallel, named); branch != nil {
			return branch
		}
	}
	return find(s.def.Steps, named)
}

func (s steps) action(t *Task) *Action {
	if t.undoes() {
		return &s.step(t).Undo
	}
	return &s.step(t).Do
}

// upcoming returns the first step that has not passed, or nil.
func (s steps) upcoming() *Step {
	if len(s.Passed) == len(s.def.Steps) {
		return nil
	}
	return &s.def.Steps[len(s.Passed)]
}

// awaited returns the mail that a task waits for, or nil if it has not come.
func (s steps) awaited(t *Task) *Mail {
	if t.Message != uuid.Nil {
		return find(s.Mail, func(m *Mail) bool { return m.Message == t.Message && m.verdict() })
	}
	action := s.action(t)
	if action.Kind != Await || s.plans(t) {
		return nil
	}
	limit, limited := s.Timers[t.timeoutTimer()]
	return find(s.Mail, func(m *Mail) bool {
		return m.Trigger == Trigger{OnEvent, action.Type} && (!limited || !m.Time.After(limit))
	})
}

func (s steps) handleCancel() {
	for _, m := range s.pick(func(m *Mail) bool { return m.Kind == OnCancel }) {
		switch {
		case s.Compensating:
			s.ignore(m, "the saga is already compensating")
		case s.Pivoted:
			s.ignore(m, "the pivot has begun")
		default:
			s.read(m)
			s.compensate(strings.TrimSuffix("cancelled: "+m.Reason, ": "))
		}
	}
	if !s.Compensating && s.timerDue(deadlineTimer) {
		s.compensate("the deadline passed")
	}
}

// compensate decides to compensate, and stops the actions in progress.
func (s steps) compensate(reason string) {
	s.recordCompensating(reason)
	s.Timers = nil
	for _, name := range s.names(func(t *Task) bool { return !t.undoes() }) {
		s.stop(s.task(name))
	}
}

// stop ends an action as far as it can, once the saga is compensating.
func (s steps) stop(t *Task) {
	switch {
	case t.Calling:
	case t.Conflicted: // It took effect, and runs again so that its undo has the result.
	case t.Message != uuid.Nil:
		if s.awaited(t) == nil {
			s.revoke(s.command(t.Message), t.branchName())
		}
	case t.InDoubt:
		s.pass(t)
	default:
		if fan := s.fan(t.Branch); fan != nil {
			fan.NoEffect = append(slices.Clip(fan.NoEffect), t.Element)
		}
		s.end(t)
	}
}

// pass ends a task that took effect, or may have.
func (s steps) pass(t *Task) {
	if !t.undoes() && t.Branch == "" {
		s.Passed = append(s.Passed, t.Name)
	}
	delete(s.Timers, t.timeoutTimer())
	s.end(t)
}

func (s steps) skip(t *Task) {
	if m := s.awaited(t); m != nil {
		s.read(*m)
	}
	s.pass(t)
}

func (s steps) policy(t *Task) Retry {
	if t.undoes() {
		return s.step(t).UndoRetry
	}
	return s.step(t).Retry
}

// countOverdue counts a failure for a call that has not returned. Neither a retry
// nor a compensation may run beside that call, so once the attempts run out the
// saga is stuck until the call ends.
func (s steps) countOverdue(t *Task, cause string) {
	if !t.Stuck && !s.fail(t, cause, s.policy(t)) {
		s.setStuck(t, outOfAttempts(t))
	}
	s.KeepLease = true
	s.updateStatus("")
	if len(s.Tasks) > 1 {
		s.wake(s.in.Now) // This move has not looked at the other branches.
	}
}

func (s steps) finish(t *Task, r *Result) {
	t.InDoubt = t.InDoubt || t.Calling && (r.Outcome == Failed || r.Outcome == Interrupted || r.Outcome == Crashed)
	// Only an overdue call is both in progress and stuck.
	spentOverdue := t.Calling && t.Stuck
	t.Calling, t.Stuck = false, false
	switch r.Outcome {
	case Done:
		if s.plans(t) {
			s.finishPlan(t, r.Counts)
			return
		}
		s.applyOutput(r)
		if len(r.Sends) > 0 {
			t.Message, t.Failures, t.Error, t.RetryTime = r.Sends[0].ID, 0, "", time.Time{}
			return
		}
		s.noteTask(t, WasDone, "")
		s.pass(t)
		return
	case Rejected:
		s.reject(t, r.Error)
		return
	case Unreadable, Crashed:
		s.setStuck(t, r.Error)
	case Interrupted:
		s.noteTask(t, WasInterrupted, r.Error)
		if spentOverdue {
			s.giveUp(t, t.Error)
			return
		}
	case Postponed:
		s.postpone(t, r)
	case Failed, Overdue:
		if !s.fail(t, r.Error, s.policy(t)) || r.Final {
			s.giveUp(t, outOfAttempts(t))
			return
		}
	}
	if s.Compensating && !t.undoes() {
		s.stop(t)
	}
}

// giveUp starts to compensate because of a task, or makes the saga stuck if it cannot
// compensate. An applied command cannot be compensated until its result has been handled.
func (s steps) giveUp(t *Task, cause string) {
	switch {
	case t.undoes() || s.Pivoted || t.Message != uuid.Nil:
		s.setStuck(t, cause)
	case s.Compensating:
		s.stop(t)
	default:
		s.compensate(t.Name + " " + cause)
	}
}

func (s steps) reject(t *Task, reason string) {
	s.noteTask(t, WasRejected, reason)
	// An applied verdict is kept, even if the code that handles its result rejects it.
	if m := s.awaited(t); m != nil && m.Kind != OnApplied {
		s.read(*m)
		t.Message = uuid.Nil
	}
	if !t.undoes() {
		delete(s.Timers, t.timeoutTimer())
		s.Pivoted = s.Pivoted && (!s.step(t).Pivot || t.Message != uuid.Nil)
	}
	t.Rejected = true
	s.giveUp(t, "was rejected: "+reason)
}

func (s steps) handleRejections() {
	for _, m := range s.pick(func(m *Mail) bool { return m.Kind == OnRejected }) {
		s.reject(find(s.Tasks, func(t *Task) bool { return t.Message == m.Message }), m.Reason)
	}
}

func (s steps) handleTimeouts() {
	for _, name := range s.names(func(t *Task) bool { return len(s.Timers) > 0 && s.timerDue(t.timeoutTimer()) }) {
		if !s.Compensating {
			s.timeOut(s.task(name))
		}
	}
}

func (s steps) timeOut(t *Task) {
	inTime := s.awaited(t) != nil
	delete(s.Timers, t.timeoutTimer())
	if inTime {
		return
	}
	s.noteTask(t, WasTimedOut, "")
	switch {
	case t.Message == uuid.Nil:
		s.giveUp(t, "timed out")
	case s.Pivoted:
		// The verdict will say which way to go.
		s.revoke(s.command(t.Message), t.branchName())
	default:
		s.compensate(t.Name + " timed out")
	}
}
