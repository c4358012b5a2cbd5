package saga_test

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/saga"
	"github.com/amends/amends/test/harness"
)

const completedQuery = `SELECT count(*) FROM amends.sagas WHERE status = 'completed'`

func numbered(n int) []string {
	keys := make([]string, n)
	for i := range keys {
		keys[i] = strconv.Itoa(i)
	}
	return keys
}

// A logBook holds what an engine has logged.
type logBook struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logBook) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

// await waits for a line that holds both texts.
func (l *logBook) await(t *testing.T, first, second string) {
	t.Helper()
	testenv.Eventually(t, "the log says "+first, func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		for line := range strings.Lines(l.text.String()) {
			if strings.Contains(line, first) && strings.Contains(line, second) {
				return true
			}
		}
		return false
	})
}

// logged is replica for a test that reads the log.
func (s site) logged(config saga.Config) (site, *logBook) {
	book := &logBook{}
	config.Logger = slog.New(slog.NewTextHandler(book, nil))
	s.engine = saga.New(s.db, config)
	return s, book
}

// localForms returns a saga for each form in which work gets a transaction.
func localForms(run func(context.Context, message.Tx, *order) error, timeout time.Duration) map[string]saga.Definition[order] {
	return map[string]saga.Definition[order]{
		"step": steps(step{Name: "a", Do: saga.Local(run), Timeout: timeout}),
		"transition": saga.Machine[order]{Name: "order", Retry: quick, States: []state{{
			Name: "done", Status: saga.Completed,
			Enter: func(ctx context.Context, t *turn) error { return run(ctx, t.Tx, t.Data) },
		}}},
	}
}

func TestNoInstanceSeesAnothersTenant(t *testing.T) {
	t.Parallel()
	write := func(ctx context.Context, tx message.Tx, o *order) (err error) {
		if n, _ := strconv.Atoi(o.ID); n%2 == 0 {
			_, err = tx.ExecContext(ctx, `SELECT set_config('app.tenant', $1, true)`, o.ID)
		}
		if err == nil {
			_, err = tx.ExecContext(ctx, `INSERT INTO deeds (key, deed) VALUES ($1, nullif(current_setting('app.tenant', true), ''))`, o.ID)
		}
		return err
	}
	for name, definition := range localForms(write, 0) {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.start(s.serve(definition), numbered(100)...)

			harness.Await(t, s.db, 100, completedQuery)
			harness.Expect(t, s.db, "50 own, 50 none", `
				SELECT count(*) FILTER (WHERE deed = key) || ' own, ' || count(*) FILTER (WHERE deed IS NULL) || ' none' FROM deeds`)
		})
	}
}

func TestEachLocalStepInARowHasItsOwnDeferredConstraints(t *testing.T) {
	s := newSite(t)
	harness.Exec(t, s.db, `
		CREATE TABLE parents (id text PRIMARY KEY);
		CREATE TABLE children (parent text REFERENCES parents DEFERRABLE INITIALLY DEFERRED)`)
	childFirst := func(name string) step {
		return step{Name: name, Do: saga.Local(func(ctx context.Context, tx message.Tx, o *order) error {
			_, err := tx.ExecContext(ctx, `INSERT INTO children VALUES ($1)`, name+o.ID)
			if err == nil {
				_, err = tx.ExecContext(ctx, `INSERT INTO parents VALUES ($1)`, name+o.ID)
			}
			return err
		})}
	}

	s.start(s.serve(steps(childFirst("a"), childFirst("b"))), numbered(50)...)

	harness.Await(t, s.db, 50, completedQuery)
	harness.Expect(t, s.db, 100, `SELECT count(*) FROM children`)
	harness.Expect(t, s.db, 0, `SELECT count(*) FROM amends.saga_history WHERE what = 'failed'`)
}

func TestARoleThatAStepSetsDoesNotBindTheEngine(t *testing.T) {
	t.Parallel()
	// This role of PostgreSQL's own has no right to the engine's tables.
	const setRole = `SET LOCAL ROLE pg_signal_backend`
	asRole := func(ctx context.Context, tx message.Tx, _ *order) error {
		_, err := tx.ExecContext(ctx, setRole)
		return err
	}
	for name, definition := range map[string]saga.Definition[order]{
		"step": steps(step{Name: "a", Do: saga.Local(asRole)}, reserveStep()),
		"transition": saga.Machine[order]{Name: "order", States: []state{{
			Name: "open", On: on{saga.OnApplied[order](reserve, nil).To("done")},
			Enter: func(ctx context.Context, t *turn) error {
				t.Send(harness.Consumer, reserve.New(*t.Data))
				return asRole(ctx, t.Tx, nil)
			},
		}, {Name: "done", Status: saga.Completed}}},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPair(t, outbox.Consumer{})
			p.stock(nil)

			p.start(p.serve(definition), "k")

			expect(t, "failures", strings.Count(story(p.reaches("k", saga.Completed).History), "failed"), 0)
			p.stockDid("k", "reserve")
		})
	}
}

func TestAStepThatBlocksForEverFailsAtItsTimeout(t *testing.T) {
	s, log := newSite(t).logged(saga.Config{Concurrency: 1})
	g := newGate(t)
	checkout := s.register(steps(undoable("a"), step{
		Name: "b", Timeout: 2 * time.Second, Retry: saga.Retry{Attempts: 1},
		Do: deed("b", func(_ context.Context, _ message.Tx, o *order) error {
			if o.ID == "blocked" {
				g.pass()
			}
			return nil
		}),
	}))
	stop := harness.Start(t, s.engine)
	s.start(checkout, "blocked")
	g.await(t, 1)
	s.start(checkout, "other")

	s.reaches("other", saga.Completed)
	mentions(t, errors.New(s.reaches("blocked", saga.Compensated).Reason), "timed out")
	s.did("blocked", "a una")
	log.await(t, "abandoned", "key=blocked")
	stop()
}

func TestRunReturnsThoughWorkBlocksForEver(t *testing.T) {
	t.Parallel()
	for name, action := range map[string]func(block func()) saga.Action[order]{
		"local": func(block func()) saga.Action[order] {
			return saga.Local(func(context.Context, message.Tx, *order) error { block(); return nil })
		},
		"call": func(block func()) saga.Action[order] {
			return saga.Call(func(context.Context, saga.Attempt, *order) error { block(); return nil })
		},
		"payload": func(block func()) saga.Action[order] {
			return saga.Remote(harness.Consumer, reserve, func(o order) order { block(); return o }, nil)
		},
	} {
		t.Run(name, func(t *testing.T) {
			p, g := newPair(t, outbox.Consumer{}), newGate(t)
			s := p.replica(saga.Config{Outbox: p.out, ShutdownTimeout: time.Millisecond})
			s.start(s.register(steps(step{Name: "a", Do: action(g.pass), Retry: saga.Retry{Attempts: 1}})), "k")
			stop := harness.Start(t, s.engine)
			g.await(t, 1)

			stop()

			// A shutdown is no failure.
			expect(t, "failures", strings.Count(story(s.reaches("k", saga.Running).History), "failed"), 0)
		})
	}
}

func TestAStepThatAlwaysExceedsTempFileLimitFails(t *testing.T) {
	s := newSite(t)
	s.start(s.serve(steps(step{Name: "a", Do: deed("a", func(ctx context.Context, tx message.Tx, o *order) (err error) {
		if o.ID == "large" {
			_, err = tx.ExecContext(ctx, `SET LOCAL work_mem = '64kB'; SET LOCAL temp_file_limit = '64kB';
				SELECT n FROM generate_series(1, 100000) n ORDER BY n DESC`)
		}
		return err
	})})), "large", "small")

	s.reaches("small", saga.Completed)
	mentions(t, errors.New(s.reaches("large", saga.Compensated).Reason), "temp_file_limit")
}

func TestAnErrorThatLooksLikeAnOutageCountsWhileOtherInstancesSucceed(t *testing.T) {
	s := newSite(t)
	checkout := s.serve(steps(step{Name: "a", Do: deed("a", func(ctx context.Context, tx message.Tx, o *order) (err error) {
		if o.ID == "large" {
			_, err = tx.ExecContext(ctx, `DO $$ BEGIN RAISE 'out of memory' USING ERRCODE = '53200'; END $$`)
		}
		return err
	})}))
	s.start(checkout, "large")

	others := 0
	large := s.await("large", "compensated", func(i saga.Instance) bool {
		others++
		s.start(checkout, strconv.Itoa(others))
		return i.Status == saga.Compensated
	})

	mentions(t, errors.New(large.Reason), "out of memory")
}

func TestSlowStepsOfOneSagaLeaveWorkersToAnother(t *testing.T) {
	s, g := newSite(t).replica(saga.Config{Concurrency: 4}), newGate(t)
	slow := steps(step{Name: "a", Timeout: time.Hour, Do: saga.Local(func(context.Context, message.Tx, *order) error { g.pass(); return nil })})
	slow.Name = "slow"
	s.start(s.register(slow), numbered(10)...)
	checkout := s.serve(steps(undoable("a")))
	g.await(t, 3)

	s.start(checkout, "k")

	s.reaches("k", saga.Completed)
	expect(t, "slow steps at once", g.arrivals.Load(), 3)
}

func TestTheDefaultConcurrencyLeavesHalfOfABoundedPool(t *testing.T) {
	s, g := newSite(t), newGate(t)
	s.db.SetMaxOpenConns(4)
	// Each step needs a second connection, which it would never get from a full pool.
	s.start(s.serve(steps(step{Name: "a", Retry: saga.Retry{Attempts: 1}, Do: saga.Local(func(ctx context.Context, _ message.Tx, _ *order) error {
		g.pass()
		return s.db.PingContext(ctx)
	})})), numbered(20)...)
	g.await(t, 2)

	g.open()

	harness.Await(t, s.db, 20, completedQuery)
}

func TestNothingStartsAfterTheContextEnds(t *testing.T) {
	t.Parallel()
	for name, action := range map[string]func(work func()) saga.Action[order]{
		"local": func(work func()) saga.Action[order] {
			return saga.Local(func(context.Context, message.Tx, *order) error { work(); return nil })
		},
		"call": func(work func()) saga.Action[order] {
			return saga.Call(func(context.Context, saga.Attempt, *order) error { work(); return nil })
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t).replica(saga.Config{Concurrency: 1, Calls: 1, ShutdownTimeout: time.Hour})
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			var runs atomic.Int64
			stop := action(func() { runs.Add(1); cancel() })
			s.start(s.register(steps(step{Name: "a", Do: stop}, step{Name: "b", Do: stop})), numbered(20)...)

			harness.Must(t, s.engine.Run(ctx))

			expect(t, "runs", runs.Load(), 1)
			harness.Expect(t, s.db, 1, `SELECT count(*) FROM amends.saga_history WHERE what = 'done'`)
		})
	}
}

// lateCall returns a step whose call ignores its timeout until the gate opens.
func lateCall(g *gate, attempts int, result error) step {
	return step{
		Name: "charge", Timeout: 10 * time.Millisecond, Retry: saga.Retry{Attempts: attempts, After: time.Millisecond}, Undo: deed("refund"),
		Do: saga.Call(func(_ context.Context, _ saga.Attempt, o *order) error {
			g.pass()
			o.Note = "charged"
			return result
		}),
	}
}

func TestACallPastItsTimeoutKeepsItsLeaseAndCountsFailures(t *testing.T) {
	t.Parallel()
	for want, result := range map[saga.Status]error{saga.Completed: nil, saga.Compensated: errors.New("no reply")} {
		t.Run(string(want), func(t *testing.T) {
			s, g := newSite(t), newGate(t)
			definition := steps(lateCall(g, 2, result))
			s.replica(saga.Config{}).serve(definition)
			s.start(s.serve(definition), "k")

			task := s.reaches("k", saga.Stuck).Tasks[0]
			mentions(t, errors.New(task.Error), "has not returned")
			expect(t, "failures", task.Failures, 2)
			harness.Expect(t, s.db, true, `SELECT lease_time > now() FROM amends.sagas`)
			s.did("k", "")
			g.open()

			ended := s.reaches("k", want)
			expect(t, "the call's data is kept", strings.Contains(string(ended.Data), "charged"), result == nil)
			expect(t, "runs", g.arrivals.Load(), 1)
		})
	}
}

func TestTheResultOfACallThatWasSkippedIsLoggedAndNotStored(t *testing.T) {
	s, log := newSite(t).logged(saga.Config{})
	g := newGate(t)
	s.start(s.serve(steps(lateCall(g, 1, nil), undoable("z"))), "k")
	s.reaches("k", saga.Stuck)
	harness.Must(t, s.ask((*saga.Engine).Skip, "k", ""))
	s.reaches("k", saga.Completed)

	g.open()

	log.await(t, "result is dropped", "key=k")
	expect(t, "data", string(s.reaches("k", saga.Completed).Data), `{"ID":"k"}`)
}

func TestAProcessDoesNotTakeOverItsOwnCall(t *testing.T) {
	s, g := newSite(t).replica(saga.Config{Lease: time.Hour}), newGate(t)
	checkout := s.serve(steps(step{Name: "call", Do: saga.Call(func(_ context.Context, _ saga.Attempt, o *order) error {
		if o.ID == "slow" {
			g.pass()
		}
		return nil
	})}))
	s.start(checkout, "slow")
	g.await(t, 1)

	// An outage has kept the lease from being renewed.
	harness.Exec(t, s.db, `UPDATE amends.sagas SET due_time = now(), lease_time = now()`)
	s.start(checkout, "later")
	s.reaches("later", saga.Completed)
	g.open()

	expect(t, "history", story(s.reaches("slow", saga.Completed).History), "started\ncall done\ncompleted")
	expect(t, "runs", g.arrivals.Load(), 1)
}
