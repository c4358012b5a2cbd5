package core

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
)

// steps is the machine that a list of steps makes. Going forward it has one
// task. Once it has turned round, that task is first brought to a known or
// doubtful end, and only then do compensations begin: an undo never overtakes
// its action.
type steps struct{ *change }

func (s steps) begin() {
	if s.def.Deadline > 0 {
		s.setTimer(deadlineTimer, cmp.Or(s.StartTime, s.in.Now).Add(s.def.Deadline))
	}
}

func (s steps) misfit() string {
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
	// A cancel that came during a call is heeded even if that was the last step.
	s.heedCancel()
	s.obey(s.skip)
	if t := find(s.Tasks, func(t *Task) bool { return t.Calling }); t != nil {
		if done != nil && done.Outcome == Overdue {
			s.countOverdue(t, done.Error)
			return
		}
		s.finish(t, cmp.Or(done, &Result{Outcome: Interrupted, Error: "its process was lost"}))
	}
	s.sortMail()
	s.hearRejections()
	s.heedTimeout()
	s.open()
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

func (s steps) heedCancel() {
	for _, m := range s.pick(func(m *Mail) bool { return m.Kind == OnCancel }) {
		switch {
		case s.Turned:
			s.ignore(m, "the saga has turned round already")
		case s.Pivoted:
			s.ignore(m, "the pivot has begun")
		default:
			s.read(m)
			s.turnRound(strings.TrimSuffix("cancelled: "+m.Reason, ": "))
		}
	}
	if s.rung(deadlineTimer) {
		s.turnRound("the deadline passed")
	}
}

// turnRound decides to compensate, and stops the step in hand as far as it can.
func (s steps) turnRound(reason string) {
	if !s.Turned {
		s.turn(reason)
		s.Timers = nil
	}
	switch t := s.forward(); {
	case t == nil || t.Calling:
	case t.Message != uuid.Nil:
		if s.awaited(t) == nil {
			s.revoke(s.command(t.Message))
		}
	case t.Doubt:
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
// nor a compensation may run beside that call, so once the attempts are spent the
// saga is stuck until the call ends.
func (s steps) countOverdue(t *Task, cause string) {
	if !t.Stuck && !s.fail(t, cause, s.policy(t)) {
		s.stick(t, spent(t))
	}
	s.KeepLease = true
	s.conclude("")
}

func (s steps) finish(t *Task, r *Result) {
	t.Doubt = t.Doubt || t.Calling && (r.Outcome == Failed || r.Outcome == Interrupted || r.Outcome == Crashed)
	// Only an overdue call is both out and stuck.
	spentOverdue := t.Calling && t.Stuck
	t.Calling, t.Stuck = false, false
	switch r.Outcome {
	case Done:
		if s.carryOut(r); len(r.Sends) > 0 {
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
		s.stick(t, r.Error)
	case Interrupted:
		s.noteTask(t, WasCutOff, r.Error)
		if spentOverdue {
			s.giveUp(t, t.Error)
			return
		}
	case Failed, Overdue:
		if !s.fail(t, r.Error, s.policy(t)) {
			s.giveUp(t, spent(t))
			return
		}
	}
	if s.Turned && !t.undoes() {
		s.turnRound(s.Reason)
	}
}

// giveUp turns round because of a task, or where there is no way back is stuck.
// A command that is applied has none until its result has been taken in.
func (s steps) giveUp(t *Task, cause string) {
	if t.undoes() || s.Pivoted || t.Message != uuid.Nil {
		s.stick(t, cause)
		return
	}
	s.turnRound(t.Name + " " + cause)
}

func (s steps) reject(t *Task, reason string) {
	s.noteTask(t, WasRejected, reason)
	// A verdict that was applied stays, whatever the code that takes it in says.
	if m := s.awaited(t); m != nil && m.Kind != OnApplied {
		s.read(*m)
		t.Message = uuid.Nil
	}
	if !t.undoes() {
		delete(s.Timers, TimeoutTimer)
		s.Pivoted = s.Pivoted && (!s.step(t).Pivot || t.Message != uuid.Nil)
	}
	t.Refused = true
	s.giveUp(t, "was rejected: "+reason)
}

func (s steps) hearRejections() {
	for _, m := range s.pick(func(m *Mail) bool { return m.Kind == OnRejected }) {
		s.reject(find(s.Tasks, func(t *Task) bool { return t.Message == m.Message }), m.Reason)
	}
}

func (s steps) heedTimeout() {
	t := s.forward()
	if t == nil || !s.rung(TimeoutTimer) {
		return
	}
	inTime := s.awaited(t) != nil
	if delete(s.Timers, TimeoutTimer); inTime {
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
		s.turnRound(t.Name + " timed out")
	}
}

// open begins the next step, or the next compensation.
func (s steps) open() {
	if !s.Turned {
		if step := s.upcoming(); step != nil && len(s.Tasks) == 0 {
			s.Tasks = append(s.Tasks, Task{Name: step.Name})
			if s.Pivoted = s.Pivoted || step.Pivot; s.Pivoted {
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
		if s.Turned || !slices.ContainsFunc(s.def.Steps[len(s.Passed):], awaits) {
			s.ignore(m, "no step is left to wait for it")
		}
	}
}

// schedule asks for the next job, and says how the saga stands.
func (s steps) schedule() {
	for i := range s.Tasks {
		t := &s.Tasks[i]
		step, action := s.step(t), s.action(t)
		job := Job{Kind: action.Kind, Run: action.Run}
		switch m := s.awaited(t); {
		case action.Kind == Local || action.Kind == Call:
			if job.Timeout = step.Timeout; t.undoes() {
				job.Timeout = step.UndoTimeout
			}
		case m != nil:
			job.Run, job.Mail = action.Hear, *m
		case action.Kind == Await || t.Message != uuid.Nil:
			s.limitWait(t)
			continue
		}
		s.ask(t, job)
	}
	for _, at := range s.Timers {
		s.wake(at)
	}

	var final Status
	switch {
	case len(s.Tasks) > 0:
		s.State = s.Tasks[0].Name
	case s.Turned:
		final, s.State = Compensated, string(Compensated)
	default:
		final, s.State = Completed, string(Completed)
	}
	s.conclude(final)
}

// limitWait starts the timeout of a step that waits. A compensation has none,
// as there would be nothing better to do than to ask again.
func (s steps) limitWait(t *Task) {
	_, set := s.Timers[TimeoutTimer]
	command := s.command(t.Message)
	if limit := s.step(t).Timeout; limit > 0 && !set && !s.Turned && !t.Stuck && (command == nil || !command.Revoked) {
		s.setTimer(TimeoutTimer, s.in.Now.Add(limit))
	}
}
