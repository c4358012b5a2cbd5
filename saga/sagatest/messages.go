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

func (r *run) land(ctx context.Context, f *flight) {
	_, decided := r.verdicts[f.id]
	switch {
	case f.kind == event:
		r.landEvent(ctx, f)
	case f.kind == verdict:
		r.post(r.verdicts[f.id])
	case decided:
		// The inbox answers, and the verdict is on its way already.
	case f.kind == revoke:
		r.decide(f, r.now, core.Mail{Trigger: core.Trigger{Kind: core.OnRejected}, Reason: "revoked by the sender", Revoked: true})
	default:
		r.landCommand(ctx, f)
	}
}

// faultIn returns the fault that strikes a message. One that stalls is sent on.
func (r *run) faultIn(f *flight, faults ...fault) fault {
	if f.held || f.failures > 0 {
		return none
	}
	struck := r.point(f.messageType, append(faults, stalls)...)
	if struck == stalls {
		r.again(f, r.pastTimer()).held = true
	}
	return struck
}

// again puts a copy of a message in flight.
func (r *run) again(f *flight, at time.Time) *flight {
	next := *f
	next.at = at
	r.flights = append(r.flights, &next)
	return &next
}

// follow sends a command's revoke or verdict.
func (r *run) follow(id uuid.UUID, kind flightKind, at time.Time) {
	sent := r.sent[id]
	r.again(&sent, at).kind = kind
}

func (r *run) landEvent(ctx context.Context, f *flight) {
	correlation, handler := r.definition.Event(f.messageType), r.handlers[f.messageType]
	if correlation == nil && handler == nil {
		return
	}
	switch r.faultIn(f, repeats) {
	case stalls:
		return
	case repeats:
		// As a new message: an inbox would drop the same one.
		twin := r.again(f, r.now)
		twin.id, twin.held = r.newID(), true
	default:
	}
	if correlation != nil && f.failures == 0 {
		key, err := correlation.Key(f.payload)
		if r.breach = cmp.Or(r.breach, err); key == r.key {
			r.started = r.started || correlation.Starts
			r.post(core.Mail{Trigger: core.Trigger{Kind: core.OnEvent, Name: f.messageType}, Message: f.id, Payload: f.payload})
		}
	}
	if handler != nil {
		_, _ = r.handle(ctx, f)
	}
}

func (r *run) landCommand(ctx context.Context, f *flight) {
	if r.handlers[f.messageType] == nil {
		r.trouble = cmp.Or(r.trouble, fmt.Errorf("nothing stands in for the consumer of %q: add sagatest.Handle", f.messageType))
		return
	}
	var result json.RawMessage
	var err error
	heard := r.now
	switch r.faultIn(f, rejected, failsForGood, verdictLate) {
	case stalls:
		return
	case rejected:
		err = errRefusal
	case failsForGood:
		err, f.failures = errInjected, maxFailures
	case verdictLate:
		heard = r.pastTimer()
		fallthrough
	default:
		result, err = r.handle(ctx, f)
	}

	switch reason, refused := attempt.Rejection(err); {
	case err == nil:
		r.decide(f, heard, core.Mail{Trigger: core.Trigger{Kind: core.OnApplied}, Result: result})
	case refused:
		r.decide(f, heard, core.Mail{Trigger: core.Trigger{Kind: core.OnRejected}, Reason: reason})
	case f.failures == maxFailures:
		r.post(core.Mail{Trigger: core.Trigger{Kind: core.OnDead, Name: f.messageType}, Message: f.id, Reason: err.Error()})
		r.follow(f.id, revoke, r.now)
	}
}

// handle runs a stand-in. After a failure the message comes again, until it is dead.
func (r *run) handle(ctx context.Context, f *flight) (result json.RawMessage, err error) {
	err = r.atomically(ctx, func() error {
		return r.guard("the stand-in for "+f.messageType, func() (err error) {
			result, err = r.handlers[f.messageType](ctx, f)
			return err
		})
	})
	if _, refused := attempt.Rejection(err); err != nil && !refused {
		if f.failures++; f.failures < maxFailures {
			r.again(f, r.now.Add(time.Second))
		}
	}
	return result, err
}

// decide records a command's verdict, which its sender hears at the given time.
func (r *run) decide(f *flight, heard time.Time, m core.Mail) {
	m.Name, m.Message, m.Consumer, m.Payload = f.messageType, f.id, f.consumer, f.payload
	r.verdicts[f.id] = m
	r.follow(f.id, verdict, heard)
}
