package outbox

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/attempt"
	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/store"
	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
)

const (
	// settleLimit bounds the verdicts that share a transaction.
	settleLimit = 32
	// settleGap is the least time between the looks that the poll asks for. They
	// find the verdicts that another process stored, and those whose backoff is over.
	settleGap = 150 * time.Millisecond
	// maxSettleWait caps the backoff of a failing verdict handler.
	maxSettleWait = time.Minute
)

// A settler runs the handlers of verdicts that are stored in the outbox.
type settler struct {
	out     *Outbox
	hearers []store.Hearer
	// alone is how many verdicts still get a transaction each, after a shared
	// one failed. So a failure is only ever laid on a handler that ran alone.
	alone int
}

func newSettler(o *Outbox) *settler {
	return &settler{out: o, hearers: slices.Collect(maps.Keys(o.handlers))}
}

func (s *settler) run(ctx, work context.Context) {
	for ctx.Err() == nil {
		limit := settleLimit
		if s.alone > 0 {
			limit, s.alone = 1, s.alone-1
		}
		// Taking turns at the front keeps one handler's backlog from starving the rest.
		s.hearers = append(s.hearers[1:], s.hearers[0])

		rows, err := s.settle(work, limit)
		switch {
		case err != nil && len(rows) > 1:
			s.alone = len(rows)
		case err != nil:
			if len(rows) == 1 && work.Err() == nil {
				err = s.postpone(work, &rows[0], err)
			}
			if err != nil {
				s.out.trouble(ctx, "cannot settle verdicts; retrying", err)
				loop.Sleep(ctx, loop.Pause)
			}
		case len(rows) < limit:
			s.alone = 0
			s.out.unsettled.Wait(ctx, time.Hour)
		}
	}
}

// settle deletes up to limit rows and runs their handlers, in one transaction.
// It returns the rows that it tried. Their locks decide which process settles
// each, and the delete that it is settled once.
func (s *settler) settle(ctx context.Context, limit int) (rows []store.Unsettled, err error) {
	err = s.out.db.InTx(ctx, func(tx *store.Tx) (err error) {
		if rows, err = tx.LockUnsettled(ctx, s.hearers, limit); err != nil {
			return err
		}
		tx.AllowIdle(s.out.runner.Timeout)
		if len(rows) > 1 {
			tx.LimitLockWait(attempt.SharedLockWait)
		}
		byConsumer := map[string][]uuid.UUID{}
		for i := range rows {
			byConsumer[rows[i].Consumer] = append(byConsumer[rows[i].Consumer], rows[i].ID)
		}
		for consumer, ids := range byConsumer {
			if err := tx.Settle(ctx, consumer, ids, nil); err != nil {
				return err
			}
		}
		for i := range rows {
			if err := s.handle(ctx, tx, &rows[i]); err != nil {
				return err
			}
		}
		return nil
	})
	return rows, err
}

func (s *settler) handle(ctx context.Context, tx *store.Tx, row *store.Unsettled) error {
	handler := s.out.handlers[store.Hearer{Name: row.Hearer, Verdict: row.Verdict}]
	ctx, end := s.out.telemetry.Settle(ctx, row)
	err := s.out.runner.Run(message.WithCorrelationID(ctx, row.CorrelationID), tx,
		func(ctx context.Context, tx message.Tx) error { return handler(ctx, tx, row) })
	end(err)
	return err
}

// postpone records why a row was not settled, and makes it wait. It does so
// whoever's fault that was: a verdict never goes dead, and one that always meets
// contention must not stay first in line.
func (s *settler) postpone(ctx context.Context, row *store.Unsettled, cause error) error {
	failure := store.Failure{
		Error: wire.Clean(fmt.Sprint(cause)),
		Wait:  loop.Backoff(max(row.RetryAfter, time.Millisecond), maxSettleWait, row.Failures+1),
	}
	err := s.out.db.InTx(ctx, func(tx *store.Tx) error {
		return tx.Fail(ctx, row.Consumer, map[uuid.UUID]store.Failure{row.ID: failure})
	})
	if err == nil {
		s.out.repeats.Warn("a verdict's handler failed; retrying with backoff", "consumer", row.Consumer, "type", row.Type,
			"message", row.ID, "verdict", row.Verdict, "correlation_id", row.CorrelationID, "error", failure.Error)
	}
	return err
}
