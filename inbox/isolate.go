package inbox

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/attempt"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
)

// errTxBroken ends a transaction that one message's failure has made unusable, as a timeout in
// the middle of a statement does. The batch's other messages are tried again.
var errTxBroken = errors.New("a handler's failure ended the transaction")

func (b *batch) handle(ctx context.Context, frames []*wire.Frame) error {
	for len(frames) > 0 && !b.shouldEnd() {
		group := frames[:min(b.groupSize, len(frames))]
		frames, b.wasted = frames[len(group):], false
		err := b.isolate(ctx, group)
		switch {
		case b.wasted:
			b.groupSize = max(b.groupSize/2, 1)
		case len(group) == b.groupSize:
			b.groupSize = min(2*b.groupSize, maxBatchSize)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// shouldEnd reports whether the remaining messages should go into another transaction, so that
// the finished verdicts do not wait behind a slow handler or a shutdown.
func (b *batch) shouldEnd() bool {
	return b.kept == maxSteps || b.stopping() || len(b.outcomes) > 0 && b.overtime()
}

func (b *batch) overtime() bool { return time.Since(b.start) > 2*batchTime }

func (b *batch) stopping() bool { return b.lane.receiver.stopping.Err() != nil }

// isolate runs the handler on a group, and then on smaller ones, until a run
// applies every message that it is given. Only such a run's writes are kept.
func (b *batch) isolate(ctx context.Context, group []*wire.Frame) error {
	for len(group) > 0 && !b.shouldEnd() {
		outcomes, fault := b.step(ctx, group)
		switch {
		case errors.Is(fault, attempt.ErrInterrupted):
			return fault
		case fault != nil && len(group) > 1:
			return b.bisect(ctx, group)
		case fault != nil:
			outcomes = []wire.Outcome{errorOutcome(fault)}
		}
		if err := b.accept(ctx, group[:len(outcomes)], outcomes); err != nil {
			return err
		}
		group = group[len(outcomes):]
	}
	return nil
}

// bisect undoes a run that failed without saying for which message, and runs each half of its
// group.
func (b *batch) bisect(ctx context.Context, group []*wire.Frame) error {
	b.wasted = true
	if err := b.tx.Undo(ctx); err != nil {
		return err
	}
	if err := b.isolate(ctx, group[:len(group)/2]); err != nil {
		return err
	}
	return b.isolate(ctx, group[len(group)/2:])
}

// accept records the outcomes of a run, or undoes the run if it did not apply every message.
func (b *batch) accept(ctx context.Context, group []*wire.Frame, outcomes []wire.Outcome) error {
	if allApplied(outcomes) {
		for i, f := range group {
			b.outcomes[f.ID] = outcomes[i]
		}
		return nil
	}
	undone := b.tx.Undo(ctx)
	if undone == nil {
		return b.rerunApplied(ctx, group, outcomes)
	}
	if last := len(group) - 1; outcomes[last].Verdict == "" {
		b.outcomes[group[last].ID] = outcomes[last]
		return errTxBroken
	}
	return undone
}

// rerunApplied handles a run that applied only some of a group, and was undone. It runs the
// applied messages again.
//
// A rejection may depend on another message's writes, as when two orders want the last item.
// So it counts only if all the messages that the run applied are applied in the end.
func (b *batch) rerunApplied(ctx context.Context, group []*wire.Frame, outcomes []wire.Outcome) error {
	failed := slices.ContainsFunc(outcomes, func(o wire.Outcome) bool { return o.Verdict == "" })
	var rest []*wire.Frame
	rejections := map[uuid.UUID]wire.Outcome{}
	for i, f := range group {
		switch o := outcomes[i]; {
		case o.Verdict == "":
			b.outcomes[f.ID] = o
		case o.Verdict == message.Rejected && !failed:
			rejections[f.ID] = o
		default:
			rest = append(rest, f)
		}
	}
	if err := b.isolate(ctx, rest); err != nil {
		return err
	}
	if !slices.ContainsFunc(rest, func(f *wire.Frame) bool { return b.outcomes[f.ID].Verdict != message.Applied }) {
		maps.Copy(b.outcomes, rejections)
	}
	return nil
}

func allApplied(outcomes []wire.Outcome) bool {
	return !slices.ContainsFunc(outcomes, func(o wire.Outcome) bool { return o.Verdict != message.Applied })
}

// step runs the handler on a group, or on the start of it, and keeps the writes
// if it applies every message.
func (b *batch) step(ctx context.Context, group []*wire.Frame) (outcomes []wire.Outcome, err error) {
	if b.lane.handler.oneAtATime {
		outcomes, err = b.runEach(ctx, group)
	} else {
		outcomes, err = b.run(ctx, group)
	}
	if err != nil {
		return nil, err
	}
	if !allApplied(outcomes) {
		return outcomes, nil
	}
	// With nothing left to write, the commit checks all that keeping would.
	if b.single && outcomes[0].Result == nil && !b.slow() {
		b.leftToCommit = true
		return outcomes, nil
	}
	if b.single {
		err = b.tx.KeepChecked(ctx, pg.NextStatement)
	} else {
		err = b.tx.Keep(ctx)
	}
	switch {
	case err == nil:
		b.kept++
		return outcomes, nil
	case pg.Transient(err) || ctx.Err() != nil:
		return nil, fmt.Errorf("%w: %w", attempt.ErrInterrupted, err)
	case pg.Aborted(err):
		return nil, fmt.Errorf("the handler ignored a failed statement: %w", err)
	default:
		return nil, fmt.Errorf("commit: %w", err)
	}
}

func (b *batch) run(ctx context.Context, frames []*wire.Frame) ([]wire.Outcome, error) {
	var outcomes []wire.Outcome
	err := b.lane.runner(frames...).Run(ctx, b.tx, func(ctx context.Context, tx message.Tx) (err error) {
		defer b.lane.observer.Ran(time.Now())
		outcomes, err = b.lane.handler.step(ctx, tx, frames)
		return err
	})
	if err != nil {
		return nil, err
	}
	return outcomes, nil
}

// runEach runs the handler on one message after another, up to the first that it
// does not apply.
func (b *batch) runEach(ctx context.Context, group []*wire.Frame) (outcomes []wire.Outcome, err error) {
	for i := range group {
		one, err := b.run(ctx, group[i:i+1])
		switch {
		case errors.Is(err, attempt.ErrInterrupted) || pg.Aborted(err):
			// An earlier message that hid an error may have aborted the transaction.
			return nil, err
		case err != nil:
			one = []wire.Outcome{errorOutcome(err)}
		}
		outcomes = append(outcomes, one[0])
		if notApplied := !allApplied(one); notApplied || b.overtime() || b.stopping() {
			b.wasted = b.wasted || notApplied
			break
		}
	}
	return outcomes, nil
}
