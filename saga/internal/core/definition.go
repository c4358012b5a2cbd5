// Package core decides what a saga does next. It is one pure function,
// [Definition.Next], with no clock, database or goroutine in it, and it never
// runs a user's code: it asks for that as a [Job], and is told the [Result].
//
// Package saga drives it on PostgreSQL, and package sagatest on a virtual clock.
package core

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"
)

// A Definition is one version of a saga, with its types erased. It has either
// Steps or States.
type Definition struct {
	Name    string
	Version int
	Events  []Event
	Retry   Retry

	Steps    []Step
	Deadline time.Duration
	Strict   bool

	// States begin with the initial one, which Start enters.
	States []State
	Start  Func
	// MaxChain limits [Progress.Chain]. The default is defaultMaxChain.
	MaxChain int
}

// An Event is a type of message that finds its instance by a key in its payload.
type Event struct {
	Type   string
	Starts bool
	Key    func(payload json.RawMessage) (string, error)
}

// Event returns how the saga correlates a type, or nil if it does not correlate it.
func (d *Definition) Event(messageType string) *Event {
	return find(d.Events, func(e *Event) bool { return e.Type == messageType })
}

// A Step is an action and its compensation.
type Step struct {
	Name                 string
	Do, Undo             Action
	Timeout, UndoTimeout time.Duration
	Retry, UndoRetry     Retry
	Pivot                bool

	// Plan is set for a group, and for a step that has a list or a condition. It runs
	// first, and gives the Counts of the step's branches.
	Plan Func
	// Parallel is the branches of a group, which has no action of its own.
	Parallel []Step
	// Each means that the actions run once for each element of a list, Limit at a time.
	Each  bool
	Limit int
	// Conditional means that the plan may leave the step out.
	Conditional bool
	// Mistake is a fault that only the typed definition could show, for Check to report.
	Mistake string
}

// An Action is one direction of a step. The zero value is none.
type Action struct {
	Kind Kind
	// Consumer and Type name a Remote's command, and Type an Await's event.
	Consumer, Type string
	// Run is a Local's or a Call's work, or builds a Remote's command.
	Run Func
	// Receive handles a Remote's result or an Await's event.
	Receive Func
}

// A Kind says where an action runs.
type Kind string

// The kinds of action.
const (
	Local  Kind = "local"
	Call   Kind = "call"
	Remote Kind = "remote"
	Await  Kind = "await"
)

// A State is a place where a machine waits.
type State struct {
	Name        string
	Status      Status
	Transitions []Transition
	// Next lists the states that its entry may move on to.
	Next []string
	// Reenter enters the state again, for an operator's retry.
	Reenter Func
}

// A Transition is what a state does on one trigger.
type Transition struct {
	Trigger Trigger
	// After is the wait of a Timeout trigger.
	After time.Duration
	// To lists the states that it may lead to. With none, the state stays.
	To  []string
	Run Func
}

func (d *Definition) state(name string) *State {
	return find(d.States, func(s *State) bool { return s.Name == name })
}

func (s *State) transition(trigger Trigger) *Transition {
	return find(s.Transitions, func(t *Transition) bool { return t.Trigger == trigger })
}

// reachable returns the states that can follow from one, and that one.
func (d *Definition) reachable(from *State) []*State {
	found := []*State{from}
	add := func(names []string) {
		for _, name := range names {
			if next := d.state(name); !slices.Contains(found, next) {
				found = append(found, next)
			}
		}
	}
	for i := 0; i < len(found); i++ { //nolint:intrange // The slice grows in the loop.
		add(found[i].Next)
		for _, t := range found[i].Transitions {
			add(t.To)
		}
	}
	return found
}

// mayHandle reports whether a state, or any that can follow it, acts on a trigger.
func (d *Definition) mayHandle(from *State, trigger Trigger) bool {
	return slices.ContainsFunc(d.reachable(from), func(s *State) bool { return s.transition(trigger) != nil })
}

// Retry is a policy for failures. A zero field takes its default.
type Retry struct {
	Attempts int
	After    time.Duration
	MaxWait  time.Duration
}

// or fills the gaps in r from fallback, and then from the defaults.
func (r Retry) or(fallback Retry) Retry {
	after := cmp.Or(r.After, fallback.After, time.Second)
	return Retry{cmp.Or(r.Attempts, fallback.Attempts, 10), after, cmp.Or(r.MaxWait, fallback.MaxWait, max(after, 5*time.Minute))}
}

func (r Retry) wait(failures int) time.Duration {
	wait := r.After
	for ; failures > 1 && wait < r.MaxWait; failures-- {
		wait += min(wait, r.MaxWait-wait)
	}
	return min(wait, r.MaxWait)
}

func find[T any](items []T, is func(*T) bool) *T {
	for i := range items {
		if is(&items[i]) {
			return &items[i]
		}
	}
	return nil
}

// Sealed hides a Definition from users, in a type that they hold. It has no
// exported method, so embedding it adds nothing to that type's API.
type Sealed struct{ definition *Definition }

// Seal wraps d.
func Seal(d *Definition) Sealed { return Sealed{d} }

// Open unwraps a Sealed, or a value that embeds one.
func Open(s interface{ open() *Definition }) *Definition { return s.open() }

func (s Sealed) open() *Definition { return s.definition }
