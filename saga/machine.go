package saga

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/saga/internal/core"
)

// A Machine is a saga that events, verdicts and timers drive from state to state.
//
// It handles these triggers one at a time, in the order in which they occurred, except that a
// cancel goes first. A trigger that
// the current state does not handle is kept for a later state that does. If no later state can
// handle it, it is only recorded in the history. There are two exceptions, which make the saga
// stuck: an unhandled rejection, and a revoked command that was applied. The saga finishes in
// a final state, once every command that it sent has its verdict.
type Machine[D any] struct {
	Name string
	// Version is as for [Steps].
	Version int
	// States begin with the initial one.
	States []State[D]
	// Events says how the events that it acts on find their instance.
	Events []Event
	// Retry is for a transition that fails. When the attempts run out, or the transition returns
	// [Reject], the saga is stuck.
	Retry Retry
	// MaxChain stops a machine that is in a loop. An instance is stuck once it has sent more commands
	// than this in answer to its own verdicts and timers. The count restarts at an event, a cancel,
	// a retry, the start of compensation, and a timer that finds every command answered. The
	// default is 1,000.
	MaxChain int
}

// A State is a place where a machine waits.
type State[D any] struct {
	Name string
	// Status is the instance's status in this state: Running if zero, Compensating, or for a final
	// state Completed or Compensated.
	Status Status
	// Enter, if set, runs as the last part of each transition that leads here.
	Enter func(context.Context, *Turn[D]) error
	// Next lists the states that Enter may move on to, with [Turn.Goto].
	Next []string
	On   []Transition[D]
}

// A Transition is what a state does on one trigger. Its function may be nil, and
// then the data's type must be given, as in saga.On[Order](Paid, nil).
type Transition[D any] struct {
	trigger core.Trigger
	after   time.Duration
	to      []string
	run     func(context.Context, *Turn[D]) error
}

// To returns the transition leading to a state, or to one of the others if its
// function calls [Turn.Goto]. Without To, or after [Turn.Stay], the machine stays where it is.
func (t Transition[D]) To(state string, others ...string) Transition[D] {
	t.to = append([]string{state}, others...)
	return t
}

// On acts on an event, which [Machine.Events] must list.
func On[D, P, R any](t message.Type[P, R], run func(context.Context, *Turn[D], P) error) Transition[D] {
	return onMail(core.OnEvent, t.Name(), run, func(m *core.Mail, event *P) error { return wire.Unmarshal("event", m.Payload, event) })
}

// OnApplied acts on a command from [Turn.Send] that was applied. Here and in
// [OnRejected], [Turn.Label] tells which command it was, and the message's Key is not set.
func OnApplied[D, P, R any](t message.Type[P, R], run func(context.Context, *Turn[D], outbox.Applied[P, R]) error) Transition[D] {
	return onMail(core.OnApplied, t.Name(), run, func(m *core.Mail, a *outbox.Applied[P, R]) error {
		a.ID, a.Consumer = m.Message, m.Consumer
		return errors.Join(wire.Unmarshal("payload", m.Payload, &a.Payload), wire.Unmarshal("result", m.Result, &a.Result))
	})
}

// OnRejected acts on a command from [Turn.Send] that was rejected. One that goes
// dead is revoked, and so comes here too.
func OnRejected[D, P, R any](t message.Type[P, R], run func(context.Context, *Turn[D], outbox.Rejected[P]) error) Transition[D] {
	return onMail(core.OnRejected, t.Name(), run, func(m *core.Mail, r *outbox.Rejected[P]) error {
		r.ID, r.Consumer, r.Reason, r.Revoked = m.Message, m.Consumer, m.Reason, m.Revoked
		return wire.Unmarshal("payload", m.Payload, &r.Payload)
	})
}

func onMail[D, M any](kind core.TriggerKind, name string, run func(context.Context, *Turn[D], M) error, read func(*core.Mail, *M) error) Transition[D] {
	t := Transition[D]{trigger: core.Trigger{Kind: kind, Name: name}}
	if run != nil {
		t.run = func(ctx context.Context, turn *Turn[D]) error {
			var m M
			if err := read(turn.mail, &m); err != nil {
				return err
			}
			return run(ctx, turn, m)
		}
	}
	return t
}

// OnTimeout acts once the machine has been in the state for d.
func OnTimeout[D any](d time.Duration, run func(context.Context, *Turn[D]) error) Transition[D] {
	return Transition[D]{trigger: core.Trigger{Kind: core.OnTimeout}, after: d, run: run}
}

// OnTimer acts on a timer from [Turn.SetTimer], which outlasts states.
func OnTimer[D any](name string, run func(context.Context, *Turn[D]) error) Transition[D] {
	return Transition[D]{trigger: core.Trigger{Kind: core.OnTimer, Name: name}, run: run}
}

// OnCancel acts on [Engine.Cancel].
func OnCancel[D any](run func(context.Context, *Turn[D]) error) Transition[D] {
	return Transition[D]{trigger: core.Trigger{Kind: core.OnCancel}, run: run}
}

func (m Machine[D]) toCore() *core.Definition {
	d := &core.Definition{Name: m.Name, Version: m.Version, Events: coreEvents(m.Events), Retry: m.Retry.toCore(), MaxChain: m.MaxChain}
	r := rules[D]{states: map[string]State[D]{}, timers: map[string]bool{}}
	for _, state := range m.States {
		r.states[state.Name] = state
		s := core.State{Name: state.Name, Status: core.Status(cmp.Or(state.Status, Running)), Next: state.Next}
		s.Reenter = r.perform(Transition[D]{}.To(state.Name))
		for _, t := range state.On {
			if t.trigger.Kind == core.OnTimer {
				r.timers[t.trigger.Name] = true
			}
			s.Transitions = append(s.Transitions, core.Transition{Trigger: t.trigger, After: t.after, To: t.to, Run: r.perform(t)})
		}
		d.States = append(d.States, s)
	}
	if len(m.States) > 0 {
		d.Start = r.perform(Transition[D]{}.To(m.States[0].Name))
	}
	return d
}
