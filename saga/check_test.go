package saga_test

import (
	"context"
	"testing"
	"time"

	"github.com/amends/amends/saga"
	"github.com/amends/amends/test/harness"
)

func TestAFaultyDefinitionIsRefusedNamingItsStepOrState(t *testing.T) {
	t.Parallel()
	end := state{Name: "end", Status: saga.Completed}
	tick := func(to string) on { return on{saga.OnTimeout[order](time.Second, nil).To(to)} }
	machine := func(states ...state) saga.Machine[order] { return saga.Machine[order]{Name: "order", States: states} }
	with := func(events ...saga.Event) saga.Machine[order] {
		m := placeThenPay()
		m.Events = append(m.Events[:1], events...)
		return m
	}
	pivot := step{Name: "p", Do: deed("p"), Pivot: true}

	for want, definition := range map[string]saga.Definition[order]{
		`saga "": invalid name`:                                saga.Steps[order]{},
		`it has no steps`:                                      steps(),
		`version -1`:                                           saga.Steps[order]{Name: "order", Version: -1},
		`step "a": it has no action`:                           steps(step{Name: "a"}),
		`step "a": its function is nil`:                        steps(step{Name: "a", Do: saga.Local[order](nil)}),
		`step "a": there are two`:                              steps(undoable("a"), undoable("a")),
		`step "undo a": the names`:                             steps(undoable("undo a")),
		`step "a": invalid consumer`:                           steps(step{Name: "a", Do: saga.Remote("", reserve, whole, nil)}),
		`step "a": its retry policy`:                           steps(step{Name: "a", Do: deed("a"), UndoRetry: saga.Retry{Attempts: -1}}),
		`step "a": its compensation would never run`:           steps(pivot, undoable("a")),
		`step "q": "p" is the pivot already`:                   steps(pivot, step{Name: "q", Do: deed("q"), Pivot: true}),
		`step "a": the event "Paid" has no correlation`:        steps(step{Name: "a", Do: saga.Await[order](paid, nil)}),
		`step "a": a compensation cannot wait`:                 steps(step{Name: "a", Do: deed("a"), Undo: saga.Await[order](paid, nil)}),
		`state "a": "timeout" leads to the unknown state "nd"`: machine(state{Name: "a", On: tick("nd")}, end),
		`state "b": it cannot be reached from "a"`:             machine(state{Name: "a", On: tick("end")}, state{Name: "b", On: tick("end")}, end),
		`state "a": there is no way to finish`:                 machine(state{Name: "a", On: tick("a")}),
		`state "a": it has two transitions on "timeout"`:       machine(state{Name: "a", On: append(tick("end"), tick("end")...)}, end),
		`state "a": it is final`:                               machine(state{Name: "a", Status: saga.Completed, On: tick("a")}),
		`state "a": its status cannot be "stuck"`:              machine(state{Name: "a", Status: saga.Stuck}),
		`state "a": "timeout" leads forward again`:             machine(state{Name: "a", Status: saga.Compensating, On: tick("end")}, end),
		`state "open": the event "Paid" has no correlation`:    with(),
		`event "Paid": it has no correlation`:                  with(saga.Correlate(paid, nil)),
		`event "Release": nothing acts on it`:                  with(saga.Correlate(paid, orderID), saga.Correlate(release, orderID)),
	} {
		_, err := saga.Check(definition)
		mentions(t, err, want)
	}
}

func TestRegisteringIsRefusedTwiceLateOrWithoutAnOutbox(t *testing.T) {
	s := newSite(t)
	register := func(definition saga.Definition[order]) error {
		_, err := saga.Register(t.Context(), s.engine, definition)
		return err
	}
	mentions(t, register(steps(reserveStep())), `step "reserve" is remote, and the engine has no Outbox`)
	harness.Must(t, register(steps(undoable("a"))))
	mentions(t, register(steps(undoable("a"))), "registered already")
	harness.Start(t, s.engine)
	mentions(t, register(placeThenPay()), "before Run")
}

func TestTheStoredGraphIsDrawnWithoutTheCode(t *testing.T) {
	s := newSite(t)
	call := saga.Call(func(context.Context, saga.Attempt, *order) error { return nil })
	s.register(steps(step{Name: "pay \"<b>\"\x1b", Do: call, Undo: call}, step{Name: "ship", Do: deed("ship"), Pivot: true}))

	graph, err := saga.New(s.db, saga.Config{}).Graph(t.Context(), "order", 0)

	harness.Must(t, err)
	expect(t, "drawing", graph.Mermaid(), `flowchart TD
    n0["pay #34;#60;b#62;#34;#27;<br>(call)"]
    n1["undo pay #34;#60;b#62;#34;#27;<br>(call)"]
    n2["ship<br>(local, the pivot)"]
    n3(["completed"])
    n4(["compensated"])
    n0 --> n2
    n0 -.->|"no effect"| n4
    n1 -.-> n4
    n0 -.->|"in doubt"| n1
    n2 --> n3
    n2 -.->|"rejected"| n1
`)
}
