package outbox

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/identity"
	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/telemetry"
	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
)

// Finding the oldest message reads all of a consumer's rows, so it is redone
// only after many times its own cost. An old answer is safe: it only keeps the
// consumer from purging as far as it could. The upper bound is for a look that
// was slow only because the machine stalled.
const (
	oldestMinAge   = 250 * time.Millisecond
	oldestMaxAge   = 15 * time.Second
	oldestAgeRatio = 200
)

// A relay claims one consumer's rows and publishes their frames.
type relay struct {
	out       *Outbox
	source    uuid.UUID
	name      string
	codec     wire.Codec
	policy    atomic.Pointer[outboxsql.Consumer]
	telemetry *telemetry.Link
	pairing   *identity.Pairing

	oldest      time.Time
	oldestUntil time.Time
}

func newRelay(o *Outbox, source uuid.UUID, c outboxsql.Consumer) (*relay, error) {
	codec, err := wire.For(c.Format, c.Name, c.BareType)
	r := &relay{out: o, source: source, name: c.Name, codec: codec, telemetry: o.telemetry.Link(c.Name)}
	r.pairing = identity.NewPairing(o.db, c.Name, o.log)
	r.policy.Store(&c)
	return r, err
}

func (r *relay) consumer() *outboxsql.Consumer { return r.policy.Load() }

// A claim is frames that are recorded as sent, and ready to publish.
type claim struct {
	ids     []uuid.UUID
	frames  [][]byte
	resends int
	next    progress
	// greet means that nothing was claimed, as the consumer should be paired first.
	greet bool
}

// send claims one batch and publishes it. The claim commits first, so no lock is
// held while Redis is slow, and a crash in between is one more lost frame.
func (r *relay) send(ctx context.Context, t task) (claim, error) {
	if err := r.refreshOldest(ctx); err != nil {
		return claim{}, err
	}
	c, err := pg.Get(ctx, r.out.db, func(tx *pg.Tx) (claim, error) { return r.claim(ctx, tx, t) })
	path := r.consumer().Path
	frames := message.Channel{Name: path.SendChannel, Mode: path.Mode}
	if err == nil && c.greet {
		err = r.pairing.Greet(ctx, r.out.transport, frames)
	}
	if err != nil || len(c.frames) == 0 {
		return c, err
	}
	if err := r.out.transport.Publish(ctx, frames, c.frames); err != nil {
		// The rows need not wait to become overdue.
		unreleased := r.out.db.InTx(ctx, func(tx *pg.Tx) error { return outboxsql.Release(ctx, tx, r.name, c.ids) })
		return claim{}, errors.Join(fmt.Errorf("publish on %q: %w", path.SendChannel, err), unreleased)
	}
	r.telemetry.Sent(len(c.frames), c.resends)
	return c, nil
}

// accept decodes a reply, and reports whether it is for this relay to record.
func (r *relay) accept(ctx context.Context, frame []byte) (wire.Reply, bool) {
	if r.out.guard.Hear(frame) {
		return wire.Reply{}, false
	}
	reply, err := r.codec.DecodeReply(frame)
	if err != nil {
		r.out.repeats.Warn("ignoring garbage on a reply channel", "consumer", r.name, "error", wire.Clean(err.Error()))
		return reply, false
	}
	// The channel also carries replies for other senders and consumers.
	policy := r.consumer()
	own := reply.Consumer == r.name && (reply.Source == r.source || policy.Format == message.Bare)
	return reply, own && r.pairing.Accept(ctx, reply, policy.Paired)
}

func (r *relay) refreshOldest(ctx context.Context) error {
	start := time.Now()
	if start.Before(r.oldestUntil) {
		return nil
	}
	oldest, err := pg.Get(ctx, r.out.db, func(tx *pg.Tx) (time.Time, error) { return outboxsql.Oldest(ctx, tx, r.name) })
	if err == nil {
		r.oldest = oldest
		r.oldestUntil = time.Now().Add(min(max(oldestMinAge, oldestAgeRatio*time.Since(start)), oldestMaxAge))
	}
	return err
}

func (r *relay) claim(ctx context.Context, tx *pg.Tx, t task) (claim, error) {
	flow, policy := outboxsql.Flow{Consumer: r.name, Type: t.messageType}, r.consumer()
	window, err := outboxsql.OpenWindow(ctx, tx, flow, policy.Format, min(policy.ResendAfter, maxPatience), min(policy.ResendAfter, maxProbeGap))
	room := allow(window, t)
	if err != nil || room.Frames == 0 || window.Source != r.source {
		return claim{next: blocked}, err
	}
	candidates, full, err := lockCandidates(ctx, tx, flow, t.floor, room)
	if err != nil {
		return claim{}, err
	}
	if len(candidates) > 0 && window.Paired == uuid.Nil && policy.Format != message.Bare && !r.pairing.Greeted() {
		return claim{next: more, greet: true}, nil
	}

	chosen, behind := choose(candidates, room.Bytes)
	parked, err := outboxsql.Park(ctx, tx, r.name, behind)
	if err != nil {
		return claim{}, err
	}
	c, err := r.markSent(ctx, tx, chosen, window.Paired)
	if err == nil && room.probe && len(c.frames) > 0 {
		err = outboxsql.NoteProbe(ctx, tx, flow)
	}
	switch moved := len(chosen) + parked; {
	case full && moved > 0:
		c.next = more
	case moved < len(candidates):
		c.next = blocked
	}
	return c, err
}

// lockCandidates locks rows to fill the allowance, and reports whether there may
// be more.
func lockCandidates(ctx context.Context, tx *pg.Tx, flow outboxsql.Flow, floor pg.Floor, room allowance) ([]outboxsql.Candidate, bool, error) {
	due, err := outboxsql.LockDue(ctx, tx, flow, floor, room.due)
	full := len(due) == room.due
	if err != nil || !room.resend || len(due) == room.Frames {
		return due, full, err
	}
	marked, err := outboxsql.LockMarked(ctx, tx, flow, room.Frames-len(due))
	return append(due, marked...), full || len(due)+len(marked) == room.Frames, err
}

// choose returns the candidates to send within the bytes, and those that must
// wait behind another message of their key.
func choose(candidates []outboxsql.Candidate, bytes int) (chosen []uuid.UUID, behind map[uuid.UUID]uuid.UUID) {
	behind = map[uuid.UUID]uuid.UUID{}
	for _, c := range candidates {
		switch {
		case c.Behind.Valid:
			behind[c.ID] = c.Behind.UUID
		case bytes > 0:
			chosen = append(chosen, c.ID)
			bytes -= c.Size + outboxsql.FrameOverhead
		}
	}
	return chosen, behind
}

// markSent turns locked rows into frames. One that cannot be a frame goes dead.
func (r *relay) markSent(ctx context.Context, tx *pg.Tx, ids []uuid.UUID, paired uuid.UUID) (claim, error) {
	rows, err := outboxsql.MarkSent(ctx, tx, r.name, ids)
	if err != nil {
		return claim{}, err
	}
	var c claim
	unsendable := map[uuid.UUID]string{}
	for i := range rows {
		identity.Address(&rows[i].Frame, paired)
		frame, err := r.encode(&rows[i])
		if err != nil {
			unsendable[rows[i].ID] = err.Error()
			r.out.repeats.Warn("a message cannot be sent, and is dead", "consumer", r.name, "message", rows[i].ID, "error", err)
			continue
		}
		c.ids, c.frames = append(c.ids, rows[i].ID), append(c.frames, frame)
		if rows[i].Attempt > 1 {
			c.resends++
		}
	}
	return c, outboxsql.MarkDead(ctx, tx, r.name, unsendable)
}

func (r *relay) encode(row *outboxsql.Outgoing) (frame []byte, err error) {
	row.Source, row.Consumer, row.Oldest = r.source, r.name, r.oldest
	if row.Size > message.MaxPayloadBytes {
		err = wire.TooLarge("payload", row.Size)
	} else {
		frame, err = r.codec.EncodeFrame(row.Frame)
	}
	if err != nil && row.Revoked {
		return r.codec.EncodeFrame(row.BlankRevoke())
	}
	return frame, err
}
