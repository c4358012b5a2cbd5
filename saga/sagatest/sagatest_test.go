package sagatest_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/saga"
	"github.com/amends/amends/saga/sagatest"
	"github.com/amends/amends/test/harness"
)

func TestMain(m *testing.M) { testenv.Main(m) }

type trip struct{ ID string }

var (
	book     = message.Define[trip, message.None]("Book")
	unbook   = message.Define[trip, message.None]("Unbook")
	approved = message.Define[trip, message.None]("Approved")
)

func whole(t trip) trip    { return t }
func tripID(t trip) string { return t.ID }

// An agency is a world with every kind of step in it.
type agency struct {
	seats, tickets int
	// paid holds each key's balance, and has a compensated key's as 0.
	paid    map[string]int
	gateway struct{ forgetsRefunds bool }
	steps   saga.Steps[trip]
}

func newAgency(w *sagatest.World) *agency {
	a := &agency{paid: map[string]int{}}
	sagatest.Handle(w, book, func(_ context.Context, _ message.Tx, m inbox.Message[trip]) (message.None, error) {
		a.seats++
		w.PublishAfter(time.Second, approved.New(m.Payload))
		return nil, nil
	})
	sagatest.Handle(w, unbook, func(context.Context, message.Tx, inbox.Message[trip]) (message.None, error) {
		a.seats--
		return nil, nil
	})
	a.steps = saga.Steps[trip]{
		Name: "trip", Deadline: time.Hour, Retry: saga.Retry{Attempts: 2},
		Events: []saga.Event{saga.Correlate(approved, tripID)},
		Steps: []saga.Step[trip]{
			{Name: "book", Do: saga.Remote("airline", book, whole, nil), Undo: saga.Remote("airline", unbook, whole, nil), Timeout: time.Minute},
			{Name: "approve", Do: saga.Await[trip](approved, nil), Timeout: time.Minute},
			{Name: "pay", Do: saga.Call(a.pay), Undo: saga.Call(a.refund)},
			{Name: "issue", Pivot: true, Do: saga.Local(func(context.Context, message.Tx, *trip) error { a.tickets++; return nil })},
			{Name: "mail", Do: saga.Call(func(context.Context, saga.Attempt, *trip) error { return nil })},
		},
	}
	return a
}

func (a *agency) pay(_ context.Context, attempt saga.Attempt, _ *trip) error {
	if _, seen := a.paid[attempt.IdempotencyKey]; !seen {
		a.paid[attempt.IdempotencyKey] = 1
	}
	return nil
}

func (a *agency) refund(_ context.Context, attempt saga.Attempt, _ *trip) error {
	if a.paid[attempt.Undoes] = 0; a.gateway.forgetsRefunds {
		delete(a.paid, attempt.Undoes)
	}
	return nil
}

func (a *agency) balance(_ context.Context, _ message.Tx, end sagatest.End[trip]) error {
	want, paid := 0, 0
	if end.Status == saga.Completed {
		want = 1
	}
	for _, amount := range a.paid {
		paid += amount
	}
	if a.seats != want || paid != want || a.tickets != want || end.Faults == 0 && want == 0 {
		return fmt.Errorf("%s with %d seats, %d payments and %d tickets", end.Status, a.seats, paid, a.tickets)
	}
	return nil
}

func explore(t *testing.T, faults int, spoil func(*agency)) (int, error) {
	return sagatest.Explore(t.Context(), sagatest.Config{Faults: faults}, func(w *sagatest.World) sagatest.Scenario[trip] {
		a := newAgency(w)
		spoil(a)
		return sagatest.Scenario[trip]{Saga: a.steps, Key: "t1", Data: trip{"t1"}, Invariant: a.balance}
	})
}

// This is also the widest test of the engine's core.
func TestASoundSagaSurvivesAnyThreeFaults(t *testing.T) {
	t.Parallel()
	for faults, strict := range map[int]bool{3: false, 2: true} {
		if runs, err := explore(t, faults, func(a *agency) { a.steps.StrictUndo = strict }); err != nil || runs < 100*faults {
			t.Errorf("%d runs: %v", runs, err)
		}
	}
}

func TestMistakesAreFound(t *testing.T) {
	t.Parallel()
	for want, spoil := range map[string]func(*agency){
		"compensated with 1 seats":        func(a *agency) { a.steps.Steps[0].Undo = saga.Action[trip]{} },
		"the late request of pay arrives": func(a *agency) { a.gateway.forgetsRefunds = true },
		"issue panicked: out of paper": func(a *agency) {
			a.steps.Steps[3].Do = saga.Local(func(context.Context, message.Tx, *trip) error { panic("out of paper") })
		},
		`it waits for ever at "approve", with no timeout`: func(a *agency) {
			a.steps.Events = []saga.Event{saga.Correlate(approved, func(trip) string { return "another" })}
			a.steps.Deadline, a.steps.Steps[1].Timeout = 0, 0
		},
		"it is stuck, and a retry cannot help": func(a *agency) {
			a.steps.Steps[2].Undo = saga.Call(func(context.Context, saga.Attempt, *trip) error { return errors.New("no") })
		},
		`nothing stands in for the consumer of "Other"`: func(a *agency) {
			a.steps.Steps[0].Do = saga.Remote("airline", message.Define[trip, int]("Other"), whole, nil)
		},
		`step "pay": there are two of that name`: func(a *agency) { a.steps.Steps[4].Name = "pay" },
	} {
		if _, err := explore(t, 1, spoil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v\nwant %q", err, want)
		}
	}
}

func TestWithADatabaseWorkOutsideTheTransactionIsFound(t *testing.T) {
	t.Parallel()
	db, _ := testenv.Database(t)
	harness.Exec(t, db, `CREATE TABLE tickets (id text)`)
	for _, mailsInside := range []bool{false, true} {
		_, err := sagatest.Explore(t.Context(), sagatest.Config{DB: db}, func(w *sagatest.World) sagatest.Scenario[trip] {
			mails := 0
			issue := func(ctx context.Context, turn *saga.Turn[trip], event trip) error {
				if mailsInside {
					mails++
				}
				_, err := turn.Tx.ExecContext(ctx, `INSERT INTO tickets VALUES ($1)`, event.ID)
				return err
			}
			w.Publish(approved.New(trip{"t1"}))
			return sagatest.Scenario[trip]{
				Saga: saga.Machine[trip]{Name: "trip", Events: []saga.Event{saga.StartOn(approved, tripID)}, States: []saga.State[trip]{
					{Name: "new", On: []saga.Transition[trip]{saga.On(approved, issue).To("issued")}},
					{Name: "issued", Status: saga.Completed},
				}},
				Invariant: func(ctx context.Context, tx message.Tx, _ sagatest.End[trip]) error {
					var tickets int
					if err := tx.QueryRowContext(ctx, `SELECT count(*) FROM tickets`).Scan(&tickets); err != nil || tickets == 1 && mails <= 1 {
						return err
					}
					return fmt.Errorf("%d tickets and %d mails", tickets, mails)
				},
			}
		})
		if found := err != nil && strings.Contains(err.Error(), "1 tickets and 2 mails"); found != mailsInside || !found && err != nil {
			t.Errorf("mail inside the transition: %t; got %v", mailsInside, err)
		}
	}
}
