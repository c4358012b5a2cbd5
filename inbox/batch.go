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
	"github.com/amends/amends/internal/store"
	"github.com/amends/amends/internal/telemetry"
	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
)

// A batch is one transaction's messages. Its handler runs in steps, each under a
// savepoint, so that a message that is not applied leaves no writes behind.
type batch struct {
	handler  *handler
	runner   attempt.Runner
	observer *telemetry.Lane
	tx       *store.Tx

	// outcomes are the handler's. The verdicts stand only once tx commits.
	outcomes map[uuid.UUID]wire.Outcome
	kept     int
	start    time.Time
}

// runBatch gives verdicts to a batch of one source's messages, in one transaction.
func (l *lane) runBatch(ctx context.Context, frames []*wire.Frame) result {
	inlet := l.inlet(frames[0])
	b := batch{handler: l.handler, runner: l.runner(l.handler), observer: l.observer, outcomes: make(map[uuid.UUID]wire.Outcome, len(frames))}

	var admitted admission
	var r result
	committing := false
	r.err = l.db.InTx(ctx, func(tx *store.Tx) (err error) {
		tx.AllowIdle(l.handler.timeout)
		if len(frames) > 1 || l == l.revokes {
			tx.LimitLockWait(attempt.SharedLockWait)
		}
		if admitted, err = admit(ctx, tx, inlet, frames, message.Applied); err != nil || len(admitted.fresh) == 0 {
			return err
		}
		b.tx, b.start = tx, time.Now()
		err = b.handle(ctx, admitted.fresh)
		if r.handling = time.Since(b.start); err == nil {
			err = b.record(ctx, inlet, admitted.fresh)
		}
		committing = err == nil
		return err
	})

	switch {
	case r.err == nil:
		r.outcomes, r.known, r.begun = admitted.outcomes, admitted.known, admitted.begun
		maps.Copy(r.outcomes, b.outcomes)
	case committing && len(frames) == 1 && ctx.Err() == nil && !store.Transient(r.err):
		// A deferred constraint has refused the handler's writes.
		r.outcomes, r.err = map[uuid.UUID]wire.Outcome{frames[0].ID: refusal(fmt.Errorf("commit: %w", r.err))}, nil
	default:
		// A failure claims nothing about the inbox, so it stands without the commit.
		maps.DeleteFunc(b.outcomes, func(_ uuid.UUID, o wire.Outcome) bool { return o.Verdict != "" })
		if r.outcomes = b.outcomes; errors.Is(r.err, errSpoiled) {
			r.err = nil
		}
	}
	if l != l.revokes {
		for id := range r.begun {
			r.outcomes[id] = wire.Outcome{Error: "the message was begun as a call, so only a HandleCall handler can end it"}
		}
	}
	return r
}

// errSpoiled ends a transaction that one message's failure has cost, as a
// timeout in the middle of a statement does. Its neighbours just go again.
var errSpoiled = errors.New("a handler's failure ended the transaction")

func (b *batch) handle(ctx context.Context, frames []*wire.Frame) error {
	if err := b.tx.Savepoint(ctx); err != nil {
		return err
	}
	for group := range slices.Chunk(frames, b.handler.stepSize) {
		if err := b.isolate(ctx, group); err != nil {
			return err
		}
	}
	return nil
}

// isolate runs the handler on a group, and then on smaller ones, until a run
// applies every message that it is given. Only such a run's writes are kept.
func (b *batch) isolate(ctx context.Context, group []*wire.Frame) error {
	// What is left over goes into another transaction, so that the verdicts in
	// hand do not wait behind a slow handler.
	overtime := len(b.outcomes) > 0 && time.Since(b.start) > 2*batchTime
	if len(group) == 0 || b.kept == maxSteps || overtime {
		return nil
	}
	outcomes, fault := b.step(ctx, group)
	if errors.Is(fault, attempt.ErrInterrupted) {
		return fault
	}
	if fault != nil && len(group) == 1 {
		outcomes, fault = []wire.Outcome{refusal(fault)}, nil
	}

	if fault == nil && allApplied(outcomes) {
		for i, f := range group {
			b.outcomes[f.ID] = outcomes[i]
		}
		return nil
	}

	undone := b.tx.Undo(ctx)
	switch {
	case len(group) == 1:
		if b.outcomes[group[0].ID] = outcomes[0]; undone != nil && outcomes[0].Verdict == "" {
			return errSpoiled
		}
		return undone
	case undone != nil:
		return undone
	case fault == nil:
		return b.sift(ctx, group, outcomes)
	}
	if err := b.isolate(ctx, group[:len(group)/2]); err != nil {
		return err
	}
	return b.isolate(ctx, group[len(group)/2:])
}

// sift follows a run that applied only some of a group, and was undone.
//
// A rejection may rest on a neighbour's writes, as when two orders want the last
// item. So it stands only if all that the run applied are applied in the end.
func (b *batch) sift(ctx context.Context, group []*wire.Frame, outcomes []wire.Outcome) error {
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

// step runs the handler once, and keeps its writes if it applies every message.
func (b *batch) step(ctx context.Context, group []*wire.Frame) (outcomes []wire.Outcome, err error) {
	err = b.runner.Run(ctx, b.tx, func(ctx context.Context, tx message.Tx) (err error) {
		defer b.observer.Ran(time.Now())
		outcomes, err = b.handler.step(ctx, tx, group)
		return err
	})
	if err != nil {
		return nil, err
	}
	if !allApplied(outcomes) {
		return outcomes, nil
	}
	switch err := b.tx.Keep(ctx); {
	case err == nil:
		b.kept++
		return outcomes, nil
	case store.Transient(err) || ctx.Err() != nil:
		return nil, fmt.Errorf("%w: %w", attempt.ErrInterrupted, err)
	default:
		return nil, fmt.Errorf("the handler ignored a failed statement: %w", err)
	}
}

// record corrects the inbox rows, which were inserted as applied with no result.
func (b *batch) record(ctx context.Context, inlet store.Inlet, fresh []*wire.Frame) error {
	var undecided []uuid.UUID
	amended := map[uuid.UUID]wire.Outcome{}
	for _, f := range fresh {
		switch o := b.outcomes[f.ID]; {
		case o.Verdict == "":
			undecided = append(undecided, f.ID)
		case o.Verdict == message.Rejected || o.Result != nil:
			amended[f.ID] = o
		}
	}
	if err := b.tx.Forget(ctx, inlet, undecided); err != nil {
		return err
	}
	return b.tx.Amend(ctx, inlet, amended)
}
