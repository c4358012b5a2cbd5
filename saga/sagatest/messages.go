package sagatest

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/attempt"
	"github.com/amends/amends/saga/internal/core"
)

// maxFailures is how many make a message dead, as by default in an outbox.
const maxFailures = 10

func (r *run) deliver(ctx context.Context, f *pendingMessage) {
	_, decided := r.verdicts[f.id]
	switch {
	case f.kind == event:
		r.deliverEvent(ctx, f)
	case f.kind == verdict:
		r.post(r.verdicts[f.id])
	case decided:
		// The inbox answers, and the verdict is on its way already.
	case f.kind == revoke:
		r.decide(f, r.now, core.Mail{Trigger: core.Trigger{Kind: core.OnRejected}, Reason: "revoked by the sender", Revoked: true})
	default:
		r.deliverCommand(ctx, f)
	}
}

// faultIn returns the fault to inject into a message. A message that stalls is queued again
// for later.
func (r *run) faultIn(f *pendingMessage, faults ...fault) fault {
	if f.held || f.failures > 0 {
		return none
	}
	injected := r.point(f.messageType, append(faults, stalls)...)
	if injected == stalls {
		r.requeue(f, r.pastTimer()).held = true
	}
	return injected
}

// requeue puts a copy of a message in flight.
func (r *run) requeue(f *pendingMessage, at time.Time) *pendingMessage {
	next := *f
	next.at = at
	r.inFlight = append(r.inFlight, &next)
	return &next
}

// sendFollowUp sends a command's revoke or verdict.
func (r *run) sendFollowUp(id uuid.UUID, kind messageKind, at time.Time) {
	sent := r.sent[id]
	r.requeue(&sent, at).kind = kind
}

func (r *run) deliverEvent(ctx context.Context, f *pendingMessage) {
	correlation, handler := r.definition.Event(f.messageType), r.handlers[f.messageType]
	if correlation == nil && handler == nil {
		return
	}
	switch r.faultIn(f, repeats) {
	case stalls:
		return
	case repeats:
		// As a new message: an inbox would drop the same one.
		twin := r.requeue(f, r.now)
		twin.id, twin.held = r.newID(), true
	default:
	}
	if correlation != nil && f.failures == 0 {
		key, err := correlation.Key(f.payload)
		r.violation = cmp.Or(r.violation, err)
		if key == r.key {
			r.started = r.started || correlation.Starts
			r.post(core.Mail{Trigger: core.Trigger{Kind: core.OnEvent, Name: f.messageType}, Message: f.id, Payload: f.payload})
		}
	}
	if handler != nil {
		_, _ = r.handle(ctx, f)
	}
}

func (r *run) deliverCommand(ctx context.Context, f *pendingMessage) {
	if r.handlers[f.messageType] == nil {
		r.testErr = cmp.Or(r.testErr, fmt.Errorf("nothing stands in for the consumer of %q: add sagatest.Handle", f.messageType))
		return
	}
	var result json.RawMessage
	var err error
	arrival := r.now
	switch r.faultIn(f, rejected, failsForGood, verdictLate) {
	case stalls:
		return
	case rejected:
		err = errRejection
	case failsForGood:
		err, f.failures = errInjected, maxFailures
	case verdictLate:
		arrival = r.pastTimer()
		fallthrough
	default:
		result, err = r.handle(ctx, f)
	}

	switch reason, isRejection := attempt.Rejection(err); {
	case err == nil:
		r.decide(f, arrival, core.Mail{Trigger: core.Trigger{Kind: core.OnApplied}, Result: result})
	case isRejection:
		r.decide(f, arrival, core.Mail{Trigger: core.Trigger{Kind: core.OnRejected}, Reason: reason})
	case f.failures == maxFailures:
		r.post(core.Mail{Trigger: core.Trigger{Kind: core.OnDead, Name: f.messageType}, Message: f.id, Reason: err.Error()})
		r.sendFollowUp(f.id, revoke, r.now)
	}
}

// handle runs a stand-in. After a failure the message comes again, until it is dead.
func (r *run) handle(ctx context.Context, f *pendingMessage) (result json.RawMessage, err error) {
	err = r.atomically(ctx, func() error {
		return r.guard("the stand-in for "+f.messageType, func() (err error) {
			result, err = r.handlers[f.messageType](ctx, f)
			return err
		})
	})
	switch _, isRejection := attempt.Rejection(err); {
	case err == nil || isRejection:
	case attempt.IsFinal(err):
		f.failures = maxFailures
	case attempt.Postponement(err) > 0:
		r.requeue(f, r.now.Add(attempt.Postponement(err)))
	default:
		f.failures++
		if f.failures < maxFailures {
			r.requeue(f, r.now.Add(time.Second))
		}
	}
	return result, err
}

// decide records a command's verdict, which its sender receives at the given time.
func (r *run) decide(f *pendingMessage, arrival time.Time, m core.Mail) {
	m.Name, m.Message, m.Consumer, m.Payload = f.messageType, f.id, f.consumer, f.payload
	r.verdicts[f.id] = m
	r.sendFollowUp(f.id, verdict, arrival)
}
