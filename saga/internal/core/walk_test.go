package core

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/message"
)

// TestAnyOrderOfMishapsEndsWithTheBooksBalanced drives random definitions through
// random results, mail and requests, and then lets everything go well.
func TestAnyOrderOfMishapsEndsWithTheBooksBalanced(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4000) {
		w := &walk{Rand: rand.New(rand.NewPCG(seed, 0)), t: t, seed: seed, now: start, effect: map[string]effect{}}
		if w.def.Retry.Attempts = 2; seed%4 == 0 {
			w.drawStates()
		} else {
			w.drawSteps()
		}
		w.toEnd()
	}
}

// An effect is what an action or a compensation has done to the world.
type effect int

const (
	none effect = iota
	perhaps
	certain
)

type walk struct {
	*rand.Rand
	t        *testing.T
	seed     uint64
	def      Definition
	now      time.Time
	instance Instance
	// calm means that nothing goes wrong any more.
	calm   bool
	mailed int64
	// out is the commands with no verdict. A step's is named as its task.
	out    []Send
	effect map[string]effect
	lines  []string
}

func oneOf[T any](w *walk, choices ...T) T { return choices[w.IntN(len(choices))] }

func (w *walk) must(holds bool, what string) {
	if !holds {
		w.t.Fatalf("seed %d: %s\n%s\n%+v", w.seed, what, strings.Join(w.lines, "\n"), w.instance)
	}
}

func (w *walk) drawSteps() {
	w.def.Strict, w.def.Deadline = oneOf(w, false, true), oneOf(w, 0, 3*time.Minute)
	pivot := w.IntN(8)
	for i := range 1 + w.IntN(4) {
		step := Step{Name: strconv.Itoa(i), Do: Action{Kind: oneOf(w, Local, Call, Remote, Await), Type: "E"}, Timeout: oneOf(w, 0, time.Minute)}
		if step.Pivot = i == pivot && step.Do.Kind != Await; i < pivot {
			step.Undo.Kind = oneOf(w, "", Local, Call, Remote)
		}
		w.def.Steps = append(w.def.Steps, step)
	}
}

// drawStates makes a machine that the event E leads to its end.
func (w *walk) drawStates() {
	const last = 3
	for i := range last {
		state := State{Name: strconv.Itoa(i), Status: Running, Transitions: []Transition{{Trigger: Trigger{OnEvent, "E"}, To: []string{strconv.Itoa(i + 1)}}}}
		for _, trigger := range []Trigger{{OnApplied, "C"}, {OnRejected, "C"}, {OnTimer, "T"}, {Kind: OnTimeout}, {Kind: OnCancel}} {
			if w.IntN(2) == 0 {
				state.Transitions = append(state.Transitions, Transition{Trigger: trigger, After: time.Minute, To: []string{strconv.Itoa(i + w.IntN(2))}})
			}
		}
		w.def.States = append(w.def.States, state)
	}
	w.def.States = append(w.def.States, State{Name: strconv.Itoa(last), Status: oneOf(w, Completed, Compensated)})
}

func (w *walk) toEnd() {
	defer func() {
		cause := recover()
		w.must(cause == nil, fmt.Sprint("the core panicked: ", cause))
	}()
	var done *Result
	for moves := 0; !w.instance.Status.Finished(); moves++ {
		w.must(moves < 300, "it does not finish")
		w.calm = moves > 40
		effects := w.next(done)
		switch done = nil; {
		case w.instance.Status.Finished():
		case effects.Job != nil:
			done = w.perform(effects.Job)
			// Only a call leaves the instance open to mail before its result.
			if done == nil || effects.Job.Kind == Call {
				w.disturb()
			}
		case w.calm:
			w.help(effects.Due)
		default:
			w.disturb()
		}
	}
	w.audit()
}

func (w *walk) next(done *Result) Effects {
	turned := w.instance.Compensating
	next, effects := w.def.Next(w.instance, Input{Now: w.now, Done: done, NoCalls: !w.calm && w.IntN(8) == 0})
	w.instance = next
	for _, entry := range effects.History {
		if w.lines = append(w.lines, entry.String()); entry.What == WasSkipped {
			w.effect[entry.Subject] = certain
		}
	}
	w.must(next.Compensating || !turned, "it turned forward again")
	w.must(effects.Job != nil || effects.Starved || effects.Due.IsZero() || effects.Due.After(w.now), "it is due with nothing to do")
	return effects
}

func (w *walk) post(m Mail) {
	w.mailed++
	m.ID, m.Time = w.mailed, w.now
	w.instance.Mail = append(w.instance.Mail, m)
	w.lines = append(w.lines, "> "+m.String())
}

// decide gives a command its verdict, which is now and then told twice.
func (w *walk) decide(kind TriggerKind) {
	i := w.IntN(len(w.out))
	send := w.out[i]
	if w.out = slices.Delete(w.out, i, i+1); kind == OnApplied {
		w.takeEffect(send.Message.Type, Remote)
	}
	for range oneOf(w, 1, 1, 1, 2) {
		w.post(Mail{Trigger: Trigger{kind, send.Message.Type}, Message: send.ID})
	}
}

func (w *walk) takeEffect(task string, kind Kind) {
	w.must(len(w.def.Steps) == 0 || kind == Call || w.effect[task] == none, task+" took effect twice")
	w.effect[task] = certain
}

func (w *walk) disturb() {
	for !w.calm && w.IntN(3) > 0 {
		switch n := w.IntN(12); {
		case n < 5 && len(w.out) > 0:
			w.decide(oneOf(w, OnApplied, OnApplied, OnRejected))
		case n < 8:
			w.now = w.now.Add(oneOf(w, time.Second, 2*time.Second, time.Minute))
		default:
			w.post(Mail{Trigger: oneOf(w, Trigger{OnEvent, "E"}, Trigger{OnEvent, "E"}, Trigger{Kind: OnCancel}, Trigger{Kind: OnRetry}, Trigger{Kind: OnSkip})})
		}
	}
}

// help supplies what the instance says that it waits for, and nothing else.
func (w *walk) help(due time.Time) {
	machine := len(w.def.States) > 0
	step := find(w.def.Steps, func(s *Step) bool { return s.Name == w.instance.State })
	switch {
	case len(w.out) > 0:
		w.decide(OnApplied)
	case w.instance.Status == Stuck && machine:
		w.post(Mail{Trigger: Trigger{Kind: OnSkip}})
	case w.instance.Status == Stuck:
		w.post(Mail{Trigger: Trigger{Kind: OnRetry}})
	case machine && len(w.instance.Tasks) == 0, step != nil && step.Do.Kind == Await && due.IsZero():
		w.post(Mail{Trigger: Trigger{OnEvent, "E"}})
	default:
		w.must(!due.IsZero(), "it waits for ever")
		w.now = due
	}
}

// perform returns a job's result, or nil if its process is lost.
func (w *walk) perform(job *Job) *Result {
	name := job.Task.Name
	begins := len(w.def.Steps) > 0 && (job.Mail.ID == 0 || job.Kind == Await)
	if begins {
		w.checkOrder(job)
	}
	r := &Result{Job: job, Error: "oops"}
	if !w.calm {
		r.Outcome = oneOf(w, Done, Done, Done, Done, Done, Failed, Failed, Rejected, Unreadable, Interrupted)
	}
	switch {
	case r.Outcome != Done:
		if job.Kind == Call && (r.Outcome == Failed || r.Outcome == Interrupted) {
			w.effect[name] = cmp.Or(w.effect[name], perhaps)
		}
		if r.Outcome == Interrupted && (job.Kind != Call || w.IntN(2) == 0) {
			return nil
		}
	case len(w.def.States) > 0:
		w.transit(r)
	case begins && job.Kind == Remote:
		w.send(r, name)
	case begins:
		w.takeEffect(name, job.Kind)
	}
	return r
}

func (w *walk) checkOrder(job *Job) {
	step, undoes := strings.CutPrefix(job.Task.Name, undoPrefix)
	w.must(undoes == w.instance.Compensating, job.Task.Name+" goes the wrong way")
	w.must(!undoes || w.effect[step] != none, job.Task.Name+" has nothing to undo")
	for _, send := range w.out {
		w.must(strings.HasPrefix(send.Message.Type, undoPrefix) && !w.def.Strict, job.Task.Name+" overtakes "+send.Message.Type)
	}
}

func (w *walk) send(r *Result, messageType string) {
	r.Sends = []Send{{ID: uuid.New(), Consumer: "peer", Message: message.Message{Type: messageType}}}
	w.out = append(w.out, r.Sends...)
}

func (w *walk) transit(r *Result) {
	if t := w.def.state(w.instance.State).transition(r.Job.Task.Trigger); t != nil {
		r.State = t.To[0]
	}
	if w.calm {
		return
	}
	if w.IntN(2) == 0 {
		w.send(r, "C")
	}
	r.Revokes = oneOf(w, nil, nil, []string{"C"})
	r.Timers = oneOf(w, nil, map[string]time.Time{"T": w.now.Add(time.Second)})
}

func (w *walk) audit() {
	w.must(len(w.out)+len(w.instance.Mail) == 0, "it finished with commands out or mail unread")
	for _, step := range w.def.Steps {
		did, undid := w.effect[step.Name], w.effect[UndoName(step.Name)]
		if w.instance.Status == Completed {
			w.must(did == certain && undid == none, "it completed without step "+step.Name)
			continue
		}
		w.must(did == none || step.Undo.Kind == "" || undid == certain, "step "+step.Name+" was not compensated")
		w.must(did != certain || !step.Pivot, "it turned round after its pivot")
	}
}
