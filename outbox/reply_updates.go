package outbox

import (
	"cmp"
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
)

const (
	// maxRetryWait caps the backoff of a failing message.
	maxRetryWait = time.Hour
	// unparkLockWait is how long a verdict waits for a parked row that a caller's transaction is
	// revoking. It gives up before a deadlock could end that transaction.
	unparkLockWait = 500 * time.Millisecond
)

// replyUpdates are what a batch of replies means for the rows that they answer.
type replyUpdates struct {
	// settle is applied messages that need no handler, with their results.
	settle  []uuid.UUID
	results map[uuid.UUID]string
	// hold is verdicts that do need one.
	hold     map[uuid.UUID]wire.Outcome
	failures map[uuid.UUID]outboxsql.Failure
	// postponed is messages whose consumer asked for a later attempt.
	postponed map[uuid.UUID]outboxsql.Failure
	// keyed is those of settle and hold that may have a row parked behind them.
	keyed []uuid.UUID
}

func updatesFor(c *outboxsql.Consumer, rows map[uuid.UUID]outboxsql.Undecided, batch replies) replyUpdates {
	r := replyUpdates{
		results: map[uuid.UUID]string{}, hold: map[uuid.UUID]wire.Outcome{},
		failures: map[uuid.UUID]outboxsql.Failure{}, postponed: map[uuid.UUID]outboxsql.Failure{},
	}
	for id, row := range rows {
		reply := batch[id]
		switch {
		case reply.Verdict == "":
			// Every replica may report a failure, and any frame may be repeated.
			if !row.Dead && row.FailedAttempt < reply.Attempt && reply.Attempt <= row.Attempt {
				r.addError(c, row, reply)
			}
			continue
		case reply.Verdict == message.Rejected || row.AppliedHandler:
			r.hold[id] = reply.Outcome
		default:
			r.settle = append(r.settle, id)
			if reply.Result != nil {
				r.results[id] = string(reply.Result)
			}
		}
		if row.Keyed {
			r.keyed = append(r.keyed, id)
		}
	}
	return r
}

// addError counts a failure under the reply's policy, unless the reply only asks for a wait.
func (r replyUpdates) addError(c *outboxsql.Consumer, row outboxsql.Undecided, reply wire.Reply) {
	if reply.RetryAfter > 0 && !reply.Dead {
		r.postponed[row.ID] = outboxsql.Failure{Attempt: reply.Attempt, Error: reply.Error, Wait: reply.RetryAfter}
		return
	}
	policy, failures := reply.Policy, row.Failures+1
	wait := loop.Backoff(cmp.Or(policy.Backoff, c.RetryAfter), cmp.Or(policy.MaxBackoff, maxRetryWait), failures)
	if policy.MaxBackoff > 0 {
		wait = min(wait, policy.MaxBackoff)
	}
	r.failures[row.ID] = outboxsql.Failure{
		Attempt: reply.Attempt, Error: reply.Error, Code: reply.Code, Wait: wait,
		Dead: reply.Dead || failures >= cmp.Or(policy.MaxFailures, c.MaxFailures),
	}
}

// write makes the updates, and returns the types of the rows that it unparked.
func (r replyUpdates) write(ctx context.Context, tx *pg.Tx, consumer string) ([]string, error) {
	if err := outboxsql.Settle(ctx, tx, consumer, r.settle, r.results); err != nil {
		return nil, err
	}
	if err := outboxsql.StoreVerdicts(ctx, tx, consumer, r.hold); err != nil {
		return nil, err
	}
	if err := outboxsql.Fail(ctx, tx, consumer, r.failures); err != nil {
		return nil, err
	}
	if err := outboxsql.Postpone(ctx, tx, consumer, r.postponed); err != nil {
		return nil, err
	}
	return outboxsql.Unpark(ctx, tx, consumer, r.keyed)
}
