package saga_test

import (
	"context"
	"database/sql"
	"errors"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/saga"
	"github.com/amends/amends/test/harness"
)

const (
	crashURL, crashForm = "SAGA_TEST_CRASH_URL", "SAGA_TEST_CRASH_FORM"
	crashStatus         = 42
)

// crashing returns a saga whose work of the given form calls crash for one instance.
func crashing(form string, crash func()) saga.Definition[order] {
	work := func(o *order) error {
		if o.ID == "poison" {
			crash()
		}
		return nil
	}
	local := func(_ context.Context, _ message.Tx, o *order) error { return work(o) }
	if form == "transition" {
		return localForms(local, 0)[form]
	}
	if form == "beside a call" {
		return crashingBesideACall(crash)
	}
	definition := steps(undoable("a"), step{Name: "fatal", Do: map[string]saga.Action[order]{
		"local": saga.Local(local),
		"call":  saga.Call(func(_ context.Context, _ saga.Attempt, o *order) error { return work(o) }),
		"await": saga.Await(paid, func(o *order, _ order) error { return work(o) }),
	}[form]})
	if form == "await" {
		definition.Events = []saga.Event{saga.Correlate(paid, orderID)}
	}
	return definition
}

// crashingBesideACall returns a saga that calls crash for an event. Its call lasts
// as long as its process.
func crashingBesideACall(crash func()) saga.Definition[order] {
	definition := steps(step{Name: "all", Parallel: []step{
		{Name: "fatal", Do: saga.Await(paid, func(*order, order) error {
			crash()
			return nil
		})},
		{Name: "innocent", Timeout: time.Hour, Do: saga.Call(func(ctx context.Context, _ saga.Attempt, _ *order) error {
			<-ctx.Done()
			return ctx.Err()
		})},
	}})
	definition.Events = []saga.Event{saga.Correlate(paid, orderID)}
	return definition
}

// TestCrashingProcess is the process that the test below starts. It ends once no
// instance is running.
func TestCrashingProcess(t *testing.T) {
	if os.Getenv(crashURL) == "" {
		t.Skip("another test runs this as a process")
	}
	db, err := sql.Open("postgres", os.Getenv(crashURL))
	harness.Must(t, err)
	db.SetMaxIdleConns(32)
	s := site{t: t, db: db}.replica(saga.Config{Lease: time.Second})
	s.serve(crashing(os.Getenv(crashForm), func() { os.Exit(crashStatus) }))
	harness.Await(t, db, 0, `SELECT count(*) FROM amends.sagas WHERE status = 'running'`)
}

func TestWorkThatKillsItsProcessMakesOnlyItsSagaStuck(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for form, task := range map[string]string{"local": "fatal", "call": "fatal", "await": "fatal", "transition": "start"} {
		t.Run(form, func(t *testing.T) {
			t.Parallel()
			db, url := harness.Database(t)
			harness.Exec(t, db, deedsTable)
			s := site{t: t, db: db}.replica(saga.Config{})
			keys := append([]string{"poison"}, numbered(20)...)
			s.start(s.register(crashing(form, func() {})), keys...)
			for i := 0; form == "await" && i < len(keys); i++ {
				s.deliver(paid.New(order{ID: keys[i]}))
			}

			superviseCrashes(t, url, form)

			harness.Expect(t, db, 20, completedQuery)
			stuck := s.reaches("poison", saga.Stuck).Tasks[0]
			expect(t, "stuck task", stuck.Name, task)
			mentions(t, errors.New(stuck.Error), "killed its process")

			// This process has the corrected code.
			harness.Must(t, s.ask((*saga.Engine).Retry, "poison", ""))
			harness.Start(t, s.engine)
			s.reaches("poison", saga.Completed)
		})
	}
}

func TestACrashBesideACallIsNotBlamedOnTheCall(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	const form = "beside a call"
	db, url := harness.Database(t)
	s := site{t: t, db: db}.replica(saga.Config{})
	s.start(s.register(crashing(form, func() {})), "poison")
	first := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestCrashingProcess$")
	first.Env = append(os.Environ(), crashURL+"="+url, crashForm+"="+form)
	harness.Must(t, first.Start())
	harness.Await(t, db, true, `SELECT lease_time IS NOT NULL FROM amends.sagas`)

	s.deliver(paid.New(order{ID: "poison"}))

	mentions(t, first.Wait(), "exit status 42")
	superviseCrashes(t, url, form)
	for _, task := range s.reaches("poison", saga.Stuck).Tasks {
		expect(t, task.Name+" is stuck", task.Stuck, task.Name == "fatal")
	}
}

// superviseCrashes restarts the process until it ends well.
func superviseCrashes(t *testing.T, url, form string) {
	t.Helper()
	for range 12 {
		process := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestCrashingProcess$")
		process.Env = append(os.Environ(), crashURL+"="+url, crashForm+"="+form)
		output, err := process.CombinedOutput()
		if err == nil {
			return
		}
		if process.ProcessState.ExitCode() != crashStatus {
			t.Fatalf("%v\n%s", err, output)
		}
	}
	t.Fatal("the process crashes for ever")
}
