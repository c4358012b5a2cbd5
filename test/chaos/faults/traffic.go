package faults

import (
	"bytes"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
)

// Traffic is what the programs have published, before any fault affected it.
type Traffic struct {
	mu       sync.Mutex
	revokes  map[uuid.UUID][]time.Time
	verdicts map[delivery]int
	notes    int
}

// A delivery is one message to one consumer.
type delivery struct {
	consumer string
	id       uuid.UUID
}

// record notes a published frame, which is the last word of its command.
func (t *Traffic) record(published []byte) {
	if bytes.Contains(published, []byte(`"specversion"`)) && !bytes.Contains(published, []byte(`"revoked"`)) {
		return // A message that is no revoke is not worth the time to decode it.
	}
	codec, err := wire.For(message.CloudEvents, "", "")
	if err != nil {
		panic(err) // The format is a constant.
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.revokes == nil {
		t.revokes, t.verdicts = map[uuid.UUID][]time.Time{}, map[delivery]int{}
	}
	if frame, err := codec.DecodeFrame(published); err == nil {
		if frame.Revoked {
			t.revokes[frame.ID] = append(t.revokes[frame.ID], time.Now())
		}
		return
	}
	switch reply, err := codec.DecodeReply(published); {
	case err != nil: // A presence or a greeting.
	case reply.Holding != nil:
		// A note has the header of a held message, but does not answer it.
		t.notes++
	case reply.Verdict != "":
		t.verdicts[delivery{reply.Consumer, reply.ID}]++
	}
}

// RevokedBetween reports whether a revoke of the message was published in that period.
func (t *Traffic) RevokedBetween(id uuid.UUID, from, until time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.ContainsFunc(t.revokes[id], func(at time.Time) bool { return at.After(from) && at.Before(until) })
}

// duplicatesAnswered counts the messages whose verdict was published more than once.
func (t *Traffic) duplicatesAnswered() (count int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, n := range t.verdicts {
		if n > 1 {
			count++
		}
	}
	return count
}

func (t *Traffic) holdingNotes() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.notes
}
