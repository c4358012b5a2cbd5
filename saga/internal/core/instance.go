package core

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
)

// Status is the overall state of an instance.
type Status string

// The statuses. An Unstarted row only keeps events for an instance to come.
const (
	Unstarted    Status = "unstarted"
	Running      Status = "running"
	Compensating Status = "compensating"
	Completed    Status = "completed"
	Compensated  Status = "compensated"
	Stuck        Status = "stuck"
)

// Finished reports whether nothing more can happen.
func (s Status) Finished() bool { return s == Completed || s == Compensated }

// An Instance is one run of a saga.
type Instance struct {
	Status Status
	// State is a machine's state, or the name of the step in progress.
	State string
	Data  json.RawMessage
	// StartTime may be long before the first move. If it is zero, the time of the first move is
	// used.
	StartTime time.Time
	Progress
	// Mail holds at least the earliest unread mail of each trigger, oldest first.
	Mail []Mail
}

// Progress is the engine's part of an instance. It is stored as JSON.
type Progress struct {
	Begun bool `json:"begun,omitempty"`
	// Compensating records the decision to compensate, which is final.
	Compensating bool   `json:"turned,omitempty"`
	Reason       string `json:"reason,omitempty"`
	// Pivoted means that a cancel or a deadline comes too late.
	Pivoted bool `json:"pivoted,omitempty"`
	// Passed names the steps that took effect, or may have, and whose
	// compensations have not begun.
	Passed   []string             `json:"passed,omitempty"`
	Tasks    []Task               `json:"tasks,omitempty"`
	Commands []Command            `json:"commands,omitempty"`
	Timers   map[string]time.Time `json:"timers,omitempty"`
	Fans     []Fan                `json:"fans,omitempty"`
	// Chain counts the commands that a machine has sent in answer to its own verdicts and
	// timers, since anything else last moved it.
	Chain int `json:"chain,omitempty"`
}

// AllTasks returns the tasks, and a stuck one for each revoke that has gone dead.
func (p *Progress) AllTasks() []Task {
	tasks := slices.Clone(p.Tasks)
	for _, c := range p.Commands {
		if c.RevokeError != "" {
			tasks = append(tasks, Task{Name: c.revokeTask(), Trigger: Trigger{OnRevokeDead, c.Type}, Message: c.ID, Error: c.RevokeError, Stuck: true})
		}
	}
	return tasks
}

// A Task is work that has begun and not ended: a step, a compensation, or a
// transition that has failed.
type Task struct {
	Name string `json:"name"`
	// Branch is set if the task is part of a planned step. Element is its index in the list.
	Branch  string `json:"branch,omitempty"`
	Element int    `json:"element,omitempty"`
	// Runaway means that the task is stuck because the machine has passed its MaxChain.
	Runaway bool `json:"runaway,omitempty"`
	// Trigger is set if the task is a transition.
	Trigger Trigger `json:"trigger,omitzero"`
	// Message is a remote step's command, until its verdict has been handled.
	Message uuid.UUID `json:"message,omitzero"`

	Failures  int       `json:"failures,omitempty"`
	Error     string    `json:"error,omitempty"`
	RetryTime time.Time `json:"retry_time,omitzero"`
	Stuck     bool      `json:"stuck,omitempty"`
	// Rejected means that the task is stuck on a rejection. Round counts the retries after a
	// rejection. Each round is a new request, with a new idempotency key.
	Rejected bool `json:"refused,omitempty"`
	Round    int  `json:"round,omitempty"`

	// Calling means that a call is in progress. InDoubt means that an earlier call may have taken
	// effect.
	Calling bool `json:"calling,omitempty"`
	InDoubt bool `json:"doubt,omitempty"`
	// Conflicted means that the call is to run again, as another branch changed the same data.
	Conflicted bool `json:"conflicted,omitempty"`
}

const undoPrefix = "undo "

// UndoName returns the name of a step's compensation.
func UndoName(step string) string { return undoPrefix + step }

// undoes reports whether the task is a step's compensation.
func (t *Task) undoes() bool { return strings.HasPrefix(t.Name, undoPrefix) }

// A Command is a message whose verdict the instance has not handled yet.
type Command struct {
	ID   uuid.UUID `json:"id"`
	Type string    `json:"type"`
	// Revoked means that the saga has asked to revoke it.
	Revoked bool `json:"revoked,omitempty"`
	// Label is the machine's own name for it.
	Label string `json:"label,omitempty"`
	// Error is the consumer's last error, if the command went dead.
	Error string `json:"error,omitempty"`
	// RevokeError is set while its revoke is dead.
	RevokeError string `json:"revoke_error,omitempty"`
}

func (c *Command) revokeTask() string { return "revoke " + c.Type }

func (i Instance) clone() Instance {
	i.Passed, i.Tasks, i.Commands = slices.Clone(i.Passed), slices.Clone(i.Tasks), slices.Clone(i.Commands)
	i.Timers, i.Mail, i.Fans = maps.Clone(i.Timers), slices.Clone(i.Mail), slices.Clone(i.Fans)
	return i
}

// A Trigger is a kind of occurrence, with the type of its message or the name of
// its timer.
type Trigger struct {
	Kind TriggerKind `json:"kind"`
	Name string      `json:"name,omitempty"`
}

// A TriggerKind is a class of triggers.
type TriggerKind string

// The first four come from the instance itself, and the rest as mail.
const (
	OnStart    TriggerKind = "start"
	OnReenter  TriggerKind = "enter"
	OnTimer    TriggerKind = "timer"
	OnTimeout  TriggerKind = "timeout"
	OnEvent    TriggerKind = "event"
	OnApplied  TriggerKind = "applied"
	OnRejected TriggerKind = "rejected"
	// OnDead says that a command failed too often, and has been revoked for it.
	OnDead TriggerKind = "dead"
	// OnRevokeDead says that a command's revoke failed too often, so no verdict is coming.
	OnRevokeDead TriggerKind = "revoke dead"
	OnCancel     TriggerKind = "cancel"
	// OnRetry and OnSkip name a stuck task, or with no name mean every one.
	OnRetry TriggerKind = "retry"
	OnSkip  TriggerKind = "skip"
)

func (t Trigger) String() string {
	switch {
	case t.Name == "":
		return string(t.Kind)
	case t.Kind == OnEvent:
		return t.Name
	case t.Kind == OnApplied || t.Kind == OnRejected || t.Kind == OnDead || t.Kind == OnRevokeDead:
		return t.Name + " " + string(t.Kind)
	}
	return string(t.Kind) + " " + t.Name
}

// Mail is something that has reached an instance from outside. It stays until
// the instance can use it, or never will.
type Mail struct {
	ID   int64
	Time time.Time
	Trigger
	// Message is the event, or the command that a verdict answers.
	Message  uuid.UUID
	Consumer string
	Payload  json.RawMessage
	Result   json.RawMessage
	// Reason is a rejection's, a dead command's error, or a requester's note.
	Reason string
	// Revoked means that the command was revoked, by the saga or by anyone else.
	Revoked bool
}

func (m *Mail) verdict() bool { return m.Kind == OnApplied || m.Kind == OnRejected }

// An Entry is a line of an instance's history.
type Entry struct {
	// Subject is a step, a trigger, or "" for the saga as a whole.
	Subject string
	What    What
	Detail  string
	Message uuid.UUID
	// Undo is true for an entry about a compensation.
	Undo bool
}

func (e Entry) String() string {
	text := strings.TrimSpace(e.Subject + " " + string(e.What))
	switch {
	case e.Detail == "":
		return text
	case e.What == WasMoved || e.What == WasSent:
		return text + " " + e.Detail
	}
	return text + ": " + e.Detail
}

// What is the verb of an Entry. A finished Status is one too.
type What string

// The verbs. They are stored in the history, so their text must not change.
const (
	WasStarted          What = "started"
	WasDone             What = "done"
	WasSent             What = "sent"
	WasApplied          What = "applied"
	WasRejected         What = "rejected"
	WasFailed           What = "failed"
	WasInterrupted      What = "interrupted"
	WasPostponed        What = "postponed"
	WasTimedOut         What = "timed out"
	WasRevoked          What = "revoked"
	StartedCompensating What = "turned round"
	WasMoved            What = "led to"
	WasIgnored          What = "ignored"
	WasStuck            What = "stuck"
	WasRetried          What = "retried"
	WasSkipped          What = "skipped"
)
