package outbox

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
)

const (
	// maxWaitingBytes bounds the replies that wait to be recorded. One that does not
	// fit is dropped, and comes again with the resend.
	maxWaitingBytes = 32 << 20
	// recordLimit and recordBytes bound one transaction's replies.
	recordLimit = 2048
	recordBytes = 4 << 20
	// lockedRetry is the first wait of replies whose rows someone else has locked.
	lockedRetry = 2 * time.Millisecond
	// contendedRetry is the wait of a reply that gave up on a lock. It is longer,
	// as each try holds up the other replies.
	contendedRetry = time.Second
	// Replies that nothing waits for are gathered for gatherTime, or until there are gatherLimit.
	gatherTime  = 20 * time.Millisecond
	gatherLimit = 512
	// maxHoldings bounds the notes that wait to be recorded.
	maxHoldings = 64
)

// replies holds one reply for each message.
type replies map[uuid.UUID]wire.Reply

func replySize(r wire.Reply) int {
	return wire.FrameOverhead + len(r.Result) + len(r.Reason) + len(r.Error)
}

// A recorder receives one consumer's replies, and writes them to the outbox in
// batches of whatever is waiting.
type recorder struct {
	out      *Outbox
	relay    *relay
	schedule *schedule
	// received is woken by the first reply of a batch, and gathered by the last.
	received, gathered loop.Signal

	mu       sync.Mutex
	waiting  replies
	bytes    int
	holdings []wire.Holding
}

func newRecorder(r *relay, s *schedule) *recorder {
	return &recorder{out: r.out, relay: r, schedule: s, received: loop.NewSignal(), gathered: loop.NewSignal(), waiting: replies{}}
}

func (r *recorder) offer(reply wire.Reply) {
	r.keep(reply)
	r.received.Wake()
}

// keep adds a reply to those waiting, unless one of them says more: a verdict
// outranks a failure, and a later failure an earlier one.
func (r *recorder) keep(reply wire.Reply) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if reply.Holding != nil {
		if len(r.holdings) < maxHoldings {
			r.holdings = append(r.holdings, *reply.Holding)
		}
		return
	}
	bytes := r.bytes + replySize(reply)
	if existing, ok := r.waiting[reply.ID]; ok {
		if existing.Verdict != "" || reply.Verdict == "" && reply.Attempt <= existing.Attempt {
			return
		}
		bytes -= replySize(existing)
	}
	if bytes <= maxWaitingBytes {
		r.waiting[reply.ID], r.bytes = reply, bytes
	}
	if len(r.waiting) == gatherLimit {
		r.gathered.Wake()
	}
}

func (r *recorder) take() (batch replies, remain bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.waiting) <= recordLimit && r.bytes <= recordBytes {
		batch, r.waiting, r.bytes = r.waiting, replies{}, 0
		return batch, false
	}
	batch = replies{}
	start := r.bytes
	for id, reply := range r.waiting {
		if len(batch) == recordLimit || start-r.bytes >= recordBytes {
			break
		}
		batch[id] = reply
		r.bytes -= replySize(reply)
		delete(r.waiting, id)
	}
	return batch, true
}

// run records replies until ctx ends, and then those that are still waiting.
func (r *recorder) run(ctx, work context.Context) {
	for retries, live := 0, true; work.Err() == nil; {
		r.recordHoldings(work)
		batch, remain := r.take()
		again, err := r.recordOrIsolate(work, r.settleApplied(work, batch))
		for id := range batch {
			r.out.waiters.Changed(messageKey{r.relay.name, id})
		}
		for _, reply := range again {
			r.keep(reply)
		}
		switch {
		case err != nil && live:
			live = loop.Sleep(ctx, loop.Pause)
		case err == nil && remain && len(again) < len(batch):
		case !live:
			return
		case len(again) > 0:
			retries++
			live = r.received.Wait(ctx, loop.Backoff(lockedRetry, pollGap, retries))
		default:
			retries = 0
			live = r.received.Wait(ctx, time.Hour) && r.gather(ctx)
		}
	}
}

// gather waits a moment for more replies, unless a handler, a key's next message or a
// [Wait] may be waiting for these. It reports whether ctx is still live.
func (r *recorder) gather(ctx context.Context) bool {
	if r.out.handlesApplied || r.schedule.hasKeys() {
		return true
	}
	select {
	case <-r.out.waiters.Busy():
	case <-r.gathered:
	case <-time.After(gatherTime):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// withoutRepeats leaves each message only in the last of the notes that name it. So notes
// that pile up cost no more than the newest, and do not keep the replies waiting.
func withoutRepeats(notes []wire.Holding) []wire.Holding {
	named := map[uuid.UUID]bool{}
	for i := range slices.Backward(notes) {
		notes[i].IDs = slices.DeleteFunc(notes[i].IDs, func(id uuid.UUID) bool { return named[id] })
		for _, id := range notes[i].IDs {
			named[id] = true
		}
	}
	return slices.DeleteFunc(notes, func(note wire.Holding) bool { return len(note.IDs) == 0 })
}

func (r *recorder) recordHoldings(ctx context.Context) {
	r.mu.Lock()
	holdings := r.holdings
	r.holdings = nil
	r.mu.Unlock()
	for _, holding := range withoutRepeats(holdings) {
		messageType, err := outboxsql.NoteHolding(ctx, r.out.db, r.relay.name, holding)
		if err != nil {
			r.out.warn(ctx, "cannot record what a consumer holds; it will say so again", err)
			return
		}
		if messageType != "" {
			r.schedule.replied([]string{messageType})
		}
	}
}

// settleApplied is the fast path for the usual reply: applied, and needing no handler.
// It returns the replies that are left, which after an error is all of them.
func (r *recorder) settleApplied(ctx context.Context, batch replies) replies {
	applied, rest := make([]wire.Reply, 0, len(batch)), replies{}
	for id, reply := range batch {
		if reply.Verdict == message.Applied {
			applied = append(applied, reply)
		} else {
			rest[id] = reply
		}
	}
	if len(applied) == 0 || r.relay.consumer().Format == message.Bare {
		return batch
	}
	settled, err := outboxsql.SettleApplied(ctx, r.out.db, r.relay.name, applied)
	if err != nil {
		return batch
	}
	r.schedule.unparked(settled.Unparked)
	r.schedule.replied(settled.Types)
	r.relay.telemetry.Settled(settled)
	for _, id := range settled.Undecided {
		rest[id] = batch[id]
	}
	// Another process may have stored a verdict that only this one can settle.
	if r.out.handlesApplied && len(settled.Ages)+len(settled.Undecided) < len(applied) {
		r.out.unsettled.Wake()
	}
	return rest
}

// recordOrIsolate records a batch, and returns the replies to try again. It
// fails only in an outage. Any other error may be caused by one reply, so then
// each goes alone. One that still fails is put off if it met contention, and
// otherwise dropped.
func (r *recorder) recordOrIsolate(ctx context.Context, batch replies) (replies, error) {
	if len(batch) == 0 {
		return nil, nil
	}
	again, err := r.record(ctx, batch)
	switch {
	case err == nil:
		return again, nil
	case ctx.Err() != nil || pg.Unavailable(err) || pg.Disconnected(err):
		return batch, err
	case len(batch) == 1 && pg.Contended(err):
		for _, reply := range batch {
			time.AfterFunc(contendedRetry, func() { r.offer(reply) })
		}
		return nil, nil
	case len(batch) == 1:
		r.out.warn(ctx, "cannot record a reply; it will come again", err)
		return nil, nil
	}
	again = replies{}
	for id, reply := range batch {
		rest, _ := r.recordOrIsolate(ctx, replies{id: reply})
		maps.Copy(again, rest)
	}
	return again, nil
}

// record writes a batch in one transaction. It skips rows that are locked, since
// a caller's long transaction may hold one, and returns their replies.
func (r *recorder) record(ctx context.Context, batch replies) (replies, error) {
	again := replies{}
	var rows map[uuid.UUID]outboxsql.Undecided
	var updates replyUpdates
	var unparked, types []string
	err := r.out.db.InTx(ctx, func(tx *pg.Tx) error {
		tx.LimitLockWait(unparkLockWait)
		byRow, err := r.match(ctx, tx, batch)
		if err != nil {
			return err
		}
		ids := slices.Collect(maps.Keys(byRow))
		if rows, err = outboxsql.LockUndecided(ctx, tx, r.relay.name, ids); err != nil {
			return err
		}
		locked, err := outboxsql.StillUndecided(ctx, tx, r.relay.name, slices.DeleteFunc(ids, func(id uuid.UUID) bool { return rows[id].ID == id }))
		if err != nil {
			return err
		}
		for _, id := range locked {
			again[byRow[id].ID] = byRow[id]
		}
		updates = updatesFor(r.relay.consumer(), rows, byRow)
		if unparked, err = updates.write(ctx, tx, r.relay.name); err != nil {
			return err
		}
		types, err = r.noteReplies(ctx, tx, rows, byRow)
		return err
	})
	if err != nil {
		return nil, err
	}

	r.reportFailures(rows, updates.failures)
	r.schedule.unparked(unparked)
	r.schedule.replied(types)
	r.relay.telemetry.Recorded(rows, updates.settle, updates.hold, len(updates.failures))
	// Another process may have stored a verdict that only this one can settle.
	for _, reply := range batch {
		if reply.Verdict == message.Rejected || r.out.handlesApplied {
			r.out.unsettled.Wake()
			break
		}
	}
	return again, nil
}

// match returns the replies by the id of the row that each answers.
func (r *recorder) match(ctx context.Context, tx *pg.Tx, batch replies) (replies, error) {
	if r.relay.consumer().Format != message.Bare {
		return batch, nil
	}
	sequences := make([]string, 0, len(batch))
	for _, reply := range batch {
		sequences = append(sequences, reply.Sequence)
	}
	ids, err := outboxsql.BySequence(ctx, tx, outboxsql.Flow{Consumer: r.relay.name, Type: r.relay.consumer().BareType}, sequences)
	byRow := replies{}
	for _, reply := range batch {
		if id, ok := ids[reply.Sequence]; ok {
			byRow[id] = reply
		}
	}
	return byRow, err
}

// noteReplies records for each type the latest frame that was answered, and returns the
// types. A reply to an earlier attempt says nothing about the frame that is in flight.
func (r *recorder) noteReplies(ctx context.Context, tx *pg.Tx, rows map[uuid.UUID]outboxsql.Undecided, batch replies) ([]string, error) {
	bare := r.relay.consumer().Format == message.Bare
	answered := map[string]time.Time{}
	for id, row := range rows {
		latest := answered[row.Type]
		if (bare || batch[id].Attempt == row.Attempt) && row.SendTime.After(latest) {
			latest = row.SendTime
		}
		answered[row.Type] = latest
	}
	types := slices.Sorted(maps.Keys(answered))
	for _, messageType := range types {
		flow := outboxsql.Flow{Consumer: r.relay.name, Type: messageType}
		if err := outboxsql.NoteReply(ctx, tx, flow, answered[messageType]); err != nil {
			return nil, err
		}
	}
	return types, nil
}

func (r *recorder) reportFailures(rows map[uuid.UUID]outboxsql.Undecided, failures map[uuid.UUID]outboxsql.Failure) {
	for id, failure := range failures {
		r.out.notifyFailure(outboxsql.Flow{Consumer: r.relay.name, Type: rows[id].Type}, id, failure)
		if failure.Dead {
			r.out.repeats.Warn("a message is dead: see `worker messages list --state dead`",
				"consumer", r.relay.name, "message", id, "error", failure.Error)
		}
	}
}
