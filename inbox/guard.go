package inbox

import (
	"context"
	"errors"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/attempt"
	"github.com/amends/amends/internal/inboxsql"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/wire"
)

// suspect reports whether an earlier attempt at a message may have killed its
// process. Messages that share transactions get one more attempt in a batch, so
// that a burst of lost frames does not then run one at a time.
func (l *lane) suspect(f *wire.Frame) bool {
	switch {
	case l == l.receiver.revokes:
		return false
	case !l.receiver.suspectAllUntil.IsZero() && time.Now().Before(l.receiver.suspectAllUntil):
		return true
	case l.handler.batchSize > 1:
		return f.Attempt > 2
	}
	return f.Attempt > 1
}

// runGuarded runs a suspect message behind a committed mark.
func (l *lane) runGuarded(ctx context.Context, f *wire.Frame) (r result) {
	guard := attempt.Guard{DB: l.inbox.db, Log: l.inbox.log}
	err := guard.Run(l.receiver.stopping, attempt.Work{
		Name: l.workName(f),
		Try:  f.Attempt,
		Lock: func(ctx context.Context, tx *pg.Tx) (bool, error) { return l.lockUndecided(ctx, tx, f) },
		Run:  func() { r = l.runHandler(ctx, []*wire.Frame{f}) },
	})
	switch {
	case err == nil:
		return r
	case errors.Is(err, attempt.ErrGone):
		return l.runUnguarded(ctx, []*wire.Frame{f})
	case errors.Is(err, attempt.ErrKillsProcess):
		return result{outcomes: map[uuid.UUID]wire.Outcome{f.ID: {Dead: true, Code: wire.KilledProcess, Error: err.Error()}}}
	}
	return result{err: err}
}

// lockUndecided reports whether the handler would run on a message now. It waits
// for any transaction that is running the message, and leaves no row behind.
func (l *lane) lockUndecided(ctx context.Context, tx *pg.Tx, f *wire.Frame) (bool, error) {
	source := l.receiver.sourceKey(f)
	exceptions, err := inboxsql.Admit(ctx, tx, source, []*wire.Frame{f}, "")
	if err != nil {
		return false, err
	}
	if !exceptions.Duplicates[f.ID] {
		return len(exceptions.Rejected)+len(exceptions.TooOld) == 0, inboxsql.DeleteRows(ctx, tx, source, []uuid.UUID{f.ID})
	}
	state, err := inboxsql.ReadCallState(ctx, tx, source, f.ID)
	return state.Begun && !state.Leased, err
}

func (l *lane) runUnguarded(ctx context.Context, frames []*wire.Frame) result {
	// A revoke runs no handler, so it never waits for one that runs alone.
	if l != l.receiver.revokes {
		leave, err := attempt.Share(l.receiver.stopping)
		if err != nil {
			return result{err: err}
		}
		defer leave()
	}
	return l.runHandler(ctx, frames)
}

func (l *lane) runHandler(ctx context.Context, frames []*wire.Frame) result {
	if l.handler.call != nil {
		return l.runCall(ctx, frames[0])
	}
	if l.handler.rate != nil {
		return l.runLimited(ctx, frames[0])
	}
	return l.runBatch(ctx, frames)
}

// workName names a message for its mark, and for the log.
func (l *lane) workName(f *wire.Frame) string {
	return "message " + f.ID.String() + " of type " + f.Type + " from " + f.Source.String() + " to " + l.inbox.config.Consumer
}

// runner returns the Runner for one run of the handler on these messages.
func (l *lane) runner(frames ...*wire.Frame) attempt.Runner {
	r := attempt.Runner{DB: l.inbox.db, Log: l.inbox.log, Timeout: l.handler.timeout, Work: l.workName(frames[0]), Evidence: &l.evidence}
	if len(frames) > 1 {
		r.Work, r.Several = "a batch that begins with "+r.Work, true
	}
	return r
}
