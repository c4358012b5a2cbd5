package core

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/amends/amends/internal/wire"
)

// Check returns the first fault in a definition, naming its step or state.
func (d *Definition) Check() error {
	if err := cmp.Or(wire.CheckName("name", d.Name), d.Retry.check()); err != nil {
		return err
	}
	switch {
	case d.Version < 1 || d.Version > math.MaxInt32:
		return fmt.Errorf("its version %d is not a positive 32-bit number", d.Version)
	case d.Deadline < 0:
		return errors.New("its deadline is negative")
	case len(d.Steps)+len(d.States) == 0:
		return errors.New("it has no steps or states")
	}
	for i := range d.Steps {
		if err := d.checkStep(i); err != nil {
			return fmt.Errorf("step %.255q: %w", d.Steps[i].Name, err)
		}
	}
	// Paths are followed only once every transition is known to lead somewhere.
	for _, check := range []func(*State) error{d.checkState, d.checkPaths} {
		for i := range d.States {
			if err := check(&d.States[i]); err != nil {
				return fmt.Errorf("state %.255q: %w", d.States[i].Name, err)
			}
		}
	}
	for i := range d.Events {
		if err := d.checkEvent(&d.Events[i]); err != nil {
			return fmt.Errorf("event %.255q: %w", d.Events[i].Type, err)
		}
	}
	return nil
}

func (r Retry) check() error {
	if r.Attempts < 0 || r.After < 0 || r.MaxWait < 0 {
		return errors.New("its retry policy has a negative field")
	}
	return nil
}

func (d *Definition) checkStep(i int) error {
	step, earlier := &d.Steps[i], d.Steps[:i]
	pivot := find(earlier, func(s *Step) bool { return s.Pivot })
	switch {
	case slices.ContainsFunc(earlier, func(s Step) bool { return s.Name == step.Name }):
		return errors.New("there are two of that name")
	case strings.HasPrefix(step.Name, undoPrefix) || Status(step.Name).Finished():
		return errors.New(`the names "completed", "compensated" and "undo …" are the engine's`)
	case step.Do.Kind == "":
		return errors.New("it has no action")
	case step.Timeout < 0 || step.UndoTimeout < 0:
		return errors.New("its timeout is negative")
	case step.UndoTimeout > 0 && step.Undo.Kind == Remote:
		return errors.New("a remote compensation has no timeout, as there would be nothing to do but send it again")
	case step.Undo.Kind == Await:
		return errors.New("a compensation cannot wait for an event")
	case step.Pivot && step.Do.Kind == Await:
		return errors.New("a wait cannot be the pivot")
	case step.Pivot && pivot != nil:
		return fmt.Errorf("%q is the pivot already", pivot.Name)
	case (step.Pivot || pivot != nil) && step.Undo.Kind != "":
		return errors.New("its compensation would never run, as the saga only goes forward from the pivot on")
	}
	return cmp.Or(wire.CheckName("name", step.Name), step.Retry.check(), step.UndoRetry.check(),
		d.checkAction(&step.Do), d.checkAction(&step.Undo))
}

func (d *Definition) checkAction(a *Action) error {
	switch {
	case a.Kind == "":
		return nil
	case a.Kind == Await:
		return d.checkTrigger(Trigger{OnEvent, a.Type})
	case a.Run == nil:
		return errors.New("its function is nil")
	case a.Kind == Remote:
		return cmp.Or(wire.CheckName("consumer", a.Consumer), wire.CheckName("type", a.Type))
	}
	return nil
}

func (d *Definition) checkTrigger(t Trigger) error {
	switch t.Kind {
	case "":
		return errors.New("it has a transition with no trigger")
	case OnEvent:
		if d.Event(t.Name) == nil {
			return fmt.Errorf("the event %.255q has no correlation: add it to Events", t.Name)
		}
	case OnTimer:
		if t.Name == TimeoutTimer {
			return fmt.Errorf("the timer %q is the engine's", t.Name)
		}
		return wire.CheckName("timer", t.Name)
	case OnApplied, OnRejected:
		return wire.CheckName("type", t.Name)
	default:
	}
	return nil
}

func (d *Definition) checkState(state *State) error {
	switch {
	case d.state(state.Name) != state:
		return errors.New("there are two of that name")
	case state.Status != Running && state.Status != Completed && !state.Status.undoing():
		return fmt.Errorf("its status cannot be %q", state.Status)
	case state.Status.Finished() && len(state.Transitions) > 0:
		return errors.New("it is final, so it can have no transition")
	}
	for i := range state.Transitions {
		if err := d.checkTransition(state, &state.Transitions[i]); err != nil {
			return err
		}
	}
	return wire.CheckName("name", state.Name)
}

func (d *Definition) checkTransition(from *State, t *Transition) error {
	switch {
	case from.transition(t.Trigger) != t:
		return fmt.Errorf("it has two transitions on %q", t.Trigger)
	case t.Trigger.Kind == OnTimeout && t.After <= 0:
		return errors.New("its timeout is not positive")
	}
	for _, name := range t.To {
		switch to := d.state(name); {
		case to == nil:
			return fmt.Errorf("%q leads to the unknown state %.255q", t.Trigger, name)
		case from.Status.undoing() && !to.Status.undoing():
			return fmt.Errorf("%q leads forward again, to %q: a saga that has started to compensate cannot go forward", t.Trigger, name)
		}
	}
	return d.checkTrigger(t.Trigger)
}

func (d *Definition) checkPaths(state *State) error {
	switch {
	case !slices.Contains(d.reachable(&d.States[0]), state):
		return fmt.Errorf("it cannot be reached from %q", d.States[0].Name)
	case !slices.ContainsFunc(d.reachable(state), func(s *State) bool { return s.Status.Finished() }):
		return errors.New("there is no way to finish from it")
	}
	return nil
}

func (d *Definition) checkEvent(e *Event) error {
	handled := slices.ContainsFunc(d.Steps, func(s Step) bool { return s.Do.Kind == Await && s.Do.Type == e.Type }) ||
		len(d.States) > 0 && d.mayHandle(&d.States[0], Trigger{OnEvent, e.Type})
	switch {
	case d.Event(e.Type) != e:
		return errors.New("it is listed twice")
	case e.Key == nil:
		return errors.New("it has no correlation: its key function is nil")
	case !handled && !e.Starts:
		return errors.New("nothing acts on it")
	}
	return wire.CheckName("type", e.Type)
}
