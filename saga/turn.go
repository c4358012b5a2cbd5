package saga

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/saga/internal/core"
)

// A Turn is one transition of one instance. All that is done through it commits
// together with the new state, or not at all. A mistake, such as a message that
// cannot be sent, fails the transition.
type Turn[D any] struct {
	Key  string
	Data *D
	// Tx is for business rows. No other instance or transition shares it.
	Tx message.Tx
	// Now is the database's time.
	Now time.Time
	// Label is, in [OnApplied] and [OnRejected], the label that [Turn.SendLabeled] gave the command.
	Label string

	mail    *core.Mail
	targets []string
	// next is the state to enter, or "" to stay.
	next   string
	timers map[string]bool
	output *core.Output
	err    error
}

// Send sends a command, whose verdict comes to [OnApplied] or [OnRejected].
func (t *Turn[D]) Send(consumer string, m message.Message, options ...outbox.Option) {
	t.fail(wire.CheckName("consumer", consumer))
	t.output.Sends = append(t.output.Sends, core.Send{Consumer: consumer, Message: m, Options: options})
}

// SendLabeled is Send for one of several commands of a type. The label, such as a passenger's
// id, comes back with the verdict as [Turn.Label], and is shown in the history.
func (t *Turn[D]) SendLabeled(label, consumer string, m message.Message, options ...outbox.Option) {
	t.fail(wire.CheckName("label", label))
	t.Send(consumer, m, options...)
	t.output.Sends[len(t.output.Sends)-1].Label = label
}

// Publish publishes an event. The saga does not wait for its verdicts.
func (t *Turn[D]) Publish(m message.Message, options ...outbox.Option) {
	t.output.Sends = append(t.output.Sends, core.Send{Message: m, Options: options})
}

// Revoke revokes the commands of a type that earlier turns sent, and whose verdicts the
// machine has not handled. Such a command may still turn out to be applied.
func (t *Turn[D]) Revoke(messageType string) {
	t.output.Revokes = append(t.output.Revokes, messageType)
}

// SetTimer makes the [OnTimer] transition of that name run at the given time. It replaces any
// earlier setting, even one that is already due.
func (t *Turn[D]) SetTimer(name string, at time.Time) {
	if at.IsZero() {
		t.fail(fmt.Errorf("the timer %.255q was set to the zero time", name))
	}
	t.fail(wire.CheckTime("timer", at))
	t.setTimer(name, at)
}

// CancelTimer cancels a timer, if it is set.
func (t *Turn[D]) CancelTimer(name string) { t.setTimer(name, time.Time{}) }

func (t *Turn[D]) setTimer(name string, at time.Time) {
	if !t.timers[name] {
		t.fail(fmt.Errorf("no state acts on the timer %.255q", name))
	}
	if t.output.Timers == nil {
		t.output.Timers = map[string]time.Time{}
	}
	t.output.Timers[name] = at
}

// Goto chooses among the states that were given to [Transition.To], or in an Enter among
// its state's [State.Next].
func (t *Turn[D]) Goto(state string) {
	if !slices.Contains(t.targets, state) {
		t.fail(fmt.Errorf("cannot go to %.255q: a transition chooses among the states given to To, and an Enter among its state's Next", state))
		return
	}
	t.next = state
}

// Stay keeps the machine in its state, whatever was given to [Transition.To]. Enter does not
// run again, and the state's timeout keeps running. In an Enter, it takes back a Goto.
func (t *Turn[D]) Stay() { t.next = "" }

func (t *Turn[D]) fail(mistake error) { t.err = cmp.Or(t.err, mistake) }

// rules holds what each transition needs to know about the whole machine.
type rules[D any] struct {
	states map[string]State[D]
	timers map[string]bool
}

// perform returns a transition's own function, followed by the entry of the
// state that it leads to.
func (r rules[D]) perform(transition Transition[D]) core.Func {
	return typed(func(ctx context.Context, env core.Env, data *D, output *core.Output) (err error) {
		turn := &Turn[D]{
			Key: env.Key, Data: data, Tx: env.Tx, Now: env.Now, Label: env.Job.Label,
			mail: &env.Job.Mail, targets: transition.to, timers: r.timers, output: output,
		}
		if len(transition.to) > 0 {
			turn.next = transition.to[0]
		}
		if transition.run != nil {
			err = transition.run(ctx, turn)
		}
		if err == nil {
			err = r.enter(ctx, turn)
		}
		*data = *turn.Data
		return cmp.Or(err, turn.err)
	})
}

// maxEntries limits the states that one transition passes through.
const maxEntries = 100

// enter enters the turn's next state, and each state that an Enter moves on to.
func (r rules[D]) enter(ctx context.Context, turn *Turn[D]) error {
	for entries := 0; turn.next != ""; entries++ {
		if entries == maxEntries {
			return Reject(fmt.Sprintf("it is in a loop at %q: Enter has moved on %d times in one transition", turn.next, entries))
		}
		state := r.states[turn.next]
		turn.output.State, turn.targets, turn.next = state.Name, state.Next, ""
		if state.Enter == nil {
			break
		}
		if err := state.Enter(ctx, turn); err != nil {
			return err
		}
	}
	return nil
}
