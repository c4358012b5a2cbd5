package inbox_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/test/harness"
)

func TestNoMessageSeesTheTenantThatAnotherHasSet(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{})
	harness.Exec(t, s.Receiver, `CREATE TABLE seen (n integer, tenant text, xid xid8)`)
	s.StartSeller(func(ctx context.Context, tx message.Tx, m inbox.Message[harness.Order]) error {
		if m.Payload.N%2 == 0 {
			if err := harness.Execute(ctx, tx, `SELECT set_config('app.tenant', $1, true)`, fmt.Sprint(m.Payload.N)); err != nil {
				return err
			}
		}
		return harness.Execute(ctx, tx, `INSERT INTO seen VALUES ($1, current_setting('app.tenant', true), pg_current_xact_id())`, m.Payload.N)
	})
	s.Resend()

	s.SendMany(s.StartSender(), 200, harness.Numbered)

	s.CheckBooks(200, 0)
	harness.Expect(t, s.Receiver, 0, `SELECT count(*) FROM seen WHERE n % 2 = 1 AND tenant <> ''`)
	harness.Expect(t, s.Receiver, 200, `SELECT count(DISTINCT xid) FROM seen`)
}

func TestBatchSizeLetsMessagesShareATransaction(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{ResendAfter: time.Hour})
	harness.Exec(t, s.Receiver, `ALTER TABLE sales ADD xid xid8 DEFAULT pg_current_xact_id()`)
	s.StartSeller(func(_ context.Context, _ message.Tx, m inbox.Message[harness.Order]) error {
		if m.Payload.N%10 == 0 {
			return inbox.Reject("round number")
		}
		return nil
	}, inbox.BatchSize(8), inbox.Concurrency(1))

	s.SendMany(s.StartSender(), 200, harness.Numbered)

	s.CheckBooks(180, 20)
	harness.Expect(t, s.Receiver, true, `SELECT max(n) BETWEEN 2 AND 8 FROM (SELECT count(*) AS n FROM sales GROUP BY xid) shared`)
}

func TestWhatAHandlerSetsForItselfDoesNotStopItsVerdict(t *testing.T) {
	t.Parallel()
	for name, options := range map[string][]inbox.Option{"alone": nil, "shared": {inbox.BatchSize(8)}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newShop(t, outbox.Consumer{MaxFailures: 1})
			role := "clerk_" + strings.ReplaceAll(uuid.NewString(), "-", "")
			harness.Exec(t, s.Receiver, `CREATE ROLE `+role+`; GRANT ALL ON sales, sales_position_seq TO `+role+`; GRANT USAGE ON SCHEMA public TO `+role)
			settings := []string{`SET LOCAL ROLE ` + role, `SET LOCAL SESSION AUTHORIZATION ` + role, `SET LOCAL search_path = pg_catalog, public`}
			if options == nil {
				settings = append(settings, `SET TRANSACTION READ ONLY`)
			}
			s.StartSeller(func(ctx context.Context, tx message.Tx, m inbox.Message[harness.Order]) error {
				err := harness.Execute(ctx, tx, settings[m.Payload.N%len(settings)])
				if err == nil && m.Payload.N >= 16 {
					err = inbox.Reject("too late")
				}
				return err
			}, options...)
			s.Resend()

			s.SendMany(s.StartSender(), 20, harness.Numbered)

			s.CheckBooks(16, 4)
			harness.Expect(t, s.Sender, 16, `SELECT count(*) FROM amends.history WHERE result::text = payload::text`)
		})
	}
}

func TestADeferredTriggerRunsWithTheHandlersRole(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{})
	role := "clerk_" + strings.ReplaceAll(uuid.NewString(), "-", "")
	harness.Exec(t, s.Receiver, `
		CREATE ROLE `+role+`;
		CREATE TABLE checked (role text);
		GRANT ALL ON checked TO `+role+`;
		GRANT USAGE ON SCHEMA public TO `+role+`;
		CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO checked VALUES (current_user); RETURN NULL; END';
		CREATE CONSTRAINT TRIGGER note AFTER INSERT ON sales INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION note()`)
	s.StartSeller(func(ctx context.Context, tx message.Tx, _ inbox.Message[harness.Order]) error {
		return harness.Execute(ctx, tx, `SET LOCAL ROLE `+role)
	})
	s.Resend()

	s.Send(s.StartSender(), harness.Numbered(1))

	s.CheckBooks(1, 0)
	harness.Expect(t, s.Receiver, role, `SELECT role FROM checked`)
}

func TestAHandlerThatNeverReturnsIsAbandonedAndNamed(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	blocks := map[string]func(*testing.T, message.Tx){
		"in Go":  func(t *testing.T, _ message.Tx) { <-t.Context().Done() },
		"in SQL": func(t *testing.T, tx message.Tx) { _ = harness.Execute(t.Context(), tx, `SELECT pg_sleep(3600)`) },
	}
	for name, block := range blocks {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newShop(t, outbox.Consumer{MaxFailures: 2})
			var log testenv.Log
			in := inbox.New(s.Receiver, s.Net, inbox.Config{Consumer: harness.Consumer, Logger: log.Logger()})
			harness.HandleSales(t, in, func(_ context.Context, tx message.Tx, m inbox.Message[harness.Order]) error {
				if m.Payload.N == 7 {
					block(t, tx)
					<-t.Context().Done()
				}
				return nil
			}, inbox.Timeout(3*time.Second))
			stop := harness.Start(t, in)
			s.Resend()

			bad := s.SendMany(s.StartSender(), 30, harness.Numbered)[7]

			harness.Await(t, s.Sender, "dead 2 the handler timed out after 3s, and has not returned",
				`SELECT string_agg(concat_ws(' ', state, failures, error), ',') FROM amends.outbox`)
			harness.Expect(t, s.Receiver, "29 0", `SELECT count(*) || ' ' || count(*) FILTER (WHERE n = 7) FROM sales`)
			harness.Await(t, s.Receiver, 0, `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND backend_xid IS NOT NULL`)
			stop()
			if !log.Has("is abandoned", bad.String()) {
				t.Errorf("the log does not name %s:\n%s", bad, &log)
			}
		})
	}
}

func TestRunReturnsAfterTheShutdownTimeoutThoughAHandlerNeverDoes(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{ResendAfter: time.Hour})
	g := harness.NewGate(t)
	in := inbox.New(s.Receiver, s.Net, inbox.Config{Consumer: harness.Consumer, Logger: testenv.Logger(t), ShutdownTimeout: time.Millisecond})
	harness.HandleSales(t, in, func(context.Context, message.Tx, inbox.Message[harness.Order]) error {
		g.Pass()
		return nil
	}, inbox.Timeout(time.Hour))
	harness.Must(t, inbox.HandleCall(in, charge, func(context.Context, inbox.Message[int]) (string, error) {
		g.Pass()
		return "paid", nil
	}, inbox.Timeout(time.Hour)))
	stop := harness.Start(t, in)
	out := s.StartSender()
	s.Send(out, harness.Numbered(1))
	s.Send(out, charge.New(2))
	g.Await(t, 2)

	stop()

	harness.Expect(t, s.Receiver, 0, `SELECT count(*) FROM sales`)
	harness.Expect(t, s.Sender, 0, `SELECT sum(failures) FROM amends.outbox`)
	// The call may still be at work, so its lease stays.
	harness.Expect(t, s.Receiver, "Charge", `SELECT type FROM amends.inbox WHERE lease_time > now()`)
}

func TestNothingStartsOnceTheContextHasEnded(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{ResendAfter: time.Hour})
	g := harness.NewGate(t)
	in := inbox.New(s.Receiver, s.Net, inbox.Config{Consumer: harness.Consumer, Logger: testenv.Logger(t), ShutdownTimeout: time.Hour})
	harness.HandleSales(t, in, func(context.Context, message.Tx, inbox.Message[harness.Order]) error {
		g.Pass()
		return nil
	}, inbox.Concurrency(2), inbox.Timeout(time.Hour))
	harness.Must(t, inbox.HandleCall(in, charge, func(context.Context, inbox.Message[int]) (string, error) {
		g.Pass()
		return "paid", nil
	}, inbox.Concurrency(3), inbox.Timeout(time.Hour)))
	ctx, shutDown := context.WithCancel(t.Context())
	defer shutDown()
	stopped := make(chan error)
	go func() { stopped <- in.Run(ctx) }()
	testenv.Eventually(t, "the inbox is ready", func() bool { return in.Ready() == nil })
	out := s.StartSender()
	s.SendMany(out, 15, harness.Numbered)
	s.SendMany(out, 15, charge.New)
	g.Await(t, 5)

	shutDown()
	g.Open()

	harness.Must(t, <-stopped)
	if runs := len(g.Reached); runs != 5 {
		t.Errorf("%d handlers ran, and 5 had begun before the shutdown", runs)
	}
	harness.Await(t, s.Sender, 5, `SELECT count(*) FROM amends.history`)
	harness.Expect(t, s.Receiver, 5, `SELECT count(*) FROM amends.inbox`)
}

func TestAnErrorThatLooksLikeAnOutageCountsAgainstTheOneMessageThatCausesIt(t *testing.T) {
	t.Parallel()
	for want, query := range map[string]string{
		"temp_file_limit":        `SET LOCAL temp_file_limit = 0; SET LOCAL work_mem = 64; SELECT count(*) FROM generate_series(1, 100000)`,
		"out of memory":          `DO $$ BEGIN RAISE out_of_memory USING MESSAGE = 'out of memory'; END $$`,
		"read-only transaction":  `SET TRANSACTION READ ONLY; DELETE FROM sales`,
		"terminating connection": `SELECT pg_terminate_backend(pg_backend_pid())`,
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			s := newShop(t, outbox.Consumer{MaxFailures: 2})
			var runs atomic.Int32
			s.StartSeller(func(ctx context.Context, tx message.Tx, m inbox.Message[harness.Order]) error {
				if m.Payload.N != 0 {
					return nil
				}
				runs.Add(1)
				if err := harness.Execute(ctx, tx, query); err != nil {
					return fmt.Errorf("%s: %w", want, err)
				}
				return errors.New("the statement did not fail")
			})
			s.Resend()
			out := s.StartSender()

			s.Send(out, harness.Numbered(0))
			testenv.Eventually(t, "it has met its error", func() bool { return runs.Load() > 1 })
			s.SendMany(out, 5, func(i int) message.Message { return harness.Numbered(i + 1) })

			harness.Await(t, s.Sender, "dead 2", `SELECT string_agg(state || ' ' || failures, ',') FROM amends.outbox`)
			harness.Expect(t, s.Sender, true, `SELECT strpos(error, $1) > 0 OR error LIKE '%bad connection%' FROM amends.outbox`, want)
			harness.Expect(t, s.Receiver, 5, `SELECT count(*) FROM sales`)
		})
	}
}

func TestAFullDiskCountsAgainstNoMessage(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{MaxFailures: 1})
	var full atomic.Bool
	var refused atomic.Int32
	s.StartSeller(func(ctx context.Context, tx message.Tx, _ inbox.Message[harness.Order]) error {
		if !full.Load() {
			return nil
		}
		refused.Add(1)
		return harness.Execute(ctx, tx, `DO $$ BEGIN RAISE disk_full; END $$`)
	})
	s.Resend()
	out := s.StartSender()
	s.Send(out, harness.Numbered(0))
	s.Drained()

	full.Store(true)
	s.SendMany(out, 5, harness.Numbered)
	testenv.Eventually(t, "each has been tried several times", func() bool { return refused.Load() >= 25 })
	full.Store(false)

	s.CheckBooks(6, 0)
	harness.Expect(t, s.Sender, 0, `SELECT sum(failures) FROM amends.history`)
}

func TestACallThatOutlivesItsTimeoutKeepsItsLeaseAndItsLateSuccessCounts(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := newShop(t, outbox.Consumer{MaxFailures: 3})
	g := harness.NewGate(t)
	var calls atomic.Int32
	for range 2 {
		s.cashier(func(context.Context, inbox.Message[int]) (string, error) {
			if calls.Add(1) > 1 {
				return "", inbox.Reject("a second attempt")
			}
			g.Pass()
			return "paid", nil
		}, inbox.Timeout(time.Second))
	}
	s.Resend()
	out := s.payer()
	id := s.Send(out, charge.New(1))

	harness.Await(t, s.Sender, "dead", `SELECT state FROM amends.outbox`)
	harness.Await(t, s.Receiver, true, `SELECT now() > timeout_time + '4s' AND lease_time > now() FROM amends.inbox`)
	s.Revoke(out, id)
	harness.Await(t, s.Sender, true, `SELECT revoked AND state = 'dead' AND error LIKE '%has not returned' FROM amends.outbox`)
	g.Open()

	harness.Await(t, s.Sender, `1 applied "paid"`, verdicts)
	if calls.Load() != 1 {
		t.Errorf("there were %d calls", calls.Load())
	}
}

func TestTheLateResultOfACallThatWasOvertakenIsLoggedAndNotStored(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{})
	first, second := harness.NewGate(t), harness.NewGate(t)
	var log testenv.Log
	frozen := inbox.New(s.Receiver, s.Net, inbox.Config{Consumer: harness.Consumer, Logger: log.Logger()})
	harness.Must(t, inbox.HandleCall(frozen, charge, func(context.Context, inbox.Message[int]) (string, error) {
		first.Pass()
		return "paid late", nil
	}, inbox.Timeout(time.Hour)))
	harness.Start(t, frozen)
	s.Resend()
	id := s.Send(s.payer(), charge.New(1))
	first.Await(t, 1)
	s.cashier(func(context.Context, inbox.Message[int]) (string, error) {
		second.Pass()
		return "paid", nil
	}, inbox.Timeout(time.Hour))

	harness.Exec(t, s.Receiver, `UPDATE amends.inbox SET lease_time = now()`)
	second.Await(t, 1)
	first.Open()
	testenv.Eventually(t, "the late result is logged", func() bool { return log.Has("late result", "paid late", id.String()) })
	second.Open()

	harness.Await(t, s.Sender, `1 applied "paid"`, verdicts)
}
