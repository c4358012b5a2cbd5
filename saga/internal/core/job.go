package core

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/attempt"
	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
)

// ErrUnreadable reports saga data that does not decode. Neither a retry nor a
// compensation could work on it, so the instance is stuck at once.
var ErrUnreadable = errors.New("the saga's data does not decode")

// ErrListCopied reports a mistake in the code of a step that has a list. It too makes the saga stuck.
var ErrListCopied = errors.New("its list function returns a copy, so changes to the elements would be lost: return a slice of the data")

// A Func is a user's code, with its types erased.
type Func func(context.Context, Env) (Output, error)

// Env is what a Func is given.
type Env struct {
	Job *Job
	// Tx is nil in a call.
	Tx     message.Tx
	Source uuid.UUID
	Saga   string
	Key    string
	Data   json.RawMessage
	Now    time.Time
}

// Keys returns the idempotency key of the job, and of the action that it
// compensates, if any. They come from names alone, so a restore keeps them.
func (e Env) Keys() (own, action string) {
	key := func(task string, round int) string {
		return uuid.NewSHA1(e.Source, fmt.Appendf(nil, "%s\x00%s\x00%s\x00%d", e.Saga, e.Key, task, round)).String()
	}
	if task := &e.Job.Task; task.undoes() {
		// An action that can be undone is never retried after a rejection.
		action = key(task.Name[len(undoPrefix):], 0)
	}
	return key(e.Job.Task.Name, e.Job.Task.Round), action
}

// Output is what a Func that succeeds asks for.
type Output struct {
	Data json.RawMessage
	// State is the one that a transition enters, or "" to stay.
	State string
	Sends []Send
	// Revokes lists the types whose outstanding commands to revoke. It does not affect Sends.
	Revokes []string
	// Timers are set, or with the zero time cancelled.
	Timers map[string]time.Time
	// Counts is a plan's: the number of elements of each branch.
	Counts []int
}

// A Send is a command, or with no consumer an event. Whoever runs the job sends
// it in the job's transaction, and fills in the id.
type Send struct {
	ID       uuid.UUID
	Consumer string
	Message  message.Message
	Options  []outbox.Option
	Label    string
}

// A Job asks for a Func to be run, and for its Result to be the next input.
// One that is not a call may be left alone: it is asked for again.
type Job struct {
	Task Task
	// Kind is Local or Call, or else the job only builds a command or handles mail.
	Kind    Kind
	Run     Func
	Timeout time.Duration
	// Mail is what the job handles, if its ID is not 0.
	Mail Mail
	// Label is that of the command whose verdict the job handles.
	Label string
	// Data is the instance's data as the job was requested.
	Data json.RawMessage
}

// An Outcome is how a job ended.
type Outcome int

// The outcomes.
const (
	Done Outcome = iota
	Rejected
	Failed
	Unreadable
	// Interrupted is a call that a shutdown or an outage cut short.
	Interrupted
	// Overdue is a call that is still running past its timeout. Another result follows.
	Overdue
	// Crashed is a job that keeps killing its process.
	Crashed
	// Postponed is a job that had no effect, and asks to run again after the result's Wait.
	Postponed
)

// A Result is what became of a job.
type Result struct {
	Job     *Job
	Outcome Outcome
	Error   string
	Wait    time.Duration
	// Final means that a failure is not to be retried.
	Final bool
	Output
}

// Result interprets what the job's Func returned.
func (j *Job) Result(output Output, err error) *Result {
	r := &Result{Job: j, Outcome: Failed, Final: attempt.IsFinal(err), Wait: attempt.Postponement(err)}
	reason, rejected := attempt.Rejection(err)
	switch {
	case err == nil:
		return &Result{Job: j, Outcome: Done, Output: output}
	case errors.Is(err, attempt.ErrInterrupted):
		r.Outcome = Interrupted
	case errors.Is(err, ErrUnreadable), errors.Is(err, ErrListCopied):
		r.Outcome = Unreadable
	case errors.Is(err, attempt.ErrKillsProcess):
		r.Outcome = Crashed
	case rejected:
		return &Result{Job: j, Outcome: Rejected, Error: wire.Clean(reason)}
	case r.Wait > 0:
		r.Outcome = Postponed
	}
	r.Error = wire.Clean(fmt.Sprint(err))
	return r
}
