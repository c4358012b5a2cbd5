package core

import (
	"slices"

	"github.com/google/uuid"
)

// beginNextTask begins the next step or elements, or the next compensations.
func (s steps) beginNextTask() {
	if s.Compensating {
		s.beginUndos()
		return
	}
	if len(s.Fans) > 0 {
		s.beginBranches(&s.def.Steps[len(s.Passed)-1])
	}
	if step := s.upcoming(); step != nil && len(s.Tasks) == 0 {
		s.Tasks = append(s.Tasks, Task{Name: step.Name})
		s.Pivoted = s.Pivoted || step.Pivot
		if s.Pivoted {
			delete(s.Timers, deadlineTimer)
		}
	}
}

func (s steps) beginUndos() {
	for len(s.Passed) > 0 {
		last := len(s.Passed) - 1
		step := &s.def.Steps[last]
		// A compensation makes way for those of the step before once it has been sent or has failed.
		inTheWay := func(t Task) bool {
			return !t.undoes() || !step.has(&t) && (s.def.Strict || t.Message == uuid.Nil && t.Failures == 0 && !t.Stuck)
		}
		if slices.ContainsFunc(s.Tasks, inTheWay) || step.Plan != nil && !s.undoBranches(step) {
			return
		}
		if step.Plan == nil && step.Undo.Kind != "" {
			s.Tasks = append(s.Tasks, Task{Name: UndoName(step.Name)})
		}
		s.Passed = s.Passed[:last]
	}
}

// dropEvents ignores the events that no step is left to wait for.
func (s steps) dropEvents() {
	for _, m := range s.pick(func(m *Mail) bool { return m.Kind == OnEvent }) {
		later := slices.ContainsFunc(s.def.Steps[len(s.Passed):], func(step Step) bool { return step.awaits(m.Name) })
		now := slices.ContainsFunc(s.Tasks, func(t Task) bool { return s.step(&t).awaits(m.Name) })
		if s.Compensating || !later && !now {
			s.ignore(m, "no step is left to wait for it")
		}
	}
}

// schedule asks for the next job, and updates the state and status.
func (s steps) schedule() {
	// A call ends the round, so the other branches are set going first.
	isLast := func(t *Task) bool { return t.Branch != "" && s.action(t).Kind == Call }
	// Calls that have met a conflict take turns. Otherwise all but one would meet another, each time.
	rerunning := slices.ContainsFunc(s.Tasks, func(t Task) bool { return t.Conflicted && t.Calling })
	for _, last := range []bool{false, true} {
		for i := range s.Tasks {
			if t := &s.Tasks[i]; !t.Calling && isLast(t) == last && (!t.Conflicted || !rerunning) {
				s.scheduleTask(t)
			}
		}
	}
	for _, at := range s.Timers {
		s.wake(at)
	}

	var final Status
	switch {
	case len(s.Tasks) > 0 && s.Tasks[0].Branch != "":
		s.State = s.stateOfBranch(&s.Tasks[0])
	case len(s.Tasks) > 0:
		s.State = s.Tasks[0].Name
	case s.Compensating:
		final, s.State = Compensated, string(Compensated)
	default:
		final, s.State = Completed, string(Completed)
	}
	s.updateStatus(final)
}

func (s steps) scheduleTask(t *Task) {
	step, action := s.step(t), s.action(t)
	job := Job{Kind: action.Kind, Run: action.Run}
	switch {
	case s.plans(t):
		job = Job{Run: step.Plan}
	case action.Kind == Local || action.Kind == Call:
		job.Timeout = step.Timeout
		if t.undoes() {
			job.Timeout = step.UndoTimeout
		}
	case action.Kind == Await || t.Message != uuid.Nil:
		if s.Job != nil && step.Timeout == 0 {
			return
		}
		m := s.awaited(t)
		if m == nil {
			s.limitWait(t)
			return
		}
		job.Run, job.Mail = action.Receive, *m
	}
	s.requestJob(t, job)
}

// limitWait starts the timeout of a step that waits. A compensation has none,
// as there would be nothing better to do than to ask again.
func (s steps) limitWait(t *Task) {
	limit := s.step(t).Timeout
	if _, set := s.Timers[t.timeoutTimer()]; limit == 0 || set || s.Compensating || t.Stuck {
		return
	}
	if command := s.command(t.Message); command == nil || !command.Revoked {
		s.setTimer(t.timeoutTimer(), s.in.Now.Add(limit))
	}
}
