package inbox_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lib/pq"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/internal/servers"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/sql/schema"
	"github.com/amends/amends/test/harness"
)

func TestAHandlerThatFailsAfterWritingLeavesNothingAndSparesItsNeighbours(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	exec := func(ctx context.Context, tx message.Tx, query string) error {
		_, err := tx.ExecContext(ctx, query)
		return err
	}
	faults := map[string]func(context.Context, message.Tx) error{
		"bad \uFFFD\uFFFD bytes": func(context.Context, message.Tx) error {
			return errors.New("bad \x00\xff bytes" + strings.Repeat("é", 1<<20))
		},
		"panicked: boom":   func(context.Context, message.Tx) error { panic("boom") },
		"division by zero": func(ctx context.Context, tx message.Tx) error { return exec(ctx, tx, `SELECT 1/0`) },
		"ignored a failed statement": func(ctx context.Context, tx message.Tx) error {
			_ = exec(ctx, tx, `SELECT 1/0`)
			return nil
		},
		"handler ignored a failed statement": func(ctx context.Context, tx message.Tx) error {
			// A slow handler's row is written again, and the engine cannot see a *sql.Stmt fail.
			stmt, err := tx.PrepareContext(ctx, `SELECT 1 / length(pg_sleep(0.3)::text)`)
			if err == nil {
				_, _ = stmt.ExecContext(ctx)
			}
			return err
		},
		"timed out after 4s": func(ctx context.Context, tx message.Tx) error { return exec(ctx, tx, `SELECT pg_sleep(60)`) },
		"timed out after": func(ctx context.Context, _ message.Tx) error {
			<-ctx.Done()
			return nil
		},
		"own deadline": func(ctx context.Context, tx message.Tx) error {
			ctx, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
			defer cancel()
			return fmt.Errorf("own deadline: %w", exec(ctx, tx, `SELECT pg_sleep(60)`))
		},
		"rows left open": func(ctx context.Context, tx message.Tx) error {
			_, err := tx.QueryContext(ctx, `SELECT generate_series(1, 100)`) //nolint:rowserrcheck // That is the fault.
			return errors.Join(err, errors.New("rows left open"))
		},
		"commit: ": func(ctx context.Context, tx message.Tx) error {
			return exec(ctx, tx, `INSERT INTO deferred VALUES (1), (1)`)
		},
	}
	for want, fault := range faults {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			s := newShop(t, outbox.Consumer{MaxFailures: 2})
			harness.Exec(t, s.Receiver, `CREATE TABLE deferred (n integer UNIQUE DEFERRABLE INITIALLY DEFERRED)`)
			timeout := time.Hour
			if strings.HasPrefix(want, "timed out") {
				timeout = 4 * time.Second
			}
			s.StartSeller(func(ctx context.Context, tx message.Tx, m inbox.Message[harness.Order]) error {
				if m.Payload.N != 70 {
					return nil
				}
				return fault(ctx, tx)
			}, inbox.Timeout(timeout))
			s.Resend()

			bad := s.SendMany(s.StartSender(), 101, harness.Numbered)[70]

			harness.Await(t, s.Sender, "dead", `SELECT string_agg(state, ' ') FROM amends.outbox`)
			harness.Expect(t, s.Sender, true, `SELECT failures = 2 AND strpos(error, $2) > 0 FROM amends.outbox WHERE message_id = $1`, bad, want)
			harness.Expect(t, s.Receiver, "100 0", `SELECT count(*) || ' ' || count(*) FILTER (WHERE n = 70) FROM sales`)
			harness.Expect(t, s.Receiver, 100, `SELECT count(*) FROM amends.inbox`)
			harness.Expect(t, s.Sender, 0, `SELECT sum(failures) FROM amends.history`)
		})
	}
}

func TestARejectionIsKeptAndItsWritesAreNot(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{})
	s.StartSeller(func(_ context.Context, _ message.Tx, m inbox.Message[harness.Order]) error {
		if m.Payload.N%10 == 0 {
			return fmt.Errorf("wrapped: %w", inbox.Reject("round number"))
		}
		return nil
	})

	s.SendMany(s.StartSender(), 200, harness.Numbered)

	s.CheckBooks(180, 20)
	harness.Expect(t, s.Sender, "round number", `SELECT DISTINCT reason FROM restocks`)
}

func TestAPayloadThatDoesNotDecodeGoesDeadAheadOfGoodOnes(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{MaxFailures: 3, ResendAfter: time.Hour})
	s.StartSeller(nil)
	s.StartSeller(nil)
	out := s.StartSender()

	bad := s.Send(out, message.Message{Type: harness.Sale.Name(), Payload: json.RawMessage(`{"N":"one"}`)})
	s.SendMany(out, 100, harness.Numbered)

	harness.Await(t, s.Sender, "dead", `SELECT string_agg(state, ' ') FROM amends.outbox`)
	harness.Expect(t, s.Receiver, 100, `SELECT count(*) FROM sales`)
	// Both replicas reported each failure, and each counted once.
	harness.Expect(t, s.Sender, true, `SELECT failures = 3 AND error LIKE 'the payload does not decode%' FROM amends.outbox`)
	if frames := s.Net.Seen(func(p harness.Packet) bool { return harness.IsFrame(p) && p.ID == bad }); len(frames) != 3 {
		t.Errorf("it was sent %d times", len(frames))
	}
}

func TestADeadlockIsNoFailure(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{MaxFailures: 1})
	var runs atomic.Int32
	s.StartSeller(func(ctx context.Context, tx message.Tx, _ inbox.Message[harness.Order]) error {
		switch runs.Add(1) {
		case 1:
			return &pq.Error{Code: "40P01"}
		case 2: // A handler may hide the cause, or even take it for a reason to reject.
			_, _ = tx.ExecContext(ctx, `DO $$ BEGIN RAISE deadlock_detected; END $$`)
			return inbox.Reject("it did not work")
		case 3:
			_, _ = tx.ExecContext(ctx, `SELECT pg_terminate_backend(pg_backend_pid())`)
			return errors.New("it did not work")
		}
		return nil
	})
	s.Resend()

	s.Send(s.StartSender(), harness.Numbered(1))

	s.CheckBooks(1, 0)
	harness.Expect(t, s.Sender, 0, `SELECT failures FROM amends.history`)
}

func TestHandlersThatShareHotRowsAllGetThrough(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{MaxFailures: 1})
	harness.Exec(t, s.Receiver, `CREATE TABLE totals AS SELECT generate_series(0, 6) AS id, 0 AS n`)
	s.StartSeller(func(ctx context.Context, tx message.Tx, m inbox.Message[harness.Order]) error {
		_, err := tx.ExecContext(ctx, `UPDATE totals SET n = n + 1 WHERE id = $1`, m.Payload.N%7)
		return err
	})
	s.Resend()

	s.SendMany(s.StartSender(), 500, harness.Numbered)

	s.CheckBooks(500, 0)
	harness.Expect(t, s.Receiver, 500, `SELECT sum(n) FROM totals`)
}

// privateReceiver moves the consumer's database to a server that the test may break.
func (s shop) privateReceiver() *servers.Postgres {
	pg := testenv.Postgres(s.t)
	url, err := pg.CreateDatabase(s.t.Context(), "shop")
	harness.Must(s.t, err)
	s.Receiver, err = sql.Open("postgres", url)
	harness.Must(s.t, err)
	s.t.Cleanup(func() { _ = s.Receiver.Close() })
	harness.Must(s.t, schema.Migrate(s.t.Context(), s.Receiver))
	harness.Exec(s.t, s.Receiver, harness.SalesTable)
	s.Pair()
	return pg
}

func TestNothingGoesDeadWhileTheConsumersDatabaseIsAway(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := newShop(t, outbox.Consumer{MaxFailures: 1, ResendAfter: 50 * time.Millisecond})
	pg := s.privateReceiver()
	g := harness.NewGate(t)
	s.StartSeller(func(ctx context.Context, tx message.Tx, _ inbox.Message[harness.Order]) error {
		g.Pass()
		_, err := tx.ExecContext(ctx, `SELECT`)
		return err
	})
	s.Resend()
	s.SendMany(s.StartSender(), 20, harness.Numbered)
	g.Await(t, 1)

	harness.Must(t, pg.Crash())
	g.Open()
	harness.Await(t, s.Sender, true, `SELECT min(attempt) > 2 FROM amends.outbox`)
	harness.Must(t, pg.Start())

	s.CheckBooks(20, 0)
}

// Other runs may time out honestly on a busy machine, so the test follows the one
// that still had time left when the database froze.
func TestAHandlerThatTimesOutOnAFrozenDatabaseHasNotFailed(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := newShop(t, outbox.Consumer{MaxFailures: 100})
	pg := s.privateReceiver()
	var caught atomic.Bool
	timedOut := make(chan struct{})
	s.StartSeller(func(ctx context.Context, tx message.Tx, _ inbox.Message[harness.Order]) error {
		if caught.Load() {
			return nil
		}
		if err := errors.Join(pg.Freeze(), ctx.Err()); err != nil {
			return errors.Join(err, pg.Thaw())
		}
		caught.Store(true)
		context.AfterFunc(ctx, func() { close(timedOut) })
		_, err := tx.ExecContext(ctx, `SELECT`)
		return errors.Join(errors.New("caught in the freeze"), err, ctx.Err())
	}, inbox.Timeout(time.Second))
	s.Resend()
	s.Send(s.StartSender(), harness.Numbered(1))

	testenv.Eventually(t, "a handler is caught", caught.Load)
	<-timedOut
	time.Sleep(5 * time.Second) // The length of the outage, which must outlast a ping.
	harness.Must(t, pg.Thaw())

	s.CheckBooks(1, 0)
	if blame := s.Net.Seen(func(p harness.Packet) bool { return strings.Contains(p.Error, "caught") }); len(blame) > 0 {
		t.Errorf("the outage was counted as a failure: %s", blame[0].Error)
	}
}

func TestAShutdownFinishesTheMessagesInHand(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{ResendAfter: time.Hour})
	g := harness.NewGate(t)
	in := s.Inbox()
	harness.HandleSales(t, in, func(ctx context.Context, _ message.Tx, _ inbox.Message[harness.Order]) error {
		g.Pass()
		return ctx.Err()
	})
	ctx, shutDown := context.WithCancel(t.Context())
	defer shutDown()
	stopped := make(chan error)
	go func() { stopped <- in.Run(ctx) }()
	testenv.Eventually(t, "the inbox is ready", func() bool { return in.Ready() == nil })
	s.Send(s.StartSender(), harness.Numbered(1))
	g.Await(t, 1)

	shutDown()
	g.Open()

	harness.Must(t, <-stopped)
	s.CheckBooks(1, 0)
}
