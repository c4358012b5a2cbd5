package core

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
)

// steps is the logic of a saga of steps. Going forward it has one task. Once it has decided to
// compensate, that task must first end, with a known or a doubtful outcome. Only then do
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
		if s.step(t) == nil || s.action(t).Kind == "" || !t.undoes() && s.step(t) != s.upcoming() {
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
	if t := find(s.Tasks, func(t *Task) bool { return t.Calling }); t != nil {
		if done != nil && done.Outcome == Overdue {
			s.countOverdue(t, done.Error)
			return
		}
		s.finish(t, cmp.Or(done, &Result{Outcome: Interrupted, Error: "its process was lost"}))
	}
	s.discardRoutineMail()
	s.handleRejections()
	s.handleTimeout()
	s.beginNextTask()
	s.dropEvents()
	s.schedule()
}

func (s steps) step(t *Task) *Step {
	name := strings.TrimPrefix(t.Name, undoPrefix)
	return find(s.def.Steps, func(step *Step) bool { return step.Name == name })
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

// forward returns the task that is not a compensation, or nil.
func (s steps) forward() *Task { return find(s.Tasks, func(t *Task) bool { return !t.undoes() }) }

// awaited returns the mail that a task waits for, or nil if it has not come.
func (s steps) awaited(t *Task) *Mail {
	action := s.action(t)
	limit, limited := s.Timers[TimeoutTimer]
	return find(s.Mail, func(m *Mail) bool {
		if action.Kind == Await {
			return m.Trigger == Trigger{OnEvent, action.Type} && (!limited || !m.Time.After(limit))
		}
		return m.verdict() && m.Message == t.Message
	})
}

func (s steps) handleCancel() {
	for _, m := range s.pick(func(m *Mail) bool { return m.Kind == OnCancel }) {
		switch {
		case s.Compensating:
			s.ignore(m, "the saga has turned round already")
		case s.Pivoted:
			s.ignore(m, "the pivot has begun")
		default:
			s.read(m)
			s.compensate(strings.TrimSuffix("cancelled: "+m.Reason, ": "))
		}
	}
	if s.timerDue(deadlineTimer) {
		s.compensate("the deadline passed")
	}
}

// compensate decides to compensate, and stops the step in progress as far as it can.
func (s steps) compensate(reason string) {
	if !s.Compensating {
		s.recordCompensating(reason)
		s.Timers = nil
	}
	switch t := s.forward(); {
	case t == nil || t.Calling:
	case t.Message != uuid.Nil:
		if s.awaited(t) == nil {
			s.revoke(s.command(t.Message))
		}
	case t.InDoubt:
		s.pass(t)
	default:
		s.end(t)
	}
}

// pass ends a task that took effect, or may have.
func (s steps) pass(t *Task) {
	if !t.undoes() {
		s.Passed = append(s.Passed, t.Name)
		delete(s.Timers, TimeoutTimer)
	}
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
}

func (s steps) finish(t *Task, r *Result) {
	t.InDoubt = t.InDoubt || t.Calling && (r.Outcome == Failed || r.Outcome == Interrupted || r.Outcome == Crashed)
	// Only an overdue call is both in progress and stuck.
	spentOverdue := t.Calling && t.Stuck
	t.Calling, t.Stuck = false, false
	switch r.Outcome {
	case Done:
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
		s.compensate(s.Reason)
	}
}

// giveUp starts to compensate because of a task, or makes the saga stuck if it cannot
// compensate. An applied command cannot be compensated until its result has been handled.
func (s steps) giveUp(t *Task, cause string) {
	if t.undoes() || s.Pivoted || t.Message != uuid.Nil {
		s.setStuck(t, cause)
		return
	}
	s.compensate(t.Name + " " + cause)
}

func (s steps) reject(t *Task, reason string) {
	s.noteTask(t, WasRejected, reason)
	// An applied verdict is kept, even if the code that handles its result rejects it.
	if m := s.awaited(t); m != nil && m.Kind != OnApplied {
		s.read(*m)
		t.Message = uuid.Nil
	}
	if !t.undoes() {
		delete(s.Timers, TimeoutTimer)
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

func (s steps) handleTimeout() {
	t := s.forward()
	if t == nil || !s.timerDue(TimeoutTimer) {
		return
	}
	inTime := s.awaited(t) != nil
	delete(s.Timers, TimeoutTimer)
	if inTime {
		return
	}
	s.noteTask(t, WasTimedOut, "")
	switch {
	case t.Message == uuid.Nil:
		s.giveUp(t, "timed out")
	case s.Pivoted:
		// The verdict will say which way to go.
		s.revoke(s.command(t.Message))
	default:
		s.compensate(t.Name + " timed out")
	}
}

// beginNextTask begins the next step, or the next compensation.
func (s steps) beginNextTask() {
	if !s.Compensating {
		if step := s.upcoming(); step != nil && len(s.Tasks) == 0 {
			s.Tasks = append(s.Tasks, Task{Name: step.Name})
			s.Pivoted = s.Pivoted || step.Pivot
			if s.Pivoted {
				delete(s.Timers, deadlineTimer)
			}
		}
		return
	}
	// A compensation makes way for the next once it has been sent or has failed.
	inTheWay := func(t Task) bool {
		return s.def.Strict || !t.undoes() || t.Message == uuid.Nil && t.Failures == 0 && !t.Stuck
	}
	for len(s.Passed) > 0 && !slices.ContainsFunc(s.Tasks, inTheWay) {
		last := len(s.Passed) - 1
		if step := &s.def.Steps[last]; step.Undo.Kind != "" {
			s.Tasks = append(s.Tasks, Task{Name: UndoName(step.Name)})
		}
		s.Passed = s.Passed[:last]
	}
}

// dropEvents ignores the events that no step is left to wait for.
func (s steps) dropEvents() {
	for _, m := range s.pick(func(m *Mail) bool { return m.Kind == OnEvent }) {
		awaits := func(step Step) bool { return step.Do.Kind == Await && step.Do.Type == m.Name }
		if s.Compensating || !slices.ContainsFunc(s.def.Steps[len(s.Passed):], awaits) {
			s.ignore(m, "no step is left to wait for it")
		}
	}
}

// schedule asks for the next job, and updates the state and status.
func (s steps) schedule() {
	for i := range s.Tasks {
		t := &s.Tasks[i]
		step, action := s.step(t), s.action(t)
		job := Job{Kind: action.Kind, Run: action.Run}
		switch m := s.awaited(t); {
		case action.Kind == Local || action.Kind == Call:
			job.Timeout = step.Timeout
			if t.undoes() {
				job.Timeout = step.UndoTimeout
			}
		case m != nil:
			job.Run, job.Mail = action.Receive, *m
		case action.Kind == Await || t.Message != uuid.Nil:
			s.limitWait(t)
			continue
		}
		s.requestJob(t, job)
	}
	for _, at := range s.Timers {
		s.wake(at)
	}

	var final Status
	switch {
	case len(s.Tasks) > 0:
		s.State = s.Tasks[0].Name
	case s.Compensating:
		final, s.State = Compensated, string(Compensated)
	default:
		final, s.State = Completed, string(Completed)
	}
	s.updateStatus(final)
}

// limitWait starts the timeout of a step that waits. A compensation has none,
// as there would be nothing better to do than to ask again.
func (s steps) limitWait(t *Task) {
	_, set := s.Timers[TimeoutTimer]
	command := s.command(t.Message)
	if limit := s.step(t).Timeout; limit > 0 && !set && !s.Compensating && !t.Stuck && (command == nil || !command.Revoked) {
		s.setTimer(TimeoutTimer, s.in.Now.Add(limit))
	}
}
