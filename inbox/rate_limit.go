package inbox

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/inboxsql"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/wire"
)

// RateLimit starts the handler on at most n messages in each period, across all
// replicas, and spaces them evenly. The handler then gets one message at a time,
// whatever its [BatchSize].
//
// A message that waits for its turn holds no connection and counts no failure. Its
// timeout has not started, and a revoke can still reject it.
func RateLimit(n int, period time.Duration) Option {
	return func(s *settings) { s.rate = &rateLimit{n: n, period: period} }
}

type rateLimit struct {
	n      int
	period time.Duration
}

func (r *rateLimit) check() error {
	if r.n <= 0 || r.period <= 0 || r.period > wire.MaxWait {
		return fmt.Errorf("its rate limit is %d in %s: both must be positive, and the period at most a year", r.n, r.period)
	}
	return nil
}

// slack is how late a turn may be taken without delaying the next.
func (r *rateLimit) slack() time.Duration { return min(r.period/50, 50*time.Millisecond) }

// interval is the time between turns. It includes the slack, so that no period has over n.
func (r *rateLimit) interval() time.Duration {
	return max((r.period+r.slack())/time.Duration(r.n), time.Microsecond)
}

// A noTurnError rolls back the transaction of a message that may not run now.
type noTurnError struct{ inboxsql.Turn }

func (*noTurnError) Error() string { return "the rate limit allows no run now" }

// takeTurn returns a *noTurnError unless the rate limit, if there is one, lets f run now.
func (l *lane) takeTurn(ctx context.Context, tx *pg.Tx, f *wire.Frame) error {
	rate := l.handler.rate
	if rate == nil {
		return nil
	}
	turn, err := inboxsql.TakeTurn(ctx, tx, inboxsql.TurnRequest{
		Consumer: l.inbox.config.Consumer, Type: f.Type, Interval: rate.interval(), Slack: rate.slack(),
		Frame: uuid.NewSHA1(f.ID, strconv.AppendInt([]byte(f.Source.String()), int64(f.Attempt), 10)), Replica: l.receiver.replica,
	})
	if err == nil && turn != (inboxsql.Turn{}) {
		return &noTurnError{turn}
	}
	return err
}

// runLimited runs a transactional handler that has a rate limit. The turn is committed
// first, so that the type's row is not locked while the handler runs.
func (l *lane) runLimited(ctx context.Context, f *wire.Frame) result {
	err := l.inbox.db.InTx(ctx, func(tx *pg.Tx) error {
		wouldRun, err := l.lockUndecided(ctx, tx, f)
		if err != nil || !wouldRun {
			return err
		}
		return l.takeTurn(ctx, tx, f)
	})
	if err != nil {
		return notStarted(f, err)
	}
	return l.runBatch(ctx, []*wire.Frame{f})
}

// notStarted is the result for a message whose handler did not start because of err.
func notStarted(f *wire.Frame, err error) result {
	turn, ok := errors.AsType[*noTurnError](err)
	switch {
	case !ok:
		return result{err: err}
	case turn.Taken:
		return result{begun: map[uuid.UUID]bool{f.ID: true}}
	}
	return result{turnWait: turn.Wait}
}

// awaitTurn pauses the lane for d. The delivery stays first in the queue.
func (l *lane) awaitTurn(d *delivery, wait time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.count(-1)
	l.pauseEnd = time.Now().Add(wait)
	l.queue.putFirst(d)
	l.changed.Wake()
}
