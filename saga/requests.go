package saga

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/sagasql"
	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/saga/internal/core"
)

var (
	// ErrTooLate is wrapped by a Cancel of an instance that has finished, or has
	// begun its pivot.
	ErrTooLate = errors.New("too late")
	// ErrNotStuck is wrapped by a Retry or Skip that has nothing to act on.
	ErrNotStuck = errors.New("not stuck")
)

// Cancel asks an instance to compensate, in the caller's transaction. A saga of steps does so
// once the step in progress has an outcome. A machine receives the request as [OnCancel], ahead
// of its other mail; if it has no OnCancel, Cancel returns [errors.ErrUnsupported].
//
// Cancel, [Engine.Retry] and [Engine.Skip] need none of the saga's code: a process that has
// the code picks the request up. A request that is refused leaves tx usable.
func (e *Engine) Cancel(ctx context.Context, tx outbox.Tx, name, key, reason string) error {
	request := sagasql.SagaMail{Kind: string(core.OnCancel), Reason: wire.Clean(reason)}
	return e.request(ctx, tx, name, key, &request, func(s sagasql.RequestTarget, progress core.Progress) error {
		switch {
		case Status(s.Status).Finished():
			return fmt.Errorf("%w: it is %s", ErrTooLate, s.Status)
		case progress.Pivoted:
			return fmt.Errorf("%w: its pivot has begun", ErrTooLate)
		}
		var graph Graph
		if err := wire.Unmarshal("graph", s.Graph, &graph); err != nil || graph.handlesCancel() {
			return err
		}
		return fmt.Errorf("%w: no state of this machine acts on a cancel", errors.ErrUnsupported)
	})
}

// Retry resets the attempts of a stuck task, or of every stuck task if task is "". A command
// that was rejected is sent again as a new message. A machine sends it without its original
// options.
func (e *Engine) Retry(ctx context.Context, tx outbox.Tx, name, key, task string) error {
	return e.retryOrSkip(ctx, tx, name, key, sagasql.SagaMail{Kind: string(core.OnRetry), Name: task})
}

// Skip ends a stuck task as if it had succeeded, for when a person has done its
// work or it is not needed. A machine drops the trigger, and stays in its state.
// The task may be "" only if just one is stuck. A skip that would leave nothing
// able to move the instance is refused with [errors.ErrUnsupported].
func (e *Engine) Skip(ctx context.Context, tx outbox.Tx, name, key, task string) error {
	return e.retryOrSkip(ctx, tx, name, key, sagasql.SagaMail{Kind: string(core.OnSkip), Name: task})
}

func (e *Engine) retryOrSkip(ctx context.Context, tx outbox.Tx, name, key string, request sagasql.SagaMail) error {
	return e.request(ctx, tx, name, key, &request, func(s sagasql.RequestTarget, progress core.Progress) error {
		var stuck []string
		for _, t := range progress.AllTasks() {
			if t.Stuck && !slices.Contains(stuck, t.Name) {
				stuck = append(stuck, t.Name)
			}
		}
		skip := request.Kind == string(core.OnSkip)
		switch {
		case Status(s.Status) != Stuck:
			return fmt.Errorf("%w: it is %s", ErrNotStuck, s.Status)
		case s.RequestPending:
			// A second request could hit a task that its sender has never seen.
			return fmt.Errorf("%w: an earlier retry or skip waits for a process that has version %d", ErrNotStuck, s.Version)
		case request.Name != "" && !slices.Contains(stuck, request.Name):
			return fmt.Errorf("%w at %.255q, but at %q", ErrNotStuck, request.Name, stuck)
		case skip && request.Name == "" && len(stuck) != 1:
			return fmt.Errorf("name the task to skip: it is stuck at %q", stuck)
		case skip && request.Name == "":
			request.Name = stuck[0]
		}
		if !skip {
			return nil
		}
		var graph Graph
		if err := wire.Unmarshal("graph", s.Graph, &graph); err != nil {
			return err
		}
		tasks := progress.AllTasks()
		i := slices.IndexFunc(tasks, func(t core.Task) bool { return t.Stuck && t.Name == request.Name })
		return checkSkip(graph, s.State, progress, tasks[i].Trigger)
	})
}

// checkSkip refuses to skip the stuck task of a trigger if the instance could not go on afterwards.
func checkSkip(graph Graph, state string, progress core.Progress, trigger core.Trigger) error {
	commands, timers := len(progress.Commands), maps.Clone(progress.Timers)
	switch trigger.Kind {
	case "":
		return nil // A saga of steps goes on with its next step.
	case core.OnRevokeDead:
		return fmt.Errorf("%w: only the consumer can tell whether the command was applied; fix the consumer, and retry", errors.ErrUnsupported)
	case core.OnApplied, core.OnRejected:
		commands--
	case core.OnTimer:
		delete(timers, trigger.Name)
	case core.OnTimeout:
		delete(timers, core.TimeoutTimer)
	default:
	}
	final := slices.ContainsFunc(graph.Nodes, func(n Node) bool { return n.Name == state && n.Status.Finished() })
	timed := slices.ContainsFunc(graph.Edges, func(e Edge) bool {
		timer, named := strings.CutPrefix(e.Label, string(core.OnTimer)+" ")
		_, set := timers[timer]
		// Skipping the start enters the first state, which sets its timeout.
		return e.From == state && (named && set || e.Label == string(core.OnTimeout) && (set || trigger.Kind == core.OnStart))
	})
	if final || timed || commands > 0 || graph.waitsForOutside(state) {
		return nil
	}
	return fmt.Errorf("%w: after this skip nothing could move it from %q, where it would have no command, timer or event to wait for; "+
		"fix the cause, and retry", errors.ErrUnsupported, state)
}

// request posts m to an instance if check returns nil. The instance stays locked until the
// caller commits, so what check saw still holds when the mail is read.
func (e *Engine) request(ctx context.Context, tx outbox.Tx, name, key string, m *sagasql.SagaMail, check func(sagasql.RequestTarget, core.Progress) error) error {
	tx = pg.Unwrap(tx)
	var target sagasql.RequestTarget
	err := cmp.Or(wire.CheckName("name", name), wire.CheckName("key", key))
	if err == nil {
		target, err = sagasql.LockSagaByKey(ctx, tx, name, key)
	}
	if errors.Is(err, sql.ErrNoRows) {
		err = ErrNotFound
	}
	if err == nil {
		_, progress := summarize(&sagasql.SagaRow{Progress: target.Progress})
		err = check(target, progress)
	}
	m.Saga = target.ID
	if err == nil {
		err = sagasql.Post(ctx, tx, *m)
	}
	if err != nil {
		return fmt.Errorf("%s saga %.255q for %.255q: %w", m.Kind, name, key, err)
	}
	e.expected.Wake()
	return nil
}
