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
	// heardBytes bounds the replies that wait to be recorded. One that does not
	// fit is dropped, and comes again with the resend.
	heardBytes = 32 << 20
	// recordLimit and recordBytes bound one transaction's replies.
	recordLimit = 2048
	recordBytes = 4 << 20
	// lockedRetry is the first wait of replies whose rows someone else has locked.
	lockedRetry = 2 * time.Millisecond
	// contendedRetry is the wait of a reply that gave up on a lock. It is longer,
	// as each try holds up the other replies.
	contendedRetry = time.Second
)

// replies holds one reply for each message.
type replies map[uuid.UUID]wire.Reply

func replySize(r wire.Reply) int {
	return outboxsql.FrameOverhead + len(r.Result) + len(r.Reason) + len(r.Error)
}

// A recorder hears one consumer's replies, and writes them to the outbox in
// batches of whatever is waiting.
type recorder struct {
	*relay
	agenda *agenda
	heard  loop.Signal
	noted  map[string]time.Time // when each type's reply was last noted

	mu      sync.Mutex
	waiting replies
	bytes   int
}

func newRecorder(r *relay, a *agenda) *recorder {
	return &recorder{relay: r, agenda: a, heard: loop.NewSignal(), noted: map[string]time.Time{}, waiting: replies{}}
}

func (r *recorder) offer(reply wire.Reply) {
	r.keep(reply)
	r.heard.Wake()
}

// keep adds a reply to those waiting, unless one of them says more: a verdict
// outranks a failure, and a later failure an earlier one.
func (r *recorder) keep(reply wire.Reply) {
	r.mu.Lock()
	defer r.mu.Unlock()
	bytes := r.bytes + replySize(reply)
	if rival, ok := r.waiting[reply.ID]; ok {
		if rival.Verdict != "" || reply.Verdict == "" && reply.Attempt <= rival.Attempt {
			return
		}
		bytes -= replySize(rival)
	}
	if bytes <= heardBytes {
		r.waiting[reply.ID], r.bytes = reply, bytes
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
		batch, remain := r.take()
		again, err := r.recordOrIsolate(work, batch)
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
			live = r.heard.Wait(ctx, loop.Backoff(lockedRetry, pollGap, retries))
		default:
			retries = 0
			live = r.heard.Wait(ctx, time.Hour)
		}
	}
}

// recordOrIsolate records a batch, and returns the replies to try again. It
// fails only in an outage. Any other error may be one reply's doing, so then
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
		r.out.trouble(ctx, "cannot record a reply; it will come again", err)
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
	var ruled ruling
	var unparked, noted []string
	err := r.out.db.InTx(ctx, func(tx *pg.Tx) error {
		tx.LimitLockWait(unparkLockWait)
		byRow, err := r.match(ctx, tx, batch)
		if err != nil {
			return err
		}
		ids := slices.Collect(maps.Keys(byRow))
		if rows, err = outboxsql.LockUndecided(ctx, tx, r.name, ids); err != nil {
			return err
		}
		locked, err := outboxsql.StillUndecided(ctx, tx, r.name, slices.DeleteFunc(ids, func(id uuid.UUID) bool { return rows[id].ID == id }))
		if err != nil {
			return err
		}
		for _, id := range locked {
			again[byRow[id].ID] = byRow[id]
		}
		ruled = rule(r.consumer(), rows, byRow)
		if unparked, err = ruled.write(ctx, tx, r.name); err != nil {
			return err
		}
		noted = r.unnoted(rows)
		return outboxsql.NoteReplies(ctx, tx, r.name, noted)
	})
	if err != nil {
		return nil, err
	}

	for _, messageType := range noted {
		r.noted[messageType] = time.Now()
	}
	r.logFailures(ruled.failures)
	r.agenda.unparked(unparked)
	r.agenda.resume()
	r.telemetry.Recorded(rows, ruled.settle, ruled.hold, len(ruled.failures))
	// Another process may have stored a verdict that only this one can settle.
	for _, reply := range batch {
		if reply.Verdict == message.Rejected || r.out.hearsApplied {
			r.out.unsettled.Wake()
			break
		}
	}
	return again, nil
}

// match returns the replies by the id of the row that each answers.
func (r *recorder) match(ctx context.Context, tx *pg.Tx, batch replies) (replies, error) {
	if r.consumer().Format != message.Bare {
		return batch, nil
	}
	sequences := make([]string, 0, len(batch))
	for _, reply := range batch {
		sequences = append(sequences, reply.Sequence)
	}
	ids, err := outboxsql.BySequence(ctx, tx, outboxsql.Flow{Consumer: r.name, Type: r.consumer().BareType}, sequences)
	byRow := replies{}
	for _, reply := range batch {
		if id, ok := ids[reply.Sequence]; ok {
			byRow[id] = reply
		}
	}
	return byRow, err
}

// unnoted returns the sorted types of rows whose replies were not noted a moment
// ago. Noting every batch would have all processes queue on one row.
func (r *recorder) unnoted(rows map[uuid.UUID]outboxsql.Undecided) []string {
	cutoff := time.Now().Add(-min(pollGap, r.consumer().ResendAfter/2))
	types := map[string]bool{}
	for _, row := range rows {
		if r.noted[row.Type].Before(cutoff) {
			types[row.Type] = true
		}
	}
	return slices.Sorted(maps.Keys(types))
}

func (r *recorder) logFailures(failures map[uuid.UUID]outboxsql.Failure) {
	for id, failure := range failures {
		if failure.Dead {
			r.out.repeats.Warn("a message is dead: see `worker messages list --state dead`",
				"consumer", r.name, "message", id, "error", failure.Error)
		}
	}
}
