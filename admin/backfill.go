package admin

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/lib/pq"

	"github.com/amends/amends/admin/internal/adminsql"
	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/internal/pg"
)

const (
	// backfillBatch is the most events that one transaction writes.
	backfillBatch = 200
	// olderTransactionWait is how long a backfill waits for transactions from before its route.
	olderTransactionWait = time.Minute
)

// Backfill is [Client.Route], and also sends the retained events that were published within
// the last period. It returns how many it wrote, even after an error, and is safe to repeat.
// It is always recorded, even if the route exists.
//
// An event keeps its id and headers, and gets a new time. It is left out if the consumer has
// had it, or if it was revoked. Events of one key are in order among the backfilled ones, but
// may follow events that were published after the route.
func (c *Client) Backfill(ctx context.Context, consumer string, types []string, period time.Duration, by Signature) (Consumer, int, error) {
	if period <= 0 {
		return Consumer{}, 0, usageError("--since", "want a positive duration")
	}
	var now time.Time
	routed, err := c.changeConsumer(ctx, consumer, "route", quoteAll(types)+flagText("since", period), by, func(tx *pg.Tx) (err error) {
		if now, err = tx.Now(ctx); err != nil {
			return err
		}
		return changeRoutes(ctx, tx, consumer, types, outboxsql.Route)
	})
	if err != nil {
		return Consumer{}, 0, err
	}
	written, err := c.backfill(ctx, consumer, types, now.Add(-period))
	if err != nil {
		err = fmt.Errorf("the route is stored, but the backfill stopped after %d events, so run it again: %w", written, err)
	}
	return routed, written, err
}

func (c *Client) backfill(ctx context.Context, consumer string, types []string, since time.Time) (written int, err error) {
	// A transaction from before the route may still commit an event that lacks this
	// consumer. It may also become a prepared one first.
	for _, query := range []string{adminsql.ActiveTransactions, adminsql.PreparedTransactions} {
		if err := c.awaitTransactions(ctx, query); err != nil {
			return 0, err
		}
	}
	ids, err := pg.Get(ctx, c.db, func(tx *pg.Tx) ([]uuid.UUID, error) {
		return pg.Collect(ctx, tx, pg.Scalar[uuid.UUID], adminsql.RetainedEvents, pq.StringArray(types), pg.TimeText(since))
	})
	if err != nil {
		return 0, err
	}
	for batch := range slices.Chunk(ids, backfillBatch) {
		n, err := pg.Get(ctx, c.db, func(tx *pg.Tx) (int, error) {
			return pg.One(ctx, tx, pg.Scalar[int], adminsql.Backfill, consumer, pg.IDArray(batch))
		})
		if err != nil {
			return written, err
		}
		written += n
	}
	return written, nil
}

// awaitTransactions returns once the transactions that query lists now have all ended.
func (c *Client) awaitTransactions(ctx context.Context, query string) error {
	list := func() ([]string, error) {
		return read(ctx, c.db, func(tx *pg.Tx) ([]string, error) { return pg.SelectAll[string](ctx, tx, query) })
	}
	older, err := list()
	for start := time.Now(); err == nil && len(older) > 0; {
		if time.Since(start) > olderTransactionWait {
			return fmt.Errorf("transaction %s is older than the route, and still open after %s", older[0], olderTransactionWait)
		}
		loop.Sleep(ctx, 50*time.Millisecond)
		var open []string
		open, err = list()
		older = slices.DeleteFunc(older, func(name string) bool { return !slices.Contains(open, name) })
	}
	return err
}
