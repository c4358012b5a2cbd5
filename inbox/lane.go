package inbox

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/attempt"
	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/telemetry"
	"github.com/amends/amends/internal/wire"
)

const (
	// partialBatchDelay is how long a batch that is not full waits for the running one before it
	// starts beside it. Many small transactions cost more than they save.
	partialBatchDelay = 20 * time.Millisecond
	// For contendedPeriod after contention, a lane runs one batch at a time, unless a batch takes
	// longer than contendedDelay.
	contendedPeriod = 5 * time.Second
	contendedDelay  = 250 * time.Millisecond
	// maxRetries is how often a delivery is tried here before it is left to its sender's resend.
	// That does not count as a failure.
	maxRetries = 12
)

// A lane runs one handler on its frames, in batches of whatever is waiting.
type lane struct {
	inbox    *Inbox
	receiver *receiver
	handler  *handler
	changed  loop.Signal
	noteNow  loop.Signal
	observer *telemetry.Lane
	// groupSize is the size of group that the latest batch ended with. The next batch starts with
	// it.
	groupSize atomic.Int64
	evidence  attempt.Evidence
	// running has the lane's goroutines.
	running sync.WaitGroup

	mu      sync.Mutex
	queue   queue
	batches int // that are running
	// limit is the size of batch that the handler's speed allows.
	limit          int
	lastStart      time.Time
	pauseEnd       time.Time
	contendedUntil time.Time
	// fixedTime estimates how long a batch handler takes however small its batch is.
	fixedTime time.Duration
	// runTime is the average time for one message, or zero before the first.
	runTime time.Duration
	// timed means that reportHolding will look at the queue again without being woken.
	timed bool
}

func newLane(r *receiver, messageType string, h *handler) *lane {
	l := &lane{
		inbox: r.inbox, receiver: r, handler: h, changed: loop.NewSignal(), noteNow: loop.NewSignal(),
		queue: queue{held: map[messageKey]*delivery{}}, limit: 1,
		observer: r.inbox.telemetry.Lane(r.inbox.config.Consumer, messageType),
	}
	l.groupSize.Store(maxBatchSize)
	if h.oneAtATime {
		l.groupSize.Store(1)
	}
	return l
}

// A result is what became of a batch.
type result struct {
	// outcomes may be reported to the sender. A delivery with none is tried again.
	outcomes map[uuid.UUID]wire.Outcome
	// known is what the inbox already said of those that it had.
	known map[uuid.UUID]wire.Outcome
	// begun holds calls that someone has begun, and that this batch cannot end.
	begun map[uuid.UUID]bool
	// handling is the time spent in the handler.
	handling time.Duration
	// sizeLimit is how many messages the batch handled before it ran out of savepoints, or zero.
	sizeLimit int
	// turnWait, if positive, is how long the rate limit keeps the batch's one message waiting.
	turnWait time.Duration
	// err is the error that ended the transaction, which is no message's failure.
	err error
}

func (l *lane) offer(f *wire.Frame) {
	maxBatch := maxBatchSize
	if l.suspect(f) {
		maxBatch = 1
	}
	l.mu.Lock()
	added, repeated := l.queue.add(f, maxBatch)
	if repeated || !l.timed {
		l.timed = true
		l.noteNow.Wake()
	}
	waiting := len(l.queue.waiting)
	wake := waiting == 1 || waiting == l.limit
	l.mu.Unlock()
	switch {
	case !added:
		l.receiver.ignored.Count(telemetry.NoRoom)
		l.inbox.repeats.Warn("dropping frames that the handler has no room for; they will come again", "type", f.Type)
	case wake:
		l.changed.Wake()
	}
}

// run starts batches until the inbox stops, and waits for those that are running.
// Messages that still wait then are left to their senders' resends.
func (l *lane) run(work context.Context) {
	defer l.running.Wait()
	for l.receiver.stopping.Err() == nil {
		if batch, wait := l.next(); batch != nil {
			l.running.Go(func() { l.process(work, batch) })
		} else {
			l.changed.Wait(l.receiver.stopping, wait)
		}
	}
}

// next returns a batch to start now, or else how long to wait for one.
func (l *lane) next() (batch []*delivery, wait time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	waiting, now := len(l.queue.waiting), time.Now()
	if waiting == 0 || !l.canStartBatch() {
		return nil, time.Hour
	}
	wait = l.pauseEnd.Sub(now)
	switch {
	case l.batches == 0 || l.queue.waiting[0].maxBatch == 1 || l.handler.batchSize == 1:
	case now.Before(l.contendedUntil):
		wait = max(wait, contendedDelay-now.Sub(l.lastStart))
	case waiting < l.limit:
		wait = max(wait, partialBatchDelay-now.Sub(l.lastStart))
	}
	if wait > 0 {
		return nil, wait
	}
	l.count(1)
	l.lastStart = now
	return l.queue.take(l.limit, l.inbox.mayShareTx), 0
}

func (l *lane) canStartBatch() bool {
	return l.batches < l.handler.concurrency || l.handler.grows && int(l.receiver.transactions.Load()) < l.receiver.maxTransactions
}

// count notes that a batch has started or, with -1, finished.
func (l *lane) count(change int) {
	l.batches += change
	if l.handler.call == nil {
		l.receiver.transactions.Add(int64(change))
	}
}

func (l *lane) process(ctx context.Context, batch []*delivery) {
	frames := make([]*wire.Frame, len(batch))
	for i, d := range batch {
		frames[i] = d.frame
	}
	ctx, observed := l.observer.Process(ctx, frames)
	start := time.Now()
	var r result
	if l.suspect(frames[0]) {
		r = l.runGuarded(ctx, frames[0])
	} else {
		r = l.runUnguarded(ctx, frames)
	}
	if r.turnWait > 0 {
		observed.End(nil, nil, nil)
		l.awaitTurn(batch[0], r.turnWait)
		return
	}
	if r.err != nil && l.receiver.stopping.Err() == nil && !pg.Transient(r.err) {
		l.inbox.repeats.Warn("cannot handle messages; retrying", "error", r.err)
	}
	replies, again := l.finish(batch, r, time.Since(start))
	l.changed.Wake()
	l.receiver.reply(ctx, replies)
	l.afterReplies(batch, r)
	observed.End(r.outcomes, r.known, r.err)
	l.retry(again, r)
}

// finish removes a batch's answered deliveries from the queue. It returns their replies, and
// the deliveries to try again.
func (l *lane) finish(batch []*delivery, r result, elapsed time.Duration) (replies []wire.Reply, again []*delivery) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.count(-1)
	l.adapt(len(batch), r)
	if len(r.known) < len(batch) {
		l.noteRunTime(elapsed, len(batch))
	}
	for _, d := range batch {
		o, answered := r.outcomes[d.frame.ID]
		if !answered && r.err != nil && !errors.Is(r.err, pg.ErrUnreachable) {
			// Shrink the batches, so that the message that causes the error ends up alone.
			d.maxBatch, d.retries = max(len(batch)/4, 1), d.retries+1
		}
		switch {
		case answered:
			o.Policy = l.handler.retry
			replies = append(replies, d.replies(o)...)
			l.queue.release(d)
		case d.retries > maxRetries:
			l.inbox.repeats.Warn("a message keeps meeting an outage or contention, and is left to its resend",
				"type", d.frame.Type, "message", d.frame.ID, "error", r.err)
			l.queue.release(d)
		case r.begun[d.frame.ID]:
			l.queue.release(d)
		default:
			again = append(again, d)
		}
	}
	return replies, again
}

// retry puts deliveries back in the queue. After contention, or an error in a batch of one, it
// pauses first. The pause holds up no other delivery.
func (l *lane) retry(again []*delivery, r result) {
	if len(again) == 0 {
		return
	}
	switch {
	case pg.Contended(r.err):
		loop.Sleep(l.receiver.stopping, partialBatchDelay)
	case r.err != nil && len(again) == 1:
		loop.Sleep(l.receiver.stopping, loop.Pause)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, d := range again {
		l.queue.putBack(d)
	}
	l.changed.Wake()
}

// adapt sets the pace of the next batches by how this one went.
func (l *lane) adapt(size int, r result) {
	l.noteFixedTime(size, r)
	switch now := time.Now(); {
	case pg.Contended(r.err):
		l.limit, l.contendedUntil = max(size/2, 1), now.Add(contendedPeriod)
	case errors.Is(r.err, pg.ErrUnreachable) || pg.Transient(r.err) && !errors.Is(r.err, attempt.ErrInterrupted):
		// The engine's own statement failed, as the next message's would.
		l.pauseEnd = now.Add(loop.Pause)
	default:
		l.resize(size, r)
	}
}

// afterReplies logs a batch's failures, and hands a revoke whose call has begun to that call's
// handler, to be run to a verdict.
func (l *lane) afterReplies(batch []*delivery, r result) {
	for _, d := range batch {
		f := d.frame
		switch o, ok := r.outcomes[f.ID]; {
		case o.RetryAfter > 0 && d.revoke != nil:
			// The revoke came while the call ran, and may reject the message now.
			l.receiver.revokes.offer(d.revoke)
		case ok && o.Verdict == "" && o.RetryAfter == 0:
			l.inbox.repeats.Warn("a message failed", "type", f.Type, "message", f.ID, "correlation_id", f.CorrelationID, "error", o.Error)
		}
		if r.begun[f.ID] && l == l.receiver.revokes {
			if owner := l.receiver.lanes[f.Type]; owner != nil {
				owner.offer(f)
			}
		}
	}
}
