package core

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/amends/amends/message"
)

// states is the logic of a state machine. It handles one trigger at a time: a cancel first, and
// the others in the order in which they occurred.
//
// A transition is stored as a task only when it fails, and no other
// trigger is handled until that task ends.
type states struct{ *change }

func (s states) begin() {
	s.State = s.def.States[0].Name
	start := Trigger{Kind: OnStart}
	s.Tasks = []Task{{Name: start.String(), Trigger: start}}
}

func (s states) mismatch() string {
	if s.def.state(s.State) == nil {
		return fmt.Sprintf("there is no longer a state %q", s.State)
	}
	return ""
}

func (s states) current() *State { return s.def.state(s.State) }

func (s states) advance() {
	if s.in.Done != nil {
		s.finish(s.in.Done)
	}
	s.applyOperatorRequests(s.skip)
	s.discardRoutineMail()
	if len(s.Tasks) > 0 && s.Tasks[0].Runaway && s.cancelWaits() {
		s.Tasks = nil
	}
	if len(s.Tasks) == 0 {
		s.dropUnhandled()
	}
	s.schedule()
	s.checkDeadEnd()
	s.updateStatus(s.current().Status)
}

// cause returns the mail that a task handles, or nil for a timer or the start.
func (s states) cause(t *Task) *Mail {
	return find(s.Mail, func(m *Mail) bool { return m.Trigger == t.Trigger })
}

// timer returns the name of a trigger's timer, or "" if it is not one.
func timer(trigger Trigger) string {
	switch trigger.Kind {
	case OnTimer:
		return trigger.Name
	case OnTimeout:
		return TimeoutTimer
	default:
		return ""
	}
}

func timerTrigger(name string) Trigger {
	if name == TimeoutTimer {
		return Trigger{Kind: OnTimeout}
	}
	return Trigger{OnTimer, name}
}

func (s states) skip(t *Task) {
	if m := s.cause(t); m != nil {
		s.read(*m)
	}
	delete(s.Timers, timer(t.Trigger))
	if t.Trigger.Kind == OnStart {
		s.enter(s.State, t.Name)
	}
	s.Tasks = nil
}

func (s states) finish(r *Result) {
	s.Tasks = []Task{r.Job.Task}
	switch t := &s.Tasks[0]; r.Outcome {
	case Done:
		entry := Entry{Subject: t.Name, What: WasDone, Message: r.Job.Mail.Message}
		if r.State != "" {
			entry.What, entry.Detail = WasMoved, r.State
		}
		s.note(entry)
		delete(s.Timers, timer(t.Trigger))
		s.applyOutput(r)
		s.countChain(r)
		if r.State != "" {
			s.enter(r.State, strings.TrimSuffix(t.Name+": "+r.Job.Mail.Reason, ": "))
		}
		s.Tasks = nil
	case Rejected, Unreadable, Crashed:
		s.setStuck(t, r.Error)
	case Postponed:
		s.postpone(t, r)
	case Failed:
		if !s.fail(t, r.Error, s.def.Retry) || r.Final {
			s.setStuck(t, outOfAttempts(t))
		}
	case Interrupted, Overdue:
	}
}

func (s states) enter(name, why string) {
	s.State = name
	delete(s.Timers, TimeoutTimer)
	if t := s.current().transition(Trigger{Kind: OnTimeout}); t != nil {
		s.setTimer(TimeoutTimer, s.in.Now.Add(t.After))
	}
	if !s.Compensating && s.current().Status.undoing() {
		s.recordCompensating(why)
		s.Chain = 0
	}
}

func (s Status) undoing() bool { return s == Compensating || s == Compensated }

// dropUnhandled drops the timers and mail that neither this state nor a later one acts on. An
// unwanted verdict makes the saga stuck instead: dropping it would lose a rejection, or an
// effect that was meant to be revoked.
func (s states) dropUnhandled() {
	maps.DeleteFunc(s.Timers, func(name string, _ time.Time) bool { return !s.def.mayHandle(s.current(), timerTrigger(name)) })
	for _, m := range s.pick(func(m *Mail) bool { return !s.def.mayHandle(s.current(), m.Trigger) }) {
		switch {
		case !m.verdict():
			s.ignore(m, fmt.Sprintf("no state from %q on acts on it", s.State))
		case s.command(m.Message).Revoked == (m.Kind == OnRejected):
			s.read(m)
			s.note(Entry{Subject: m.Name, What: What(m.Kind), Detail: m.Reason, Message: m.Message})
		default:
			s.Tasks = []Task{{Name: m.String(), Trigger: m.Trigger, Message: m.Message, Rejected: m.Kind == OnRejected}}
			s.setStuck(&s.Tasks[0], unhandledReason(&m, s.State))
			return
		}
	}
}

func unhandledReason(m *Mail, state string) string {
	if m.Kind == OnRejected {
		return fmt.Sprintf("%s; no state from %q on acts on the rejection", m.Reason, state)
	}
	return fmt.Sprintf("it was applied before its revoke, and no state from %q on acts on that", state)
}

func (s states) schedule() {
	t := find(s.Tasks, func(*Task) bool { return true })
	if t == nil {
		t = s.earliest()
	}
	if t == nil {
		return
	}
	job := Job{Kind: Local}
	if m := s.cause(t); m != nil {
		job.Mail = *m
		if command := s.command(m.Message); command != nil {
			job.Label = command.Label
		}
	}
	limit := cmp.Or(s.def.MaxChain, defaultMaxChain)
	switch transition := s.current().transition(t.Trigger); {
	case t.Stuck:
		return
	case t.Trigger.Kind == OnStart:
		job.Run = s.def.Start
	case t.Trigger.Kind == OnReenter:
		job.Run = s.current().Reenter
	case s.Chain > limit && s.chains(t.Trigger):
		s.Tasks = []Task{{Name: t.Name, Trigger: t.Trigger, Runaway: true}}
		s.setStuck(&s.Tasks[0], fmt.Sprintf("it seems to be in a loop at %q: it has sent %d commands in answer to its own verdicts "+
			"and timers, and its MaxChain is %d", s.State, s.Chain, limit))
		return
	case transition != nil:
		job.Run = transition.Run
	case t.Round > 0:
		job.Run = sendAgain
	default:
		s.setStuck(t, unhandledReason(&job.Mail, s.State))
		return
	}
	s.requestJob(t, job)
}

// earliest returns a task for the first trigger to have occurred that the state
// acts on. With none, it makes the instance due at its next timer.
func (s states) earliest() *Task {
	if s.cancelWaits() {
		cancel := Trigger{Kind: OnCancel}
		return &Task{Name: cancel.String(), Trigger: cancel}
	}
	var first Trigger
	var when time.Time
	consider := func(trigger Trigger, at time.Time) {
		if s.current().transition(trigger) != nil && (first.Kind == "" || at.Before(when)) {
			first, when = trigger, at
		}
	}
	if m := find(s.Mail, func(m *Mail) bool { return s.current().transition(m.Trigger) != nil }); m != nil {
		consider(m.Trigger, m.Time)
	}
	for _, name := range slices.Sorted(maps.Keys(s.Timers)) {
		consider(timerTrigger(name), s.Timers[name])
	}
	if first.Kind == "" {
		return nil
	}
	if timer(first) != "" && when.After(s.in.Now) {
		s.wake(when)
		return nil
	}
	return &Task{Name: first.String(), Trigger: first}
}

// sendAgain is an operator's retry of a rejected command: a new message.
func sendAgain(_ context.Context, env Env) (Output, error) {
	m := env.Job.Mail
	return Output{Data: env.Data, Sends: []Send{{Consumer: m.Consumer, Label: env.Job.Label, Message: message.Message{Type: m.Name, Payload: m.Payload}}}}, nil
}

// cancelWaits reports whether there is a cancel that the current state acts on.
func (s states) cancelWaits() bool {
	cancel := Trigger{Kind: OnCancel}
	return s.current().transition(cancel) != nil && s.cause(&Task{Trigger: cancel}) != nil
}

const defaultMaxChain = 1000

// chains reports whether a trigger continues a chain. A timer that finds every command
// answered begins a new one, so a machine may poll or bill for ever.
func (s states) chains(trigger Trigger) bool {
	return trigger.Kind == OnApplied || trigger.Kind == OnRejected || timer(trigger) != "" && len(s.Commands) > 0
}

// countChain runs after a transition's output has been applied.
func (s states) countChain(r *Result) {
	sent := 0
	for _, send := range r.Sends {
		if send.Consumer != "" {
			sent++
		}
	}
	s.Chain += sent
	trigger := r.Job.Task.Trigger
	if !s.chains(trigger) || timer(trigger) != "" && len(s.Commands) == sent {
		s.Chain = 0
	}
}

// checkDeadEnd makes a machine stuck if nothing can ever move it.
func (s states) checkDeadEnd() {
	state := s.current()
	fromOutside := func(t Transition) bool { return t.Trigger.Kind == OnEvent || t.Trigger.Kind == OnCancel }
	if s.Job != nil || !s.Due.IsZero() || len(s.Tasks)+len(s.Commands) > 0 ||
		state.Status.Finished() || slices.ContainsFunc(state.Transitions, fromOutside) {
		return
	}
	reenter := Trigger{OnReenter, s.State}
	s.Tasks = []Task{{Name: reenter.String(), Trigger: reenter}}
	s.setStuck(&s.Tasks[0], fmt.Sprintf("nothing can move it from %q: no command or timer is outstanding, "+
		"and the state acts on no event. A retry enters the state again", s.State))
}
