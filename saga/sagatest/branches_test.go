package sagatest_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/message"
	"github.com/amends/amends/saga"
	"github.com/amends/amends/saga/sagatest"
)

var ping = message.Define[string, message.None]("Ping")

func pong(context.Context, message.Tx, inbox.Message[string]) (message.None, error) { return nil, nil }

func TestEveryOrderOfThreeBranchesIsTried(t *testing.T) {
	t.Parallel()
	type list = []string
	for kind, action := range map[string]func(name string) saga.Action[list]{
		"local": func(name string) saga.Action[list] {
			return saga.Local(func(_ context.Context, _ message.Tx, l *list) error { *l = append(*l, name); return nil })
		},
		"call": func(name string) saga.Action[list] {
			return saga.Call(func(_ context.Context, _ saga.Attempt, l *list) error { *l = append(*l, name); return nil })
		},
		"remote": func(name string) saga.Action[list] {
			return saga.Remote("peer", ping, func(list) string { return name }, func(l *list, _ message.None) { *l = append(*l, name) })
		},
	} {
		orders := map[string]bool{}
		_, err := sagatest.Explore(t.Context(), sagatest.Config{Faults: 1}, func(w *sagatest.World) sagatest.Scenario[list] {
			sagatest.Handle(w, ping, pong)
			group := saga.Step[list]{Name: "all"}
			for _, name := range []string{"a", "b", "c"} {
				group.Parallel = append(group.Parallel, saga.Step[list]{Name: name, Do: action(name)})
			}
			return sagatest.Scenario[list]{
				Saga: saga.Steps[list]{Name: "three", Steps: []saga.Step[list]{group}}, Key: "K",
				Invariant: func(_ context.Context, _ message.Tx, end sagatest.End[list]) error {
					if end.Faults == 0 {
						orders[strings.Join(end.Data, "")] = true
					}
					if end.Status == saga.Completed && len(end.Data) != 3 {
						return fmt.Errorf("it completed with %q", end.Data)
					}
					return nil
				},
			}
		})
		if err != nil || len(orders) != 6 {
			t.Errorf("%s: got the orders %v, and error %v", kind, orders, err)
		}
	}
}

func TestAMachineInALoopEndsTheExplorationAtOnce(t *testing.T) {
	t.Parallel()
	twice := func(_ context.Context, t *saga.Turn[int]) error {
		t.Send("peer", ping.New("a"))
		t.Send("peer", ping.New("b"))
		return nil
	}
	runs, err := sagatest.Explore(t.Context(), sagatest.Config{}, func(w *sagatest.World) sagatest.Scenario[int] {
		sagatest.Handle(w, ping, pong)
		return sagatest.Scenario[int]{
			Key: "K", Invariant: func(context.Context, message.Tx, sagatest.End[int]) error { return nil },
			Saga: saga.Machine[int]{Name: "loop", States: []saga.State[int]{
				{Name: "booking", Enter: twice, On: []saga.Transition[int]{saga.OnApplied[int](ping, nil).To("booking", "done")}},
				{Name: "done", Status: saga.Completed},
			}},
		}
	})
	if runs != 1 || err == nil || !strings.Contains(err.Error(), "in a loop") {
		t.Errorf("got %d runs, and error %v", runs, err)
	}
}

func TestAStandInClaimsABusinessKeyOnce(t *testing.T) {
	t.Parallel()
	send := saga.Remote("peer", ping, func(int) string { return "" }, nil)
	_, err := sagatest.Explore(t.Context(), sagatest.Config{Faults: 1}, func(w *sagatest.World) sagatest.Scenario[int] {
		firsts := 0
		sagatest.Handle(w, ping, func(ctx context.Context, tx message.Tx, m inbox.Message[string]) (message.None, error) {
			first, err := m.Claim(ctx, tx, "key")
			if first {
				firsts++
			}
			return nil, err
		})
		return sagatest.Scenario[int]{
			Saga: saga.Steps[int]{Name: "twice", Steps: []saga.Step[int]{{Name: "a", Do: send}, {Name: "b", Do: send}}}, Key: "K",
			Invariant: func(_ context.Context, _ message.Tx, end sagatest.End[int]) error {
				if end.Faults == 0 && (end.Status != saga.Completed || firsts != 1) {
					return fmt.Errorf("%s with %d first claims", end.Status, firsts)
				}
				return nil
			},
		}
	})
	if err != nil {
		t.Error(err)
	}
}
