package inbox

import (
	"bytes"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/wire"
)

const (
	// queueBytes bounds what one lane holds. A frame that does not fit is
	// dropped, and its sender sends it again.
	queueBytes = 24 << 20
	// batchBytes bounds the payloads of one transaction.
	batchBytes = 4 << 20
	// maxCopies bounds the copies of a held message that will each be answered.
	maxCopies = 256
)

// A delivery is a message that a lane holds.
type delivery struct {
	frame *wire.Frame
	// copies are the attempts of the frames that repeated it meanwhile.
	copies  []int
	arrived time.Time
	// repeated means that its sender has not been told that it is held since the last copy.
	repeated bool
	// revoke is a revoke among the copies, or nil.
	revoke *wire.Frame
	// maxBatch limits the size of its next batch, after a larger batch has failed.
	maxBatch int
	// retries counts its runs that ended in an outage or contention.
	retries int
}

func (d *delivery) size() int { return len(d.frame.Data) + len(d.frame.Headers) + wire.FrameOverhead }

type messageKey struct{ source, id uuid.UUID }

func (d *delivery) key() messageKey { return messageKey{d.frame.Source, d.frame.ID} }

// A queue holds a lane's deliveries from their arrival to their replies, once
// each. So a resend does not start a slow handler a second time.
type queue struct {
	waiting []*delivery
	held    map[messageKey]*delivery
	bytes   int
}

// add queues f for a batch of at most maxBatch. It reports false if there is no room,
// and whether f repeats a message that is held.
func (q *queue) add(f *wire.Frame, maxBatch int) (added, repeated bool) {
	d := &delivery{frame: f, maxBatch: maxBatch, arrived: time.Now()}
	if first := q.held[d.key()]; first != nil {
		if len(first.copies) < maxCopies {
			first.copies = append(first.copies, f.Attempt)
		}
		first.repeated = true
		if f.Revoked {
			first.revoke = f
		}
		return true, true
	}
	if q.bytes+d.size() > queueBytes {
		return false, false
	}
	q.held[d.key()], q.bytes = d, q.bytes+d.size()
	q.waiting = append(q.waiting, d)
	return true, false
}

// take removes the first waiting delivery and up to limit-1 others that may share
// its transaction, and returns them sorted by id.
func (q *queue) take(limit int, mayShareTx func(a, b *wire.Frame) bool) []*delivery {
	first := q.waiting[0]
	limit = min(limit, first.maxBatch)
	var batch, passed []*delivery
	size, seen := 0, 0
	for _, d := range q.waiting[:min(len(q.waiting), 8*limit)] {
		if len(batch) == limit || size >= batchBytes {
			break
		}
		seen++
		if mayShareTx(d.frame, first.frame) && d.maxBatch >= limit {
			batch, size = append(batch, d), size+d.size()
		} else {
			passed = append(passed, d)
		}
	}
	clear(q.waiting[:len(batch)])
	copy(q.waiting[len(batch):seen], passed)
	q.waiting = q.waiting[len(batch):]

	slices.SortFunc(batch, func(a, b *delivery) int { return bytes.Compare(a.frame.ID[:], b.frame.ID[:]) })
	return batch
}

// putBack returns a delivery that was taken to the end of the queue.
func (q *queue) putBack(d *delivery) { q.waiting = append(q.waiting, d) }

// putFirst returns a delivery that was taken to its place by time of arrival, near the front.
func (q *queue) putFirst(d *delivery) {
	i := 0
	for i < len(q.waiting) && q.waiting[i].arrived.Before(d.arrived) {
		i++
	}
	q.waiting = slices.Insert(q.waiting, i, d)
}

// release forgets a delivery that was taken.
func (q *queue) release(d *delivery) {
	delete(q.held, d.key())
	q.bytes -= d.size()
}

// replies answers a delivery. A verdict goes to every copy. A failure belongs to one run, so
// it is reported once, for the latest attempt.
func (d *delivery) replies(o wire.Outcome) []wire.Reply {
	reply := wire.Reply{Header: d.frame.Header, Outcome: o}
	if o.Verdict == "" {
		reply.Attempt = slices.Max(append(d.copies, reply.Attempt))
		return []wire.Reply{reply}
	}
	replies := []wire.Reply{reply}
	for _, reply.Attempt = range d.copies[:min(len(d.copies), batchBytes/(len(o.Result)+1))] {
		replies = append(replies, reply)
	}
	return replies
}
