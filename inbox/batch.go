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

	// outcomes are the handler's. The verdicts stand only once tx commits.
	outcomes map[uuid.UUID]wire.Outcome
	kept     int
	start    time.Time
	// span is the size of the next group. A larger one saves round trips, and
	// wastes more when one of its messages goes wrong.
	span   int
	wasted bool
}

// runBatch gives verdicts to a batch of one source's messages, in one transaction.
func (l *lane) runBatch(ctx context.Context, frames []*wire.Frame) result {
	inlet := l.inlet(frames[0])
	b := batch{lane: l, span: int(l.span.Load()), outcomes: make(map[uuid.UUID]wire.Outcome, len(frames))}

	var admitted admission
	var r result
	committing := false
	r.err = l.db.InTx(ctx, func(tx *pg.Tx) (err error) {
		tx.AllowIdle(l.handler.timeout)
		if len(frames) > 1 || l == l.revokes {
			tx.LimitLockWait(attempt.SharedLockWait)
		}
		if admitted, err = admit(ctx, tx, inlet, frames, message.Applied); err != nil || len(admitted.fresh) == 0 {
			return err
		}
		b.tx, b.start, b.single = tx, time.Now(), len(admitted.fresh) == 1
		err = b.handle(ctx, admitted.fresh)
		if l.span.Store(int64(b.span)); b.kept == maxSteps {
			r.room = len(b.outcomes)
		}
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
	case committing && len(frames) == 1 && ctx.Err() == nil && !pg.Transient(r.err):
		// The server has refused something that the handler left for the commit.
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

// record corrects the inbox rows, which were inserted as applied with no result.
func (b *batch) record(ctx context.Context, inlet inboxsql.SourceKey, fresh []*wire.Frame) error {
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
	if err := inboxsql.DeleteRows(ctx, b.tx, inlet, undecided); err != nil {
		return err
	}
	return inboxsql.UpdateVerdicts(ctx, b.tx, inlet, amended)
}
