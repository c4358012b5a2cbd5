package outbox

import (
	"slices"
	"sync"
	"time"

	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/outboxsql"
)

const (
	// A flow has at most this many new messages in flight, over all processes.
	windowFrames = 2048
	// One claim is smaller, so that the consumer starts on it while the next is made.
	claimRows = 512
	// A flow may have half of the bytes that the consumer's other flows leave of
	// consumerBytes, and always minWindowBytes. Redis drops a subscriber that stays
	// 8 MiB behind.
	consumerBytes  = 6 << 20
	minWindowBytes = 256 << 10

	// retryGap is how often a flow that has rows but no room claims. Another process
	// may have recorded the replies that make room.
	retryGap = 250 * time.Millisecond
	// firstCheck is how soon after a Send the relay looks for its row, where nothing
	// reports the commit. The interval doubles after each miss, until the poll takes over.
	firstCheck = time.Millisecond
	// lookBack is how far before the last poll a claim starts.
	lookBack = 250 * time.Millisecond
	// idleLife is how long a flow that has no work is remembered.
	idleLife = 10 * time.Second

	// A flow that has sent busyFrames in busyPeriod waits busyGap between claims,
	// unless the last was a large one. Many small claims cost more than they save.
	busyFrames = 80
	busyPeriod = 250 * time.Millisecond
	busyGap    = 10 * time.Millisecond
	largeClaim = 256
	// While the pool is busy, claims take time from the senders. So a flow that has sent
	// loadedFrames in busyPeriod then waits loadedGap, unless its last claim found only one
	// row, whose sender may be waiting for it.
	loadedFrames = 20
	loadedGap    = 30 * time.Millisecond
	// A flow that still has half a window in flight after a small claim waits refillGap.
	refillGap = 50 * time.Millisecond
)

// A schedule says when a relay should claim from each of its flows. It only saves
// time: whatever it misses, the next scan puts back.
type schedule struct {
	changed loop.Signal

	mu    sync.Mutex
	flows map[string]*flow // by type
	// floor is where a claim starts, unless a poll has found an earlier row.
	floor time.Time
}

// A flow is what this process knows of the messages of one type to one consumer.
type flow struct {
	// request is the next claim's.
	request outboxsql.ClaimRequest
	// nextClaim is zero while no claim is planned, and is never before notBefore.
	nextClaim, notBefore time.Time

	// The rest of these are from the last claim. hasRows means that it left some, and
	// blocked that it left due rows because the flow was not open.
	claimed          time.Time
	hasRows, blocked bool
	keyed            bool
	bytes            int
	// replied means that a reply was recorded since that claim began.
	replied bool

	// expected counts the rows that were sent here and are not yet found, and
	// nextCheck is when to look for them.
	expected  int
	nextCheck time.Time
	checkGap  time.Duration

	// sent counts the frames since periodStart, and sentBefore those of the period before.
	sent, sentBefore int
	periodStart      time.Time
}

func newSchedule() *schedule { return &schedule{changed: loop.NewSignal(), flows: map[string]*flow{}} }

// update changes one flow, which it adds if need be.
func (s *schedule) update(messageType string, change func(f *flow, now time.Time)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f := s.flows[messageType]
	if f == nil {
		f = &flow{claimed: time.Now()}
		f.request.Type, f.request.DueFloor = messageType, s.floor
		s.flows[messageType] = f
	}
	claim, check := f.nextClaim, f.nextCheck
	change(f, time.Now())
	if claim != f.nextClaim || check != f.nextCheck {
		s.changed.Wake()
	}
}

// plan has the flow claim at t, unless it is to claim sooner.
func (f *flow) plan(t time.Time) {
	if t.Before(f.notBefore) {
		t = f.notBefore
	}
	if f.nextClaim.IsZero() || t.Before(f.nextClaim) {
		f.nextClaim = t
	}
}

// planForNewRow plans a claim, unless one more row changes nothing.
func (f *flow) planForNewRow(now time.Time) {
	if !f.blocked {
		f.plan(now)
	}
}

func (f *flow) lowerFloor(t time.Time) {
	if t.Before(f.request.DueFloor) {
		f.request.DueFloor = t
	}
}

// polled notes the database's time at a poll.
func (s *schedule) polled(at time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.floor = at.Add(-lookBack)
}

// found notes work that a poll or a scan found.
func (s *schedule) found(w outboxsql.Work) {
	s.update(w.Type, func(f *flow, now time.Time) {
		switch w.Kind {
		case outboxsql.MarkedRows:
			f.request.Resends = true
			f.plan(now)
		case outboxsql.DueRevokes:
			f.request.Revokes = true
			f.lowerFloor(w.Since)
			f.plan(now)
		default:
			f.lowerFloor(w.Since)
			f.planForNewRow(now)
		}
	})
}

// committed notes that a transaction has committed a Send.
func (s *schedule) committed(messageType string) { s.update(messageType, (*flow).planForNewRow) }

// expect notes a Send whose commit will not be reported.
func (s *schedule) expect(messageType string) {
	s.update(messageType, func(f *flow, now time.Time) {
		f.expected++
		f.checkGap = firstCheck
		if soon := now.Add(firstCheck); f.nextCheck.IsZero() || soon.Before(f.nextCheck) {
			f.nextCheck = soon
		}
	})
}

// unparked notes that rows of these types have become due, behind a verdict.
func (s *schedule) unparked(types []string) {
	for _, messageType := range types {
		s.update(messageType, func(f *flow, now time.Time) {
			f.notBefore = now
			f.planForNewRow(now)
		})
	}
}

// released notes that sent rows of these types are due again, from any time.
func (s *schedule) released(types []string) {
	for _, messageType := range types {
		s.update(messageType, func(f *flow, now time.Time) {
			f.lowerFloor(time.Time{})
			f.plan(now)
		})
	}
}

// replied notes that replies of these types were recorded, which may have made room.
func (s *schedule) replied(types []string) {
	for _, messageType := range types {
		s.update(messageType, (*flow).resume)
	}
}

// resumeAll notes that the consumer's settings or its subscription have changed.
func (s *schedule) resumeAll() { s.updateAll((*flow).resume) }

func (f *flow) resume(now time.Time) {
	f.replied = true
	if f.hasRows {
		f.plan(now)
	}
}

func (s *schedule) updateAll(change func(f *flow, now time.Time)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, f := range s.flows {
		change(f, time.Now())
	}
	s.changed.Wake()
}

// hasKeys reports whether a row may be parked behind a frame that is in flight.
func (s *schedule) hasKeys() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, f := range s.flows {
		if f.keyed {
			return true
		}
	}
	return false
}

// take returns the claims to make now, and otherwise how long until the next.
func (s *schedule) take() (requests []outboxsql.ClaimRequest, wait time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now, wait, bytes := time.Now(), time.Hour, 0
	for _, f := range s.flows {
		bytes += f.bytes
	}
	for messageType, f := range s.flows {
		f.checkIfDue(now)
		switch {
		case !f.nextClaim.IsZero() && !f.nextClaim.After(now):
			r := f.request
			r.MaxFrames, r.MaxBytes = windowFrames, max((consumerBytes-bytes+f.bytes)/2, minWindowBytes)
			r.MaxRows = claimRows
			requests = append(requests, r)
			f.request.DueFloor, f.request.Resends, f.request.Revokes = s.floor, false, false
			f.nextClaim, f.blocked, f.replied = time.Time{}, false, false
		case f.nextClaim.IsZero() && f.nextCheck.IsZero() && now.Sub(f.claimed) > idleLife:
			delete(s.flows, messageType)
		}
		for _, t := range []time.Time{f.nextClaim, f.nextCheck} {
			if !t.IsZero() {
				wait = min(wait, t.Sub(now))
			}
		}
	}
	return requests, wait
}

func (f *flow) checkIfDue(now time.Time) {
	if f.nextCheck.IsZero() || f.nextCheck.After(now) {
		return
	}
	f.planForNewRow(now)
	f.nextCheck, f.checkGap = now.Add(f.checkGap), 2*f.checkGap
	if f.checkGap > 2*pollGap {
		f.nextCheck, f.expected = time.Time{}, 0
	}
}

// done notes the result of a claim that take returned.
func (s *schedule) done(r outboxsql.ClaimRequest, c outboxsql.Claim, poolBusy bool) {
	if c.State == outboxsql.Paused {
		s.postpone(r)
		return
	}
	s.update(r.Type, func(f *flow, now time.Time) {
		if c.Due != nil {
			f.lowerFloor(c.Due.Time())
		}
		f.request.SentFloor = c.SentFloor.Time()
		f.request.Resends = f.request.Resends || c.Resends
		f.request.Revokes = f.request.Revokes || c.Revokes
		f.claimed, f.hasRows = now, c.Due != nil || c.Resends || c.Revokes
		f.blocked = c.Due != nil && c.State != outboxsql.Open
		f.noteSent(c, now)
		if gap := f.gapAfter(c, poolBusy); gap > 0 {
			f.notBefore = now.Add(gap)
		}

		switch progress := len(c.Rows)+c.Parked > 0; {
		case !f.hasRows:
		case f.replied || progress:
			f.plan(now)
		default:
			f.plan(now.Add(retryGap))
		}
	})
}

func (f *flow) noteSent(c outboxsql.Claim, now time.Time) {
	f.bytes = c.Bytes
	for i := range c.Rows {
		f.bytes += c.Rows[i].Size
	}
	if len(c.Rows) > 0 {
		f.keyed = slices.ContainsFunc(c.Rows, func(row outboxsql.Outgoing) bool { return row.Frame.Key != "" })
	}
	f.expected = max(f.expected-len(c.Rows), 0)
	if f.expected == 0 {
		f.nextCheck = time.Time{}
	}

	if elapsed := now.Sub(f.periodStart); elapsed >= busyPeriod {
		f.sentBefore, f.sent, f.periodStart = f.sent, 0, now
		if elapsed >= 2*busyPeriod {
			f.sentBefore = 0
		}
	}
	f.sent += len(c.Rows)
}

// gapAfter returns how long the flow should let rows gather after a claim.
func (f *flow) gapAfter(c outboxsql.Claim, poolBusy bool) time.Duration {
	switch claimed := len(c.Rows) + c.Parked; {
	case claimed >= largeClaim:
	case claimed > 0 && c.Frames >= windowFrames/2 && c.Due != nil:
		return refillGap
	case poolBusy && claimed > 1 && max(f.sent, f.sentBefore) >= loadedFrames:
		return loadedGap
	case f.sentBefore >= busyFrames:
		return busyGap
	}
	return 0
}

// postpone puts back a claim that could not be made, or whose rows were released.
func (s *schedule) postpone(r outboxsql.ClaimRequest) {
	s.update(r.Type, func(f *flow, now time.Time) {
		f.lowerFloor(r.DueFloor)
		f.request.Resends = f.request.Resends || r.Resends
		f.request.Revokes = f.request.Revokes || r.Revokes
		f.claimed, f.hasRows, f.blocked = now, true, true
		if f.replied {
			f.plan(now)
		}
		f.plan(now.Add(retryGap))
	})
}
