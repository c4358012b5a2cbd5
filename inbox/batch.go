package inbox

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/attempt"
	"github.com/amends/amends/internal/inboxsql"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
)

// A batch is one transaction's messages. Its handler runs on groups of them, each
// under a savepoint, and a group is undone unless all of it is applied. So a
// message that is not applied leaves no writes behind.
type batch struct {
	lane *lane
	tx   *pg.Tx
	// single means that the transaction has only one message to run.
	single bool
	// leftToCommit means that nothing has checked the handler's writes, so no statement may
	// come before the commit.
	leftToCommit bool

	// outcomes are the handler's. The verdicts count only once tx commits.
	outcomes map[uuid.UUID]wire.Outcome
	// kept counts the savepoints whose writes were kept.
	kept  int
	start time.Time
	// groupSize is the size of the next group. A larger one saves round trips, but more work is
	// undone when one of its messages is not applied.
	groupSize int
	// wasted means that some of the current group's work was undone.
	wasted bool
}

// runBatch gives verdicts to a batch of one source's messages, in one transaction.
func (l *lane) runBatch(ctx context.Context, frames []*wire.Frame) result {
	source := l.receiver.sourceKey(frames[0])
	b := batch{lane: l, groupSize: int(l.groupSize.Load()), outcomes: make(map[uuid.UUID]wire.Outcome, len(frames))}

	var admitted admission
	var r result
	committing := false
	r.err = l.inbox.db.InTx(ctx, func(tx *pg.Tx) (err error) {
		tx.AllowIdle(l.handler.timeout)
		if len(frames) > 1 || l == l.receiver.revokes {
			tx.LimitLockWait(attempt.SharedLockWait)
		}
		if admitted, err = admit(ctx, tx, source, frames, message.Applied); err != nil || len(admitted.fresh) == 0 {
			return err
		}
		b.tx, b.start, b.single = tx, time.Now(), len(admitted.fresh) == 1
		err = b.handle(ctx, admitted.fresh)
		l.groupSize.Store(int64(b.groupSize))
		if b.kept == maxSteps {
			r.sizeLimit = len(b.outcomes)
		}
		r.handling = time.Since(b.start)
		if err == nil {
			err = b.record(ctx, source, admitted.fresh)
		}
		committing = err == nil
		return err
	})

	switch {
	case r.err == nil:
		r.outcomes, r.known, r.begun = admitted.outcomes, admitted.known, admitted.begun
		maps.Copy(r.outcomes, b.outcomes)
	case committing && len(frames) == 1 && ctx.Err() == nil && !pg.Transient(r.err):
		// The commit failed on the handler's writes, as with a deferred constraint.
		r.outcomes, r.err = map[uuid.UUID]wire.Outcome{frames[0].ID: errorOutcome(fmt.Errorf("commit: %w", r.err))}, nil
	default:
		// A failure is not stored in the inbox, so it can be reported without the commit.
		maps.DeleteFunc(b.outcomes, func(_ uuid.UUID, o wire.Outcome) bool { return o.Verdict != "" })
		r.outcomes = b.outcomes
		if errors.Is(r.err, errTxBroken) {
			r.err = nil
		}
	}
	if l != l.receiver.revokes {
		for id := range r.begun {
			r.outcomes[id] = wire.Outcome{Error: "the message was begun as a call, so only a HandleCall handler can end it"}
		}
	}
	return r
}

// slowHandling is how long a batch may take before its rows are updated only to store the
// time of their verdicts. A quicker batch saves that write.
const slowHandling = 250 * time.Millisecond

func (b *batch) slow() bool { return time.Since(b.start) >= slowHandling }

// record corrects the inbox rows, which were inserted as applied with no result.
func (b *batch) record(ctx context.Context, source inboxsql.SourceKey, fresh []*wire.Frame) error {
	if b.leftToCommit {
		return nil
	}
	var undecided []uuid.UUID
	slow := b.slow()
	changed := map[uuid.UUID]wire.Outcome{}
	for _, f := range fresh {
		switch o := b.outcomes[f.ID]; {
		case o.Verdict == "":
			undecided = append(undecided, f.ID)
		case o.Verdict == message.Rejected || o.Result != nil || slow:
			changed[f.ID] = o
		}
	}
	if err := inboxsql.DeleteRows(ctx, b.tx, source, undecided); err != nil {
		return err
	}
	return inboxsql.UpdateVerdicts(ctx, b.tx, source, changed)
}
