package inbox

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/store"
	"github.com/amends/amends/internal/telemetry"
	"github.com/amends/amends/internal/wire"
)

const (
	// batchTime is how long a batch should take at most.
	batchTime = 100 * time.Millisecond
	// stagger is how long a part batch waits for the running one before it
	// starts beside it. Many small transactions cost more than they save.
	stagger = 20 * time.Millisecond
	// After contention a lane's batches take turns for a while, unless one is slow.
	waryTime    = 5 * time.Second
	waryStagger = 250 * time.Millisecond
	// maxSetbacks is how often a delivery is tried here before it is left to
	// its sender's resend, which costs it no failure.
	maxSetbacks = 12
)

// A lane runs one handler on its frames, in batches of whatever is waiting.
type lane struct {
	*receiver
	handler  *handler
	changed  loop.Signal
	observer *telemetry.Lane
	// span is what the latest batch has learnt of how many messages to try at once.
	span atomic.Int64

	mu      sync.Mutex
	queue   queue
	running int
	// limit is the size of batch that the handler's speed allows.
	limit     int
	lastStart time.Time
	pauseEnd  time.Time
	waryEnd   time.Time
}

func newLane(r *receiver, messageType string, h *handler) *lane {
	l := &lane{
		receiver: r, handler: h, changed: loop.NewSignal(), queue: queue{held: map[identity]*delivery{}}, limit: 1,
		observer: r.telemetry.Lane(r.config.Consumer, messageType),
	}
	if l.span.Store(defaultBatchSize); h.singly {
		l.span.Store(1)
	}
	return l
}

// A result is what became of a batch.
type result struct {
	// outcomes may be told to the sender. A delivery with none is tried again.
	outcomes map[uuid.UUID]wire.Outcome
	// known is what the inbox already said of those that it had.
	known map[uuid.UUID]wire.Outcome
	// begun holds calls that someone has begun, and that this batch cannot end.
	begun map[uuid.UUID]bool
	// handling is the time spent in the handler.
	handling time.Duration
	// room is how many messages its savepoints sufficed for, if they ran out.
	room int
	// err is the trouble that ended the transaction, which is no message's failure.
	err error
}

func (l *lane) offer(f *wire.Frame) {
	l.mu.Lock()
	added := l.queue.add(f)
	waiting := len(l.queue.waiting)
	news := waiting == 1 || waiting == l.limit
	l.mu.Unlock()
	switch {
	case !added:
		l.ignored.Count(telemetry.NoRoom)
		l.repeats.Warn("dropping frames that the handler has no room for; they will come again", "type", f.Type)
	case news:
		l.changed.Wake()
	}
}

// run starts batches until ctx has ended and the queue is empty, or work ends.
func (l *lane) run(ctx, work context.Context) {
	var group sync.WaitGroup
	defer group.Wait()
	for work.Err() == nil {
		batch, wait, idle := l.next()
		switch {
		case batch != nil:
			group.Go(func() { l.process(work, batch) })
		case ctx.Err() == nil:
			l.changed.Wait(ctx, wait)
		case idle || l.database.Err() != nil:
			return
		default:
			l.changed.Wait(work, wait)
		}
	}
}

// next returns a batch to start now, or else how long to wait for one.
func (l *lane) next() (batch []*delivery, wait time.Duration, idle bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	waiting, now := len(l.queue.waiting), time.Now()
	if waiting == 0 || l.running == l.handler.concurrency {
		return nil, time.Hour, l.running == 0
	}
	wait = l.pauseEnd.Sub(now)
	switch {
	case l.running == 0 || l.handler.batchSize == 1:
	case now.Before(l.waryEnd):
		wait = max(wait, waryStagger-now.Sub(l.lastStart))
	case waiting < l.limit:
		wait = max(wait, stagger-now.Sub(l.lastStart))
	}
	if wait > 0 {
		return nil, wait, false
	}
	l.running, l.lastStart = l.running+1, now
	return l.queue.take(l.limit), 0, false
}

func (l *lane) process(ctx context.Context, batch []*delivery) {
	frames := make([]*wire.Frame, len(batch))
	for i, d := range batch {
		frames[i] = d.frame
	}
	ctx, observed := l.observer.Process(ctx, frames)
	var r result
	if l.handler.call != nil {
		r = l.runCall(ctx, frames[0])
	} else {
		r = l.runBatch(ctx, frames)
	}
	if r.err != nil && ctx.Err() == nil && !store.Transient(r.err) {
		l.repeats.Warn("cannot handle messages; retrying", "error", r.err)
	}
	replies := l.finish(batch, r)
	l.changed.Wake()
	l.reply(ctx, replies)
	l.follow(batch, r)
	observed.End(r.outcomes, r.known, r.err)
}

// finish takes a batch's deliveries out of the queue or puts them back, and
// returns their replies.
func (l *lane) finish(batch []*delivery, r result) (replies []wire.Reply) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.running--
	l.adapt(len(batch), r)
	for _, d := range batch {
		o, answered := r.outcomes[d.frame.ID]
		if !answered && r.err != nil && !errors.Is(r.err, store.ErrUnreachable) {
			// Whichever message draws the trouble ends up alone with it.
			d.company, d.setbacks = max(len(batch)/4, 1), d.setbacks+1
		}
		switch {
		case answered:
			replies = append(replies, d.replies(o)...)
			l.queue.release(d)
		case d.setbacks > maxSetbacks:
			l.repeats.Warn("a message keeps meeting trouble, and is left to its resend", "type", d.frame.Type, "message", d.frame.ID, "error", r.err)
			l.queue.release(d)
		case r.begun[d.frame.ID]:
			l.queue.release(d)
		default:
			l.queue.putBack(d)
		}
	}
	return replies
}

// adapt sets the pace of the next batches by how this one went.
func (l *lane) adapt(size int, r result) {
	switch now := time.Now(); {
	case store.Contended(r.err):
		l.limit, l.waryEnd, l.pauseEnd = max(size/2, 1), now.Add(waryTime), now.Add(stagger)
	case r.err != nil && (size == 1 || errors.Is(r.err, store.ErrUnreachable)):
		l.pauseEnd = now.Add(loop.Pause)
	case r.room > 0:
		l.limit = r.room
	case r.handling > batchTime:
		l.limit = max(int(time.Duration(size)*batchTime/r.handling), 1)
	case r.err == nil && r.handling < batchTime/2:
		l.limit = max(l.limit, min(2*size, l.handler.batchSize))
	}
}

// follow does what is left after a batch's replies: it logs failures, and hands
// a revoke whose call has begun to that call's handler, to be run to a verdict.
func (l *lane) follow(batch []*delivery, r result) {
	for _, d := range batch {
		f := d.frame
		if o, ok := r.outcomes[f.ID]; ok && o.Verdict == "" {
			l.repeats.Warn("a message failed", "type", f.Type, "message", f.ID, "correlation_id", f.CorrelationID, "error", o.Error)
		}
		if r.begun[f.ID] && l == l.revokes {
			if owner := l.lanes[f.Type]; owner != nil {
				owner.offer(f)
			}
		}
	}
}
