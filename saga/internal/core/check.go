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
	case d.MaxChain < 0:
		return errors.New("its MaxChain is negative")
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
	step, pivot := &d.Steps[i], find(d.Steps[:i], func(s *Step) bool { return s.Pivot })
	if err := d.checkStepName(step.Name); err != nil {
		return err
	}
	switch {
	case step.Pivot && step.Plan != nil:
		return errBranchPivot
	case len(step.Parallel) == 0:
		return d.checkWork(step, pivot)
	case step.Do.Kind != "" || step.Undo.Kind != "" || step.Timeout != 0 || step.UndoTimeout != 0 ||
		step.Retry != Retry{} || step.UndoRetry != Retry{} || step.Each || step.Limit != 0:
		return errors.New("a group has only a name, a condition and branches: set the rest on each branch")
	}
	for _, branch := range step.Parallel {
		err := cmp.Or(d.checkStepName(branch.Name), d.checkWork(&branch, pivot))
		switch {
		case len(branch.Parallel) > 0:
			err = errors.New("a group cannot hold another group")
		case branch.Pivot:
			err = errBranchPivot
		}
		if err != nil {
			return fmt.Errorf("branch %.255q: %w", branch.Name, err)
		}
	}
	return nil
}

var errBranchPivot = errors.New("the pivot must be a single step that always runs: " +
	"not a group, a branch, or a step with a list or a condition")

func (d *Definition) checkStepName(name string) error {
	uses := 0
	for _, step := range d.Steps {
		for _, other := range append([]Step{step}, step.Parallel...) {
			if other.Name == name || other.Each && other.Name == WithoutElement(name) {
				uses++
			}
		}
	}
	switch {
	case uses > 1:
		return errors.New("there are two of that name")
	case strings.HasPrefix(name, undoPrefix) || Status(name).Finished():
		return errors.New(`the names "completed", "compensated" and "undo …" are the engine's`)
	}
	return wire.CheckName("name", name)
}

// checkWork checks a step that has an action. pivot is the earlier step that is the pivot, or nil.
func (d *Definition) checkWork(step, pivot *Step) error {
	switch {
	case step.Mistake != "":
		return errors.New(step.Mistake)
	case step.Limit < 0 || step.Limit > maxLimit:
		return fmt.Errorf("its limit must be from 1 to %d, or 0 for the default", maxLimit)
	case step.Limit > 0 && !step.Each:
		return errors.New("it has a limit, and no list")
	case step.Each && step.Do.Kind == Await:
		return errors.New("a wait cannot run for each element, as an event does not say which one it is for")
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
	return cmp.Or(step.Retry.check(), step.UndoRetry.check(),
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
	case state.Status.Finished() && len(state.Transitions)+len(state.Next) > 0:
		return errors.New("it is final, so it can have no transition")
	}
	for i := range state.Transitions {
		if err := d.checkTransition(state, &state.Transitions[i]); err != nil {
			return err
		}
	}
	return cmp.Or(d.checkTargets(state, Trigger{Kind: OnReenter}, state.Next), wire.CheckName("name", state.Name))
}

func (d *Definition) checkTransition(from *State, t *Transition) error {
	switch {
	case from.transition(t.Trigger) != t:
		return fmt.Errorf("it has two transitions on %q", t.Trigger)
	case t.Trigger.Kind == OnTimeout && t.After <= 0:
		return errors.New("its timeout is not positive")
	}
	return cmp.Or(d.checkTargets(from, t.Trigger, t.To), d.checkTrigger(t.Trigger))
}

func (d *Definition) checkTargets(from *State, trigger Trigger, targets []string) error {
	for _, name := range targets {
		switch to := d.state(name); {
		case to == nil:
			return fmt.Errorf("%q leads to the unknown state %.255q", trigger, name)
		case from.Status.undoing() && !to.Status.undoing():
			return fmt.Errorf("%q leads forward again, to %q: a saga that has started to compensate cannot go forward", trigger, name)
		}
	}
	return nil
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
	handled := slices.ContainsFunc(d.Steps, func(s Step) bool { return s.awaits(e.Type) }) ||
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
