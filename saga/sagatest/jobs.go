package sagatest

import (
	"cmp"
	"context"
	"errors"

	"github.com/amends/amends/saga"
	"github.com/amends/amends/saga/internal/core"
)

var (
	errInjected  = errors.New("an injected failure")
	errNoReply   = errors.New("no reply")
	errRejection = saga.Reject("an injected rejection")
)

// perform runs a job. It returns no result where a real engine would have none
// to store, and for a call that others may join.
func (r *run) perform(ctx context.Context, job *core.Job) *core.Result {
	switch job.Kind {
	case core.Call:
		r.calls = append(r.calls, job)
		if r.definition.FansOut() {
			return nil
		}
		return r.finishCall(ctx)
	case core.Local:
		return r.local(ctx, job)
	default:
		return job.Result(r.inTx(ctx, job, nil))
	}
}

// faultOf returns the fault to inject into this attempt at a job.
func (r *run) faultOf(job *core.Job, faults ...fault) fault {
	name := job.Task.Name
	if lasting := r.lasting[name]; lasting != none {
		return lasting
	}
	// A rejection says that nothing took effect, which an earlier attempt may have made untrue.
	if len(r.definition.Steps) > 0 && !job.Task.InDoubt {
		faults = append(faults, rejected)
	}
	f := r.point(name, faults...)
	if f == failsForGood || f == losesReplies || f == hangs {
		r.lasting[name] = f
	}
	return f
}

func (r *run) local(ctx context.Context, job *core.Job) *core.Result {
	switch r.faultOf(job, failsOnce, failsForGood, crashes, stalls) {
	case rejected:
		return job.Result(core.Output{}, errRejection)
	case failsOnce, failsForGood:
		return job.Result(core.Output{}, errInjected)
	case crashes:
		// Without a database, not running it is the only way to roll it back.
		if r.tx != nil {
			_, _ = r.inTx(ctx, job, errInjected)
		}
		return nil
	case stalls:
		r.advanceClock(r.pastTimer())
		return nil
	case cancelled:
		return nil
	default:
		return job.Result(r.inTx(ctx, job, nil))
	}
}

// inTx runs a job and sends its messages. If injected is not nil, the job then fails with it.
func (r *run) inTx(ctx context.Context, job *core.Job, injected error) (output core.Output, err error) {
	err = r.atomically(ctx, func() (err error) {
		env := r.env(job)
		env.Tx = r.Tx()
		output, err = r.invoke(ctx, env)
		return cmp.Or(err, injected)
	})
	for i := 0; err == nil && i < len(output.Sends); i++ {
		send := &output.Sends[i]
		if send.Consumer == "" {
			send.ID = r.send(r.now, event, "", send.Message)
			continue
		}
		send.ID = r.send(r.now, command, send.Consumer, send.Message)
		r.inFlight[len(r.inFlight)-1].task = job.Task.Name
		r.sent[send.ID] = *r.inFlight[len(r.inFlight)-1]
	}
	return output, err
}

func (r *run) env(job *core.Job) core.Env {
	return core.Env{Job: job, Saga: r.definition.Name, Key: r.key, Data: job.Data, Now: r.now}
}

func (r *run) invoke(ctx context.Context, env core.Env) (output core.Output, err error) {
	err = r.guard(env.Job.Task.Name, func() (err error) {
		output, err = env.Run(ctx, r.middleware)
		return err
	})
	return output, err
}

func (r *run) call(ctx context.Context, job *core.Job) *core.Result {
	env, first := r.env(job), r.lasting[job.Task.Name] == none
	switch r.faultOf(job, failsOnce, failsForGood, losesReply, losesReplies, crashes, hangs, repeats, stalls) {
	case rejected:
		return job.Result(core.Output{}, errRejection)
	case failsOnce, failsForGood:
		return job.Result(core.Output{}, errInjected)
	case losesReply, losesReplies:
		_, _ = r.invoke(ctx, env)
		return job.Result(core.Output{}, errNoReply)
	case crashes:
		_, _ = r.invoke(ctx, env)
		return nil
	case hangs:
		if first {
			r.late = append(r.late, env)
		}
		return job.Result(core.Output{}, errNoReply)
	case repeats:
		r.late = append(r.late, env)
	case stalls:
		r.advanceClock(r.pastTimer())
	default:
	}
	return job.Result(r.invoke(ctx, env))
}

func (r *run) deliverLateCalls(ctx context.Context) {
	for _, env := range r.late {
		r.log("the late request of " + env.Job.Task.Name + " arrives")
		_, _ = r.invoke(ctx, env)
	}
}
