package admin

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
)

// A Trace is a page of one timeline across services.
type Trace struct {
	Query          string   `json:"query"`
	CorrelationIDs []string `json:"correlation_ids"`
	// Start is the time of the whole timeline's first event. It is zero if nothing was found.
	Start time.Time `json:"start,omitzero"`
	// Events come oldest first, each by the clock of its own database.
	Events []Event `json:"events"`
	// Gaps say what the timeline may lack.
	Gaps []Gap `json:"gaps"`
	// Partial means that a query with All could find more.
	Partial bool `json:"partial"`
	// More is true if the timeline goes on after Events.
	More bool `json:"more"`
	// Next is then the After of the query for the next page.
	Next string `json:"next,omitempty"`
}

func (t *Trace) keepMatching(text string) {
	forms := storedForms(strings.ToLower(strings.TrimSpace(text)))
	t.Events = slices.DeleteFunc(t.Events, func(e Event) bool {
		line := strings.ToLower(e.Service + " " + e.Text)
		return !slices.ContainsFunc(forms, func(form string) bool { return strings.Contains(line, form) })
	})
}

func (t *Trace) keepPage(skipped, limit int) {
	t.Events = t.Events[min(skipped, len(t.Events)):]
	if len(t.Events) > limit {
		t.Events = t.Events[:limit]
		t.More = true
		t.Next = strconv.Itoa(skipped + limit)
	}
}

// Local is the Service of what the Client's own database says.
const Local = "here"

// An Event is one thing that happened to a message or a saga.
type Event struct {
	Time time.Time `json:"time"`
	// Service is Local or a peer's name.
	Service string    `json:"service"`
	Kind    EventKind `json:"kind"`
	// Text says it all, in a line.
	Text string `json:"text"`

	Message  uuid.UUID `json:"message,omitzero"`
	Type     string    `json:"type,omitempty"`
	Consumer string    `json:"consumer,omitempty"`
	Saga     string    `json:"saga,omitempty"`
	SagaKey  string    `json:"saga_key,omitempty"`
	// SentHere means that the Client's own database sent Message, so [Client.Message] can show it.
	SentHere bool `json:"sent_here,omitempty"`

	// beforeVerdict marks the failures of a consumer, and not of a verdict's handler.
	beforeVerdict bool
}

// An EventKind sorts events for display.
type EventKind string

// The kinds of event.
const (
	EventSent     EventKind = "sent"     // committed to the outbox
	EventFailed   EventKind = "failed"   // its failures, of which the last is kept
	EventBegun    EventKind = "begun"    // the start of a call
	EventApplied  EventKind = "applied"  // the consumer's verdict
	EventRejected EventKind = "rejected" // the consumer's verdict
	EventSettled  EventKind = "settled"  // moved to the history
	EventWaiting  EventKind = "waiting"  // why it has not settled, as of now
	EventSaga     EventKind = "saga"     // a line of a saga's history
	EventOperator EventKind = "operator" // a recorded action
)

// A Gap is a part of the search that was not made, such as an unreachable peer.
type Gap struct {
	Service string `json:"service"`
	Text    string `json:"text"`
}
