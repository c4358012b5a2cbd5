package saga

import (
	"context"
	"time"

	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
	"github.com/amends/amends/saga/internal/core"
)

// Steps is a saga whose steps run in order, over data that they share.
//
// The saga starts to compensate on a rejection, a timeout, the deadline or a cancel, or when a
// step runs out of attempts. It never goes forward again. It waits for the outcome of the step
// in progress, and then compensates each step that took effect or may have, starting with the
// last.
type Steps[D any] struct {
	Name string
	// Version is 1 if zero. An instance keeps the one that it started with, so
	// raise it when the steps change, and register both until the old ones finish.
	Version int
	Steps   []Step[D]
	// Events says how the events that steps await find their instance.
	Events []Event
	// Retry is the policy of the steps that have none.
	Retry Retry
	// Deadline, if set, makes an instance compensate that long after it was started.
	Deadline time.Duration
	// StrictUndo starts each compensation only after the previous one has succeeded. By default it
	// is enough that the previous one has been sent, or has failed once.
	StrictUndo bool
}

// A Step is an action and its compensation.
type Step[D any] struct {
	Name string
	Do   Action[D]
	// Undo, if set, compensates for Do. If it is rejected or runs out of attempts, the saga is
	// stuck.
	Undo Action[D]
	// Timeout is for Do. It limits each attempt of a Local or a Call, by default to
	// 30s, and the wait of a Remote or an Await, by default not at all.
	Timeout time.Duration
	// UndoTimeout limits each attempt of a Local or a Call in Undo, by default to 30s.
	UndoTimeout time.Duration
	// Retry and UndoRetry are for failures in this process. Failures in a Remote's consumer follow
	// its outbox.Consumer, and a command that goes dead is revoked.
	Retry, UndoRetry Retry
	// Pivot makes this step the point of no return. Once it has begun, only its own rejection
	// makes the saga compensate. After it the saga goes forward or is stuck, so neither it nor a
	// later step has an Undo.
	//
	// The pivot is a single step that always runs: not a group, a branch, or a step with a list or
	// a condition.
	Pivot bool

	// If, when set, skips the step and its compensation unless it returns true. It is asked once,
	// when the saga reaches the step or its group.
	If func(data D) bool
	// Parallel makes the step a group, whose branches run at once. A group has no action of its
	// own, and ends when every branch has. If a branch fails, the saga stops the others, waits for
	// their outcomes, and compensates those that took effect or may have.
	Parallel []Step[D]
	// Limit is how many elements of a [ForEach] run together: 16 by default, and 1,000 at most.
	Limit int

	// count is the length of a ForEach's list, and mistake what was wrong with its arguments.
	count   func(*D) (int, error)
	mistake string
}

// An Action is work for a step: a [Local], [Remote], [Call] or [Await]. Its
// function may change the data, and the change is kept if it succeeds. An error
// from [Reject] is a rejection. Any other error, or a panic, is a failure.
type Action[D any] struct {
	// action lacks its functions, which are run and receive.
	action       core.Action
	run, receive work[D]
}

// work is an action's function, over typed data.
type work[D any] func(context.Context, core.Env, *D, *core.Output) error

func (a Action[D]) toCore() core.Action {
	if a.run != nil {
		a.action.Run = typed(a.run)
	}
	if a.receive != nil {
		a.action.Receive = typed(a.receive)
	}
	return a.action
}

// Local is work in the saga's own database. It runs in the transaction that
// records it, so its writes happen exactly once. No other instance shares that
// transaction, but consecutive local steps of one instance may.
func Local[D any](run func(ctx context.Context, tx message.Tx, data *D) error) Action[D] {
	a := Action[D]{action: core.Action{Kind: core.Local}}
	if run != nil {
		a.run = func(ctx context.Context, env core.Env, data *D, _ *core.Output) error { return run(ctx, env.Tx, data) }
	}
	return a
}

// Remote sends a command to a consumer, and waits for its verdict. payload builds the command.
// keep, which may be nil, copies its result into the data.
//
// A timeout revokes the command, and the saga still waits to learn whether it was applied. So
// a compensation never overtakes its action.
func Remote[D, P, R any](consumer string, t message.Type[P, R], payload func(data D) P, keep func(data *D, result R)) Action[D] {
	a := Action[D]{action: core.Action{Kind: core.Remote, Consumer: consumer, Type: t.Name()}}
	if payload != nil {
		a.run = func(_ context.Context, _ core.Env, data *D, output *core.Output) error {
			output.Sends = []core.Send{{Consumer: consumer, Message: t.New(payload(*data))}}
			return nil
		}
	}
	a.receive = func(_ context.Context, env core.Env, data *D, _ *core.Output) error {
		if keep == nil {
			return nil
		}
		var result R
		err := wire.Unmarshal("result", env.Job.Mail.Result, &result)
		if err == nil {
			keep(data, result)
		}
		return err
	}
	return a
}

// An Attempt is one run of a [Call].
type Attempt struct {
	_ [0]func() // No ==, so that it can gain a field of any type.

	// IdempotencyKey is the same for every attempt at this action of this
	// instance. Only an operator's retry of a rejection gets a new one.
	IdempotencyKey string
	// Undoes is, in a compensation, the IdempotencyKey of the step's action.
	Undoes string
	// Failures counts the earlier attempts that failed.
	Failures int
}

// Call is work outside the database, such as a request to a payment gateway. It holds no
// transaction, and runs at least once.
//
// After a failure, a timeout or a crash, it is unknown whether the call took effect. If the
// saga then compensates, this step is compensated too, without the data that the call would
// have added: identify the call by [Attempt.Undoes]. The callee must accept a compensation for
// a key that it has never seen, and reject that key from then on, since the original request
// may still arrive.
func Call[D any](run func(ctx context.Context, attempt Attempt, data *D) error) Action[D] {
	a := Action[D]{action: core.Action{Kind: core.Call}}
	if run != nil {
		a.run = func(ctx context.Context, env core.Env, data *D, _ *core.Output) error {
			own, action := env.Keys()
			return run(ctx, Attempt{IdempotencyKey: own, Undoes: action, Failures: env.Job.Task.Failures}, data)
		}
	}
	return a
}

// Await waits for an event, which [Steps.Events] must list. An event that arrives early is
// kept until then. receive, which may be nil, copies the event into the data.
func Await[D, P, R any](t message.Type[P, R], receive func(data *D, event P) error) Action[D] {
	return Action[D]{
		action: core.Action{Kind: core.Await, Type: t.Name()},
		receive: func(_ context.Context, env core.Env, data *D, _ *core.Output) error {
			if receive == nil {
				return nil
			}
			var event P
			if err := wire.Unmarshal("event", env.Job.Mail.Payload, &event); err != nil {
				return err
			}
			return receive(data, event)
		},
	}
}

func (s Steps[D]) toCore() *core.Definition {
	d := &core.Definition{
		Name: s.Name, Version: s.Version, Events: coreEvents(s.Events), Retry: s.Retry.toCore(),
		Deadline: s.Deadline, Strict: s.StrictUndo,
	}
	for _, step := range s.Steps {
		converted := step.toCore()
		if step.If != nil || step.count != nil || len(step.Parallel) > 0 {
			converted.Plan = typed(step.plan)
		}
		d.Steps = append(d.Steps, converted)
	}
	return d
}

func (s Step[D]) toCore() core.Step {
	step := core.Step{
		Name: s.Name, Do: s.Do.toCore(), Undo: s.Undo.toCore(), Timeout: s.Timeout, UndoTimeout: s.UndoTimeout,
		Retry: s.Retry.toCore(), UndoRetry: s.UndoRetry.toCore(), Pivot: s.Pivot,
		Each: s.count != nil, Limit: s.Limit, Conditional: s.If != nil, Mistake: s.mistake,
	}
	for _, branch := range s.Parallel {
		step.Parallel = append(step.Parallel, branch.toCore())
	}
	return step
}
