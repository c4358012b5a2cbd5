package inbox_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/test/harness"
)

type (
	orders   = []inbox.Message[harness.Order]
	outcomes = []inbox.Outcome[*harness.Receipt]
)

// wholesaler starts a replica whose batch handler records every sale, and then
// asks judge. It returns the size of the largest batch so far.
func (s shop) wholesaler(judge func(context.Context, message.Tx, orders) (outcomes, error)) *atomic.Int64 {
	s.t.Helper()
	var largest atomic.Int64
	in := s.Inbox()
	harness.Must(s.t, inbox.HandleBatch(in, harness.Sale, func(ctx context.Context, tx message.Tx, batch orders) (outcomes, error) {
		largest.Store(max(largest.Load(), int64(len(batch))))
		for _, m := range batch {
			if err := harness.RecordSale(ctx, tx, m); err != nil {
				return nil, err
			}
		}
		return judge(ctx, tx, batch)
	}, inbox.Concurrency(1)))
	harness.Start(s.t, in)
	return &largest
}

func TestABatchKeepsOnlyTheWritesOfWhatItApplies(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{MaxFailures: 1})
	largest := s.wholesaler(func(ctx context.Context, tx message.Tx, batch orders) (outcomes, error) {
		said := make(outcomes, len(batch))
		for i, m := range batch {
			said[i].Result = &harness.Receipt{N: m.Payload.N}
			switch n := m.Payload.N; {
			case n%10 == 0:
				said[i].Err = inbox.Reject("\x00\xff" + strings.Repeat("é", 1<<16))
			case n == 41:
				said[i].Err = errors.New("")
			case n == 52:
				_, err := tx.ExecContext(ctx, `SELECT 1/0`)
				return nil, err
			case n == 63:
				panic("boom")
			case n == 74:
				return make(outcomes, len(batch)+1), nil
			}
		}
		return said, nil
	})

	s.SendMany(s.StartSender(), 100, harness.Numbered)

	harness.Await(t, s.Sender, "41 dead,52 dead,63 dead,74 dead",
		`SELECT string_agg(payload ->> 'N' || ' ' || state, ',' ORDER BY id) FROM amends.outbox`)
	harness.Exec(t, s.Sender, `DELETE FROM amends.outbox`)
	s.CheckBooks(86, 10)
	harness.Expect(t, s.Sender, 86, `SELECT count(*) FROM amends.history WHERE result::text = payload::text AND failures = 0`)
	harness.Expect(t, s.Sender, true, `SELECT bool_and(reason LIKE $1 AND octet_length(reason) <= 4096) FROM restocks`, "\uFFFD\uFFFDé%é…")
	if largest.Load() < 2 {
		t.Error("no two messages shared a batch")
	}
}

func TestARejectionThatRestsOnANeighbourWhichThenFailsIsNotKept(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{MaxFailures: 1})
	var rivalled atomic.Bool
	// The greedy order takes the last item from whoever shares its batch, and
	// fails once it runs without them.
	s.wholesaler(func(_ context.Context, _ message.Tx, batch orders) (outcomes, error) {
		said, taken := make(outcomes, len(batch)), false
		for i, m := range batch {
			switch {
			case taken:
				said[i].Err = inbox.Reject("sold out")
				rivalled.Store(true)
			case m.Payload.Note == "greedy" && i == len(batch)-1:
				said[i].Err = errors.New("the card was not read")
			case m.Payload.Note == "greedy":
				taken = true
			}
		}
		return said, nil
	})
	out := s.StartSender()

	// Batches form by timing, so this goes on until one had such a pair.
	rounds := 0
	for ; !rivalled.Load() && rounds < 20; rounds++ {
		s.SendMany(out, 20, func(i int) message.Message {
			return harness.Sale.New(harness.Order{N: i, Note: map[int]string{10: "greedy"}[i]})
		})
		harness.Await(t, s.Sender, "dead", `SELECT string_agg(state, ' ') FROM amends.outbox`)
		harness.Exec(t, s.Sender, `DELETE FROM amends.outbox`)
	}

	s.CheckBooks(19*rounds, 0)
	if !rivalled.Load() {
		t.Error("the greedy order never had a neighbour")
	}
}

func TestBatchesGrowThoughEachRunHasALargeFixedCost(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{})
	largest := s.wholesaler(func(ctx context.Context, tx message.Tx, _ orders) (outcomes, error) {
		return nil, harness.Execute(ctx, tx, `SELECT pg_sleep(0.15)`)
	})

	s.SendMany(s.StartSender(), 60, harness.Numbered)

	harness.Await(t, s.Receiver, 60, `SELECT count(*) FROM sales`)
	if n := largest.Load(); n < 4 {
		t.Errorf("the largest batch had %d of 60 waiting messages", n)
	}
}
