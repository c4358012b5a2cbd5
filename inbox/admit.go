package inbox

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/inboxsql"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
)

// An admission groups a batch's frames by their state in the inbox table. A frame in none of
// the groups is tried again: its row was purged just now, or its result was too large to read
// in this batch.
type admission struct {
	// fresh are new, and this transaction has inserted their rows.
	fresh []*wire.Frame
	// outcomes need no handler: duplicates, revokes, and messages too old to judge.
	outcomes map[uuid.UUID]wire.Outcome
	// known is the rows that were there already.
	known map[uuid.UUID]wire.Outcome
	// begun have a row with no verdict, from a call.
	begun map[uuid.UUID]bool
}

// admit deduplicates. It inserts the frames' inbox rows before any handler runs, with
// ON CONFLICT DO NOTHING in the SQL function amends.admit. The unique index lets only one
// transaction at a time have each message, and a duplicate gets the verdict that is stored.
func admit(ctx context.Context, tx *pg.Tx, source inboxsql.SourceKey, frames []*wire.Frame, presumed message.Verdict) (admission, error) {
	a := admission{outcomes: make(map[uuid.UUID]wire.Outcome, len(frames)), begun: map[uuid.UUID]bool{}}
	exceptions, err := inboxsql.Admit(ctx, tx, source, frames, presumed)
	if err != nil {
		return a, err
	}
	var duplicates []uuid.UUID
	for _, f := range frames {
		switch reason, rejected := exceptions.Rejected[f.ID]; {
		case exceptions.Duplicates[f.ID]:
			duplicates = append(duplicates, f.ID)
		case slices.Contains(exceptions.TooOld, f.ID):
			a.outcomes[f.ID] = belowHorizon(f, exceptions.Horizon.Time())
		case rejected:
			a.outcomes[f.ID] = wire.Outcome{Verdict: message.Rejected, Reason: reason}
		default:
			a.fresh = append(a.fresh, f)
		}
	}
	a.known, err = inboxsql.Verdicts(ctx, tx, source, duplicates)
	for id, row := range a.known {
		if row.Verdict == "" {
			a.begun[id] = true
		} else {
			a.outcomes[id] = row
		}
	}
	if err != nil || len(a.begun) == 0 {
		return a, err
	}
	return a, a.rejectPostponed(ctx, tx, source, frames)
}

// rejectPostponed lets a revoke or a deadline end a call that has only ever asked to run later.
func (a admission) rejectPostponed(ctx context.Context, tx *pg.Tx, source inboxsql.SourceKey, frames []*wire.Frame) error {
	for _, f := range frames {
		if !a.begun[f.ID] {
			continue
		}
		reason, err := inboxsql.RejectPostponed(ctx, tx, source, f)
		if err != nil {
			return err
		}
		if reason != "" {
			a.outcomes[f.ID] = wire.Outcome{Verdict: message.Rejected, Reason: reason}
			delete(a.begun, f.ID)
		}
	}
	return nil
}

// belowHorizon answers a message that may have had a verdict which is now
// purged. Either verdict would be a guess.
func belowHorizon(f *wire.Frame, horizon time.Time) wire.Outcome {
	return wire.Outcome{Dead: true, Code: wire.BelowHorizon, Error: fmt.Sprintf(
		"the message's time %s is below the consumer's purge horizon %s, so whether it was applied is no longer known: "+
			"find out, and record it with `worker messages resolve`",
		f.Time.UTC().Format(time.RFC3339Nano), horizon.UTC().Format(time.RFC3339Nano))}
}
