package saga

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"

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

// Cancel asks an instance to turn round, in the caller's transaction. A saga of
// steps does, once the step in hand has an outcome. A machine gets it as
// [OnCancel], like any event; one with none gives [errors.ErrUnsupported].
//
// This, [Engine.Retry] and [Engine.Skip] need none of the saga's code: a process
// that has it picks the request up. A refusal leaves tx usable.
func (e *Engine) Cancel(ctx context.Context, tx outbox.Tx, name, key, reason string) error {
	request := sagasql.SagaMail{Kind: string(core.OnCancel), Reason: wire.Clean(reason)}
	return e.request(ctx, tx, name, key, &request, func(s sagasql.SagaStanding, progress core.Progress) error {
		switch {
		case Status(s.Status).Finished():
			return fmt.Errorf("%w: it is %s", ErrTooLate, s.Status)
		case progress.Pivoted:
			return fmt.Errorf("%w: its pivot has begun", ErrTooLate)
		}
		var graph Graph
		if err := wire.Unmarshal("graph", s.Graph, &graph); err != nil || graph.heedsCancel() {
			return err
		}
		return fmt.Errorf("%w: no state of this machine acts on a cancel", errors.ErrUnsupported)
	})
}

// Retry gives a stuck task its attempts again, or with task "" every stuck one.
// A command that was rejected is sent as a new message; by a machine, without
// the options that it first had.
func (e *Engine) Retry(ctx context.Context, tx outbox.Tx, name, key, task string) error {
	return e.mend(ctx, tx, name, key, sagasql.SagaMail{Kind: string(core.OnRetry), Name: task})
}

// Skip ends a stuck task as if it had succeeded, for when a person has done its
// work or it is not needed. A machine drops the trigger, and stays in its state.
// The task may be "" only if just one is stuck.
func (e *Engine) Skip(ctx context.Context, tx outbox.Tx, name, key, task string) error {
	return e.mend(ctx, tx, name, key, sagasql.SagaMail{Kind: string(core.OnSkip), Name: task})
}

func (e *Engine) mend(ctx context.Context, tx outbox.Tx, name, key string, request sagasql.SagaMail) error {
	return e.request(ctx, tx, name, key, &request, func(s sagasql.SagaStanding, progress core.Progress) error {
		var stuck []string
		for _, t := range progress.Tasks {
			if t.Stuck {
				stuck = append(stuck, t.Name)
			}
		}
		skip := request.Kind == string(core.OnSkip)
		switch {
		case Status(s.Status) != Stuck:
			return fmt.Errorf("%w: it is %s", ErrNotStuck, s.Status)
		case s.Asked:
			// A second request could hit a task that its sender has never seen.
			return fmt.Errorf("%w: an earlier retry or skip waits for a process that has version %d", ErrNotStuck, s.Version)
		case request.Name != "" && !slices.Contains(stuck, request.Name):
			return fmt.Errorf("%w at %.255q, but at %q", ErrNotStuck, request.Name, stuck)
		case skip && request.Name == "" && len(stuck) != 1:
			return fmt.Errorf("name the task to skip: it is stuck at %q", stuck)
		case skip && request.Name == "":
			request.Name = stuck[0]
		}
		return nil
	})
}

// request posts mail if judge allows. The instance is locked meanwhile, so what
// judge saw still holds when the mail is read.
func (e *Engine) request(ctx context.Context, tx outbox.Tx, name, key string, m *sagasql.SagaMail, judge func(sagasql.SagaStanding, core.Progress) error) error {
	var standing sagasql.SagaStanding
	err := cmp.Or(wire.CheckName("name", name), wire.CheckName("key", key))
	if err == nil {
		standing, err = sagasql.LockSagaByKey(ctx, tx, name, key)
	}
	if errors.Is(err, sql.ErrNoRows) {
		err = ErrNotFound
	}
	if err == nil {
		_, progress := summarize(&sagasql.SagaRow{Progress: standing.Progress})
		err = judge(standing, progress)
	}
	if m.Saga = standing.ID; err == nil {
		err = sagasql.Post(ctx, tx, *m)
	}
	if err != nil {
		return fmt.Errorf("%s saga %.255q for %.255q: %w", m.Kind, name, key, err)
	}
	e.expected.Wake()
	return nil
}
