package saga_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/amends/amends/message"
	"github.com/amends/amends/saga"
	"github.com/amends/amends/test/harness"
)

func TestConcurrentStartsWithOneKeyMakeOneInstance(t *testing.T) {
	s := newSite(t)
	checkout := s.serve(steps(undoable("a"), undoable("b")))
	var started atomic.Int64
	var callers sync.WaitGroup
	for range 32 {
		callers.Go(func() {
			tx := harness.Begin(t, s.db)
			first, err := checkout.Start(t.Context(), tx, "k", order{ID: "k"})
			if err = errors.Join(err, tx.Commit()); err != nil {
				t.Error(err)
			}
			if first {
				started.Add(1)
			}
		})
	}
	callers.Wait()

	s.reaches("k", saga.Completed)
	expect(t, "starts", started.Load(), 1)
	s.did("k", "a b")
}

func TestEachKindOfFailureCostsOnlyItsOwnInstance(t *testing.T) {
	s := newSite(t)
	harness.Exec(t, s.db, `CREATE TABLE deferred (n integer UNIQUE DEFERRABLE INITIALLY DEFERRED)`)
	exec := func(ctx context.Context, tx message.Tx, query string) error {
		_, err := tx.ExecContext(ctx, query)
		return err
	}
	faults := map[string]func(context.Context, message.Tx, *order) error{
		"panicked: oops": func(context.Context, message.Tx, *order) error { panic("oops") },
		"by zero":        func(ctx context.Context, tx message.Tx, _ *order) error { return exec(ctx, tx, `SELECT 1/0`) },
		"ignored a failed statement": func(ctx context.Context, tx message.Tx, _ *order) error {
			_ = exec(ctx, tx, `SELECT 1/0`)
			return nil
		},
		"commit: ": func(ctx context.Context, tx message.Tx, _ *order) error {
			return exec(ctx, tx, `INSERT INTO deferred VALUES (1), (1)`)
		},
		"cancel": func(ctx context.Context, tx message.Tx, _ *order) error {
			ctx, cancel := context.WithTimeout(ctx, 10*time.Millisecond)
			defer cancel()
			return fmt.Errorf("cancel: %w", exec(ctx, tx, `SELECT pg_sleep(60)`))
		},
		"keep rows in a table": func(_ context.Context, _ message.Tx, o *order) error {
			o.Note = strings.Repeat("x", saga.MaxDataBytes)
			return nil
		},
	}
	definition := steps(undoable("a"), step{Name: "b", Do: deed("b", func(ctx context.Context, tx message.Tx, o *order) error {
		if fault := faults[o.ID]; fault != nil {
			return fault(ctx, tx, o)
		}
		return nil
	})})
	checkout := s.serve(definition)
	s.replica(saga.Config{}).serve(definition)
	var keys []string
	for key := range faults {
		for range 10 {
			keys = append(keys, strconv.Itoa(len(keys)))
		}
		keys = append(keys, key)
	}

	s.start(checkout, keys...)

	for _, key := range keys {
		if faults[key] == nil {
			expect(t, "history of "+key, story(s.reaches(key, saga.Completed).History), "started\na done\nb done\ncompleted")
			s.did(key, "a b")
			continue
		}
		instance := s.reaches(key, saga.Compensated)
		expect(t, "failures of "+key, strings.Count(story(instance.History), "b failed"), quick.Attempts)
		expect(t, instance.Reason+" names "+key, strings.Contains(instance.Reason, key), true)
		s.did(key, "a una")
	}
}

func TestASagaStillTurnsBackWhenTheFailedStepWouldNowSucceed(t *testing.T) {
	s := newSite(t)
	definition := func(undoA, c func(context.Context, message.Tx, *order) error) saga.Steps[order] {
		d := steps(step{Name: "a", Do: deed("a"), Undo: deed("una", undoA)}, undoable("b"), step{Name: "c", Do: deed("c", c)})
		d.Retry.Attempts = 1 << 20
		return d
	}
	succeed := func(context.Context, message.Tx, *order) error { return nil }
	checkout := s.register(definition(func(context.Context, message.Tx, *order) error { return errors.New("not here") }, refuse))
	stop := harness.Start(t, s.engine)
	s.start(checkout, "k")
	s.notes("k", "undo b done")
	stop()

	s.replica(saga.Config{}).serve(definition(succeed, succeed))

	s.reaches("k", saga.Compensated)
	s.did("k", "a b unb una")
}

func TestACompensationThatFailsForGoodLeavesTheSagaStuckUntilRetriedOrSkipped(t *testing.T) {
	s := newSite(t)
	var fixed atomic.Bool
	broken := step{Name: "b", Do: deed("b"), Undo: deed("unb", func(context.Context, message.Tx, *order) error {
		if fixed.Load() {
			return nil
		}
		return errors.New("jammed")
	})}
	s.start(s.serve(steps(undoable("a"), broken, step{Name: "c", Do: deed("c", refuse)})), "retry", "skip")
	for _, key := range []string{"retry", "skip"} {
		expect(t, "failures", story(s.reaches(key, saga.Stuck).UndoFailures), "undo b failed: jammed\nundo b failed: jammed\nundo b failed: jammed")
		s.notes(key, "undo a done")
	}
	stuck, err := s.engine.List(t.Context(), saga.Filter{Status: saga.Stuck})
	harness.Must(t, err)
	expect(t, "stuck sagas", len(stuck), 2)
	mentions(t, s.ask((*saga.Engine).Skip, "skip", "undo a"), `not stuck at "undo a", but at ["undo b"]`)

	fixed.Store(true)
	harness.Must(t, errors.Join(s.ask((*saga.Engine).Retry, "retry", ""), s.ask((*saga.Engine).Skip, "skip", "")))

	s.reaches("retry", saga.Compensated)
	s.reaches("skip", saga.Compensated)
	s.did("retry", "a b una unb")
	s.did("skip", "a b una")
	mentions(t, s.ask((*saga.Engine).Retry, "retry", ""), "not stuck: it is compensated")
	mentions(t, s.ask((*saga.Engine).Cancel, "retry", ""), "too late: it is compensated")
	mentions(t, s.ask((*saga.Engine).Cancel, "nobody", ""), "not found")
}

func TestAStuckSagaCanBeLookedUpThoughItsDefinitionIsGone(t *testing.T) {
	s := newSite(t)
	broken := step{Name: "a", Do: deed("a"), Undo: deed("una", func(context.Context, message.Tx, *order) error { return errors.New("jammed") })}
	s.start(s.serve(steps(broken, step{Name: "b", Do: deed("b", refuse)})), "orphan")
	expect(t, "skippable tasks", len(s.reaches("orphan", saga.Stuck).Skippable), 1)

	harness.Exec(t, s.db, `DELETE FROM amends.saga_definitions`)

	expect(t, "skippable tasks", len(s.reaches("orphan", saga.Stuck).Skippable), 0)
}

func TestAFinishedSagaHasNoDeadlineLeftToPass(t *testing.T) {
	s := newSite(t)
	definition := steps(undoable("a"), step{Name: "wait", Do: saga.Await[order](paid, nil)})
	definition.Events, definition.Deadline = []saga.Event{saga.Correlate(paid, orderID)}, time.Hour
	s.deliverTo(s.serve(definition), "paid")

	expect(t, "timers", len(s.reaches("paid", saga.Completed).Timers), 0)
	harness.Expect(t, s.db, true, `SELECT due_time IS NULL FROM amends.sagas WHERE key = 'paid'`)
	s.ring("unpaid", "deadline")
	expect(t, "reason", s.reaches("unpaid", saga.Compensated).Reason, "the deadline passed")
	s.did("paid", "a")
	s.did("unpaid", "a una")
}

// deliverTo starts an instance that has been paid for, and one that has not.
func (s site) deliverTo(checkout *saga.Saga[order], key string) {
	s.deliver(paid.New(order{ID: key}))
	s.start(checkout, key, "un"+key)
	s.notes("un"+key, "a done")
}

func TestInstancesFinishUnderTheVersionThatTheyBeganWith(t *testing.T) {
	s := newSite(t)
	first := steps(undoable("a"), step{Name: "wait", Do: saga.Await[order](paid, nil)}, undoable("z"))
	first.Events = []saga.Event{saga.Correlate(paid, orderID)}
	second := first
	second.Steps = []step{first.Steps[0], first.Steps[1], undoable("new"), first.Steps[2]}
	s.start(s.register(first), "old")

	deployed := s.replica(saga.Config{})
	_, err := saga.Register(t.Context(), deployed.engine, second)
	mentions(t, err, "give the change a new version")
	second.Version = 2
	deployed.start(deployed.serve(second), "new")
	deployed.deliver(paid.New(order{ID: "old"}))
	deployed.deliver(paid.New(order{ID: "new"}))
	s.reaches("new", saga.Completed)
	s.did("old", "")

	harness.Start(t, s.engine)

	s.reaches("old", saga.Completed)
	s.did("old", "a z")
	s.did("new", "a new z")
}

func TestWhatNoLongerDecodesMakesOnlyThatSagaStuck(t *testing.T) {
	s := newSite(t)
	s.start(s.register(steps(undoable("a"))), "data", "progress", "sound")
	harness.Exec(t, s.db, `UPDATE amends.sagas SET data = '{"ID":5}' WHERE key = 'data'`)
	harness.Exec(t, s.db, `UPDATE amends.sagas SET progress = '[]' WHERE key = 'progress'`)

	harness.Start(t, s.engine)

	s.reaches("sound", saga.Completed)
	for _, key := range []string{"data", "progress"} {
		s.reaches(key, saga.Stuck)
		s.notes(key, "the saga's "+key+" does not decode")
		harness.Exec(t, s.db, `UPDATE amends.sagas SET data = json_build_object('ID', key), progress = nullif(progress::text, '[]')::json WHERE key = $1`, key)
		harness.Must(t, s.ask((*saga.Engine).Retry, key, ""))
		s.reaches(key, saga.Completed)
		s.did(key, "a")
	}
}

func TestABadStartIsRefusedAndLeavesTheTransactionUsable(t *testing.T) {
	s := newSite(t)
	checkout := s.serve(steps(undoable("a")))
	odd := order{ID: "ключ '; --", Note: "\x00<\u2028>"}
	harness.InTx(t, s.db, func(tx *sql.Tx) error {
		for key, data := range map[string]order{"": {}, "a\x00": {}, strings.Repeat("k", 256): {}, "big": {Note: strings.Repeat("x", saga.MaxDataBytes)}} {
			if _, err := checkout.Start(t.Context(), tx, key, data); !errors.Is(err, message.ErrInvalid) {
				t.Errorf("start %.10q: %v", key, err)
			}
		}
		_, err := checkout.Start(t.Context(), tx, odd.ID, odd)
		return err
	})

	s.reaches(odd.ID, saga.Completed)
	_, data, err := checkout.Lookup(t.Context(), odd.ID)
	harness.Must(t, err)
	expect(t, "data", data, odd)
}

func TestADeadlineCountsFromTheStartThoughNoEngineWasRunning(t *testing.T) {
	s := newSite(t)
	definition := steps(undoable("a"))
	definition.Deadline = time.Hour
	s.start(s.register(definition), "stale", "fresh")
	harness.Exec(t, s.db, `UPDATE amends.sagas SET create_time = create_time - interval '2h' WHERE key = 'stale'`)

	harness.Start(t, s.engine)

	s.reaches("fresh", saga.Completed)
	stale := s.await("stale", "finished", func(i saga.Instance) bool { return i.Status.Finished() })
	expect(t, "reason", stale.Reason, "the deadline passed")
	s.did("stale", "")
}
