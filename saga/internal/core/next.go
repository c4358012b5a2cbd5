package core

import (
	"cmp"
	"slices"
	"time"

	"github.com/google/uuid"
)

// Input is what Next needs besides the instance.
type Input struct {
	Now time.Time
	// Done is the result of the job that was last requested. Several calls can be in
	// progress, and their results come in any order.
	Done *Result
	// Leased means that the calls in progress are still running. Without it and
	// without a result, they were lost with their process.
	Leased bool
	// NoCalls means that there is no room for another call.
	NoCalls bool
}

// Effects must be committed together with the instance that they come with.
type Effects struct {
	Job     *Job
	Revokes []uuid.UUID
	// Read is the ids of the mail that was consumed.
	Read    []int64
	History []Entry
	// Due is when to ask again even without mail, or zero for never.
	Due time.Time
	// Starved means that it is due only for a call that had no room.
	Starved bool
	// KeepLease means that calls are in progress, so only their process may move the instance.
	KeepLease bool
}

// Next returns what an instance becomes on an input. It does not change was.
func (d *Definition) Next(was Instance, in Input) (Instance, Effects) {
	c := &change{def: d, in: in, Instance: was.clone()}
	var l logic = steps{c}
	if len(d.States) > 0 {
		l = states{c}
	}
	if !c.Begun {
		c.Begun = true
		c.note(Entry{What: WasStarted})
		l.begin()
	}
	if !c.Status.Finished() {
		if fault := l.mismatch(); fault != "" {
			return Halt(was, fault+": the definition was changed without a new version")
		}
		l.advance()
	}
	if c.Status.Finished() {
		for len(c.Mail) > 0 {
			c.ignore(c.Mail[0], "the saga has finished")
		}
	}
	return c.Instance, c.Effects
}

// logic is the part that differs between a saga of steps and a state machine. Tasks, retries,
// commands, timers and mail work alike for both.
type logic interface {
	begin()
	// mismatch says why the instance does not fit this definition, or returns "".
	mismatch() string
	advance()
}

// A change is one call of Next.
type change struct {
	def *Definition
	in  Input
	Instance
	Effects
}

func (c *change) note(e Entry) { c.History = append(c.History, e) }

// noteTask adds to the history of a task. Once a machine has started to compensate, all its
// transitions count as compensations.
func (c *change) noteTask(t *Task, what What, detail string) {
	undo := t.undoes() || c.Compensating && len(c.def.States) > 0
	c.note(Entry{Subject: t.Name, What: what, Detail: detail, Message: t.Message, Undo: undo})
}

// Halt makes an instance that cannot run at all stuck, and leaves its progress unchanged. A
// retry only makes the engine check the instance again.
func Halt(was Instance, fault string) (Instance, Effects) {
	c := &change{Instance: was.clone()}
	for _, m := range c.take(OnRetry, OnSkip) {
		c.note(Entry{What: WasRetried, Detail: m.Reason})
	}
	if c.Status != Stuck || len(c.Read) > 0 {
		c.note(Entry{What: WasStuck, Detail: fault})
	}
	c.Status = Stuck
	return c.Instance, c.Effects
}

// updateStatus sets the status. The instance finishes with final if that is a finished status
// and no task or command is outstanding.
func (c *change) updateStatus(final Status) {
	switch {
	case slices.ContainsFunc(c.Tasks, func(t Task) bool { return t.Stuck }),
		slices.ContainsFunc(c.Commands, func(command Command) bool { return command.RevokeError != "" }):
		c.Status = Stuck
	case final.Finished() && len(c.Tasks)+len(c.Commands) == 0:
		c.Status, c.Timers, c.Passed, c.Due = final, nil, nil, time.Time{}
		c.Fans, c.Chain = nil, 0
		c.note(Entry{What: What(final)})
	case c.Compensating:
		c.Status = Compensating
	default:
		c.Status = Running
	}
}

func (c *change) recordCompensating(reason string) {
	c.Compensating, c.Reason = true, reason
	c.note(Entry{What: StartedCompensating, Detail: reason})
}

// requestJob makes job the one to run, unless its task is stuck or waits for a retry, or
// another job has been requested.
func (c *change) requestJob(t *Task, job Job) {
	switch {
	case t.Stuck:
	case t.RetryTime.After(c.in.Now):
		c.wake(t.RetryTime)
	case c.Job != nil:
	case job.Kind == Call && c.in.NoCalls:
		c.Starved = true
		c.wake(c.in.Now)
	default:
		t.Calling = job.Kind == Call
		job.Task, job.Data = *t, c.Data
		c.Job, c.Starved = &job, false
		c.wake(c.in.Now)
	}
}

func (c *change) wake(at time.Time) {
	if c.Due.IsZero() || at.Before(c.Due) {
		c.Due = at
	}
}

func (c *change) task(name string) *Task {
	return find(c.Tasks, func(t *Task) bool { return t.Name == name })
}

// end removes a task, after which t must not be used.
func (c *change) end(t *Task) {
	name := t.Name
	c.Tasks = slices.DeleteFunc(c.Tasks, func(t Task) bool { return t.Name == name })
}

// fail counts a failure, and reports whether the policy allows another attempt.
func (c *change) fail(t *Task, cause string, policy Retry) (again bool) {
	policy = policy.or(c.def.Retry)
	t.Failures, t.Error = t.Failures+1, cause
	t.RetryTime = c.in.Now.Add(policy.wait(t.Failures))
	c.noteTask(t, WasFailed, cause)
	return t.Failures < policy.Attempts
}

// postpone makes a task wait as its code asked, and counts no failure.
func (c *change) postpone(t *Task, r *Result) {
	t.RetryTime = c.in.Now.Add(r.Wait)
	c.noteTask(t, WasPostponed, r.Error)
}

func (c *change) setStuck(t *Task, cause string) {
	t.Stuck, t.Error, t.RetryTime = true, cause, time.Time{}
	c.noteTask(t, WasStuck, cause)
}

func outOfAttempts(t *Task) string { return "ran out of attempts: " + t.Error }

// applyOperatorRequests carries out retries and skips. skip ends a task as if it were done.
func (c *change) applyOperatorRequests(skip func(*Task)) {
	for _, m := range c.take(OnRetry, OnSkip) {
		chosen := slices.DeleteFunc(slices.Clone(c.Tasks), func(t Task) bool { return !t.Stuck || m.Name != "" && m.Name != t.Name })
		if revoked := c.retryRevokes(m); len(chosen) == 0 && !revoked {
			c.note(Entry{Subject: m.String(), What: WasIgnored, Detail: "nothing like that is stuck"})
		}
		for _, stuck := range chosen {
			t := c.task(stuck.Name)
			if m.Kind == OnSkip {
				c.noteTask(t, WasSkipped, m.Reason)
				skip(t)
				continue
			}
			c.noteTask(t, WasRetried, m.Reason)
			if t.Rejected {
				t.Round++
			}
			t.Stuck, t.Rejected, t.Runaway, t.Failures, c.Chain = false, false, false, 0, 0
		}
	}
}

// retryRevokes sends again the dead revokes that a retry names, and reports whether there were any.
func (c *change) retryRevokes(m Mail) (found bool) {
	for i := range c.Commands {
		command := &c.Commands[i]
		if m.Kind == OnRetry && command.RevokeError != "" && (m.Name == "" || m.Name == command.revokeTask()) {
			command.RevokeError, found = "", true
			c.Revokes = append(c.Revokes, command.ID)
			c.note(Entry{Subject: command.revokeTask(), What: WasRetried, Detail: m.Reason, Message: command.ID})
		}
	}
	return found
}

// applyOutput applies the output of a job that has succeeded.
func (c *change) applyOutput(r *Result) {
	c.Data = r.Data
	if r.Job.Mail.ID != 0 {
		c.read(r.Job.Mail)
	}
	for i := range c.Commands {
		if slices.Contains(r.Revokes, c.Commands[i].Type) {
			c.revoke(&c.Commands[i], "")
		}
	}
	for _, send := range r.Sends {
		detail := "as an event"
		if send.Consumer != "" {
			detail = "to " + send.Consumer
			c.Commands = append(c.Commands, Command{ID: send.ID, Type: send.Message.Type, Label: send.Label})
		}
		if name := cmp.Or(send.Label, r.Job.Task.branchName()); name != "" {
			detail += " for " + name
		}
		c.note(Entry{Subject: send.Message.Type, What: WasSent, Detail: detail, Message: send.ID})
	}
	for name, at := range r.Timers {
		c.setTimer(name, at)
	}
}

func (c *change) revoke(command *Command, branch string) {
	if command != nil && !command.Revoked {
		command.Revoked = true
		c.Revokes = append(c.Revokes, command.ID)
		c.note(Entry{Subject: command.Type, What: WasRevoked, Detail: cmp.Or(branch, command.Label), Message: command.ID})
	}
}

func (c *change) command(id uuid.UUID) *Command {
	return find(c.Commands, func(command *Command) bool { return command.ID == id })
}

// The timers that the engine sets itself.
const (
	TimeoutTimer  = "timeout"
	deadlineTimer = "deadline"
)

// setTimer replaces the timer of that name, or with the zero time cancels it.
func (c *change) setTimer(name string, at time.Time) {
	if at.IsZero() {
		delete(c.Timers, name)
		return
	}
	if c.Timers == nil {
		c.Timers = map[string]time.Time{}
	}
	c.Timers[name] = at.UTC()
}

func (c *change) timerDue(name string) bool {
	at, set := c.Timers[name]
	return set && !at.After(c.in.Now)
}
