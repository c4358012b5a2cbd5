package inbox

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/attempt"
	"github.com/amends/amends/internal/identity"
	"github.com/amends/amends/internal/inboxsql"
	"github.com/amends/amends/internal/telemetry"
	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
)

// A receiver is one run of an Inbox. It sorts frames into lanes, and publishes
// their replies.
type receiver struct {
	inbox *Inbox
	// replica tells this run's turns under a rate limit from those of other replicas.
	replica uuid.UUID
	// stopping ends when no handler may start any more.
	stopping context.Context
	// transactions counts those that the lanes are running. A lane with the default concurrency
	// may exceed it while they are fewer than maxTransactions.
	transactions    atomic.Int64
	maxTransactions int
	// suspectAllUntil is when a crash loop stops making every message a suspect.
	suspectAllUntil time.Time

	codec   wire.Codec
	gate    *identity.Gate
	oldest  *oldestRecorder
	ignored telemetry.Ignored
	lanes   map[string]*lane // by type
	// revokes has a lane of its own: a revoke needs no handler, and waits for none.
	revokes *lane
	// latest is the lane of the latest frame that had a handler.
	latest  atomic.Pointer[lane]
	replies replyBuffer
	// reads is used only by the listener's functions, which run one at a time.
	reads streamReads
}

func newReceiver(ctx context.Context, in *Inbox, codec wire.Codec) *receiver {
	r := &receiver{
		inbox: in, replica: uuid.New(), stopping: ctx, maxTransactions: attempt.DefaultConcurrency(in.db.Stats()), codec: codec,
		oldest: newOldestRecorder(in), ignored: in.telemetry.Ignored(in.config.Consumer), lanes: map[string]*lane{},
	}
	r.gate = identity.NewGate(in.guard, codec,
		message.Channel{Name: in.config.SendChannel, Mode: in.config.Mode, Group: in.config.Consumer},
		message.Channel{Name: in.config.ReplyChannel, Mode: in.config.Mode})
	for name, h := range in.handlers {
		if !h.concurrencySet && h.call == nil {
			// A slow handler must leave a small pool's connections for revokes and other types.
			h.concurrency = min(baseConcurrency, r.maxTransactions)
		}
		r.lanes[name] = newLane(r, name, h)
	}
	revokes := settings{timeout: attempt.DefaultTimeout, concurrency: baseConcurrency, batchSize: maxBatchSize}
	r.revokes = newLane(r, telemetry.Revokes, &handler{settings: revokes})
	return r
}

func (r *receiver) allLanes() []*lane {
	return append(slices.Collect(maps.Values(r.lanes)), r.revokes)
}

func (r *receiver) sourceKey(f *wire.Frame) inboxsql.SourceKey {
	return inboxsql.SourceKey{Consumer: r.inbox.config.Consumer, Source: f.Source}
}

// receive never blocks, so the subscription keeps up however slow a handler is.
func (r *receiver) receive(frame []byte) {
	r.reads.received++
	f, err := r.codec.DecodeFrame(frame)
	if err != nil {
		r.ignored.Count(telemetry.Garbage)
		r.inbox.repeats.Warn("ignoring garbage on the send channel", "error", wire.Clean(err.Error()))
		return
	}
	if f.Consumer != r.inbox.config.Consumer || !r.gate.Admit(&f, frame) {
		return
	}
	r.oldest.note(&f)
	switch l := r.lanes[f.Type]; {
	case f.Revoked:
		r.revokes.offer(&f)
	case l != nil:
		r.latest.Store(l)
		l.offer(&f)
	default:
		r.ignored.Count(telemetry.UnknownType)
		// No reply counts as no failure, and a newer replica may have the handler.
		r.inbox.repeats.Warn("leaving a message unanswered: there is no handler for its type", "type", f.Type, "message", f.ID)
	}
}

// reply publishes replies. One that is lost is published again when its message is resent.
func (r *receiver) reply(ctx context.Context, replies []wire.Reply) {
	frames := make([][]byte, 0, len(replies))
	for i := range replies {
		frame, err := r.codec.EncodeReply(replies[i])
		switch {
		case err != nil:
			r.inbox.repeats.Warn("cannot encode a reply", "message", replies[i].ID, "error", err)
		case frame != nil:
			frames = append(frames, frame)
		case replies[i].Verdict == message.Rejected:
			r.inbox.repeats.Warn("a message is rejected, which the bare format cannot tell its sender",
				"id", replies[i].Sequence, "reason", replies[i].Reason)
		}
	}
	if len(frames) > 0 {
		frames = r.replies.gather(r.stopping, frames)
	}
	if len(frames) == 0 {
		return
	}
	err := r.inbox.transport.Publish(ctx, message.Channel{Name: r.inbox.config.ReplyChannel, Mode: r.inbox.config.Mode}, frames)
	if err != nil && ctx.Err() == nil && r.inbox.listening.Err() == nil {
		r.inbox.repeats.Warn("cannot publish replies; the messages will come again", "error", err)
	}
}
