package saga

import (
	"context"
	"fmt"

	"github.com/amends/amends/saga/internal/core"
)

// An Element is the data of one branch of a [ForEach]. Changes through both pointers are kept.
type Element[D, E any] struct {
	// Data is the saga's data, and Value points at the element within it.
	Data  *D
	Value *E
	Index int
}

// ForEach returns a step that runs once for each element of a list, [Step.Limit] at a time. It
// can be a branch of a group, and its elements fail and are compensated as branches are. Each has
// its own retries, timeout and idempotency key, and is named by its index, as in "seat[2]".
//
// list must return a slice that is part of the data, and a copy makes the saga stuck. Elements
// are known by their index, so from this step on the saga may append to the list, but must not
// remove or reorder its elements.
//
// step can have no If and no Parallel. Set If on the step that is returned, or have an earlier
// step store the chosen elements in a list of their own.
func ForEach[D, E any](list func(data *D) []E, step Step[Element[D, E]]) Step[D] {
	each := Step[D]{
		Name: step.Name, Do: forElement(list, step.Do), Undo: forElement(list, step.Undo),
		Timeout: step.Timeout, UndoTimeout: step.UndoTimeout, Retry: step.Retry, UndoRetry: step.UndoRetry,
		Pivot: step.Pivot, Limit: step.Limit,
		count: func(data *D) (int, error) {
			elements := list(data)
			if len(elements) > 0 && &elements[0] != &list(data)[0] {
				return 0, fmt.Errorf("step %q: %w", step.Name, core.ErrListCopied)
			}
			return len(elements), nil
		},
	}
	switch {
	case list == nil:
		each.mistake = "its list function is nil"
	case step.If != nil || step.count != nil || len(step.Parallel) > 0:
		each.mistake = "the step given to ForEach can have no condition, branches or list of its own"
	}
	return each
}

func forElement[D, E any](list func(*D) []E, a Action[Element[D, E]]) Action[D] {
	lift := func(run work[Element[D, E]]) work[D] {
		if run == nil {
			return nil
		}
		return func(ctx context.Context, env core.Env, data *D, output *core.Output) error {
			elements, i := list(data), env.Job.Task.Element
			if i >= len(elements) {
				return fmt.Errorf("%w: element %d has been removed from its list", core.ErrUnreadable, i)
			}
			return run(ctx, env, &Element[D, E]{Data: data, Value: &elements[i], Index: i}, output)
		}
	}
	return Action[D]{a.action, lift(a.run), lift(a.receive)}
}

// plan counts the elements of each of the step's branches.
func (s Step[D]) plan(_ context.Context, _ core.Env, data *D, output *core.Output) error {
	count, err := s.elements(data)
	if len(s.Parallel) == 0 {
		output.Counts = []int{count}
		return err
	}
	output.Counts = make([]int, len(s.Parallel))
	for i := 0; i < len(s.Parallel) && count > 0 && err == nil; i++ {
		output.Counts[i], err = s.Parallel[i].elements(data)
	}
	return err
}

func (s Step[D]) elements(data *D) (int, error) {
	switch {
	case s.If != nil && !s.If(*data):
		return 0, nil
	case s.count != nil:
		return s.count(data)
	}
	return 1, nil
}
