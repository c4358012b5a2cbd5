package admin

import (
	"slices"
	"time"

	"github.com/google/uuid"
)

// A Status is how a service's messages, sagas and jobs stand.
type Status struct {
	Consumers []ConsumerStatus `json:"consumers"`
	// Time is the database's.
	Time time.Time `json:"time"`
	// Findings come with those that need a person first.
	Findings  []Finding    `json:"findings"`
	Sagas     []SagaStatus `json:"sagas"`
	Jobs      []JobStatus  `json:"jobs"`
	Schedules []Schedule   `json:"schedules,omitempty"`
	Unrouted  []Unrouted   `json:"unrouted,omitempty"`
	// AppliedHandlers are the types whose applied messages wait for an OnApplied handler.
	AppliedHandlers []AppliedHandler `json:"applied_handlers,omitempty"`
	// Sources are those that send to consumers in this database.
	Sources []Source `json:"sources,omitempty"`
}

// NeedsPerson reports whether any finding does.
func (s Status) NeedsPerson() bool {
	return slices.ContainsFunc(s.Findings, func(f Finding) bool { return f.NeedsPerson })
}

// A Finding is something that is wrong, or worth knowing.
type Finding struct {
	// Kind is one word, and the heading of its entry in the runbook.
	Kind string `json:"kind"`
	// NeedsPerson is false for what is meant, or will pass by itself.
	NeedsPerson bool   `json:"needs_person"`
	Consumer    string `json:"consumer,omitempty"`
	Saga        string `json:"saga,omitempty"`
	// Text is plain sentences, the last of which leads to the Command.
	Text string `json:"text"`
	// Command fixes it, or is the next step. It is quoted for a shell.
	Command string `json:"command"`
}

// A ConsumerStatus is how the messages to one consumer stand.
type ConsumerStatus struct {
	Name          string `json:"name"`
	Pending       int    `json:"pending"`
	Dead          int    `json:"dead"`
	Unsettled     int    `json:"unsettled"`
	OldestSeconds int    `json:"oldest_seconds"`
	// Delayed messages are not due for their first send. Pending and OldestSeconds leave them out.
	Delayed int `json:"delayed"`
	// OldestMessage holds the consumer's purge horizon back, even if it is delayed.
	OldestMessage *OldestMessage `json:"oldest_message,omitempty"`
	Paused        bool           `json:"paused,omitempty"`
	LastReply     time.Time      `json:"reply_time,omitzero"`
	// Subscribed says whether anyone listens for its frames. It is nil where Redis
	// is not set or does not answer.
	Subscribed *bool `json:"subscribed,omitempty"`
	// DrainRate and ArrivalRate are messages settled and sent a second, of late.
	DrainRate   float64 `json:"drain_rate"`
	ArrivalRate float64 `json:"arrival_rate"`
	// EmptySeconds is how long the pending messages will take at those rates. It is
	// nil while they are not getting fewer, and while none of them can be sent.
	EmptySeconds *int          `json:"empty_seconds,omitempty"`
	Errors       []CommonError `json:"errors,omitempty"`
	Keys         []BlockingKey `json:"keys,omitempty"`
}

// An OldestMessage is the one that a consumer's share of the outbox has held longest.
type OldestMessage struct {
	ID    uuid.UUID `json:"id"`
	Type  string    `json:"type"`
	State string    `json:"state"`
}

// A CommonError counts the messages whose last errors differ only in numbers and ids.
type CommonError struct {
	// Error is that of the Example.
	Error   string    `json:"error"`
	Example uuid.UUID `json:"example"`
	Count   int       `json:"count"`
	// Estimated means that Count comes from a sample.
	Estimated bool `json:"estimated,omitempty"`
}

// A BlockingKey is a key whose first message, its Head, holds up others.
type BlockingKey struct {
	Key       string    `json:"key"`
	Waiting   int       `json:"waiting"`
	Estimated bool      `json:"estimated,omitempty"`
	Head      uuid.UUID `json:"head"`
	HeadState string    `json:"head_state"`
	HeadError string    `json:"head_error,omitempty"`
}

// A SagaStatus counts the unfinished instances of one version of a saga.
type SagaStatus struct {
	Name         string `json:"name"`
	Version      int    `json:"version"`
	Running      int    `json:"running"`
	Compensating int    `json:"compensating"`
	Stuck        int    `json:"stuck"`
	// Served means that a running process has this version.
	Served     bool      `json:"served"`
	LastServed time.Time `json:"served_time"`
}

// A JobStatus is a scheduled job's latest run, by any process.
type JobStatus struct {
	Name string `json:"name"`
	// LastRun is zero if it has never run.
	LastRun time.Time `json:"run_time,omitzero"`
	Error   string    `json:"error,omitempty"`
	// Overdue means that it has run before, and should have run again by now.
	Overdue bool `json:"overdue,omitempty"`

	urgent bool
}

// An Unrouted counts the events of one type that had no route.
type Unrouted struct {
	Type  string `json:"type"`
	Count int    `json:"count"`
}

// An AppliedHandler is a type of message that has an OnApplied handler.
type AppliedHandler struct {
	Type string `json:"type"`
	// Waiting counts the verdicts that it has yet to handle.
	Waiting int `json:"waiting"`
	// LongestWait is the longest that one of them has been due.
	LongestWait time.Duration `json:"-"`
}

// A Source is a sender, as a consumer in this database knows it.
type Source struct {
	Consumer string    `json:"consumer"`
	Source   uuid.UUID `json:"source"`
	// The sender holds no message from before Oldest, and the inbox is purged up to Horizon.
	Oldest  time.Time `json:"oldest"`
	Horizon time.Time `json:"horizon,omitzero"`
}
