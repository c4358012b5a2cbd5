package oncall

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/store"
	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
)

const (
	// A batch fits in the room that live traffic leaves in Redis's buffer.
	batchFrames = 256
	batchBytes  = 512 << 10
	// repairFailures is how often a handler may fail before its message is given up on.
	repairFailures = 3
)

// A courier sends one consumer its lost messages, a batch at a time.
type courier struct {
	*auditor
	Repair
	ledger  *ledger
	codec   wire.Codec
	replies chan wire.Reply
	// held has the keys of messages that were given up on, and silent the types that
	// went unanswered. No later message of either is sent.
	held, silent map[string]bool
}

// A parcel is a lost message on its way.
type parcel struct {
	Discrepancy
	frame wire.Frame
	// failedAttempt keeps several replicas' reports of one failure from each counting.
	failures, failedAttempt int
	done                    bool
}

func newCourier(a *auditor, l *ledger, r Repair) *courier {
	codec, _ := wire.For(message.CloudEvents, l.Name, "") // It fails only for an unknown format.
	return &courier{
		auditor: a, Repair: r, ledger: l, codec: codec, replies: make(chan wire.Reply, batchFrames),
		held: map[string]bool{}, silent: map[string]bool{},
	}
}

// deliver sends messages in the order given, and reports what became of each.
func (c *courier) deliver(ctx context.Context, rest []store.Heard) error {
	if len(rest) == 0 {
		return nil
	}
	var listener sync.WaitGroup
	defer listener.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	ready := loop.NewSignal()
	listener.Go(func() { stop(c.listen(ctx, ready)) })
	ready.Wait(ctx, c.Silence)

	for len(rest) > 0 {
		batch, err := store.Get(ctx, c.db, func(tx *store.Tx) ([]*parcel, error) { return c.pack(ctx, tx, rest) })
		if err == nil {
			err = c.send(ctx, batch)
		}
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		if err != nil {
			return fmt.Errorf("repair %s: %w; it is safe to run again", c.ledger.Name, err)
		}
		for _, p := range batch {
			if p.Inbox == "" && p.frame.Key != "" {
				c.held[p.frame.Key] = true
			}
			if err := c.note(c.ledger, p.Discrepancy); err != nil {
				return err
			}
		}
		rest = rest[len(batch):]
	}
	return nil
}

// listen hears replies in a group of its own, so that it takes none from a relay.
func (c *courier) listen(ctx context.Context, ready loop.Signal) error {
	path := c.ledger.consumer.Path
	replies := message.Channel{Name: path.ReplyChannel, Mode: path.Mode, Group: "repair." + uuid.NewString()}
	return c.transport.Subscribe(ctx, replies, message.Listener{Ready: ready.Wake, Frame: func(frame []byte) {
		reply, err := c.codec.DecodeReply(frame)
		if reply.Result = nil; err == nil && reply.Source == c.ledger.inlet.Source && reply.Consumer == c.ledger.Name {
			select {
			case c.replies <- reply:
			case <-ctx.Done():
			}
		}
	}})
}

// pack makes a batch of the first messages, at most one to a key, and records those
// that are to be sent.
func (c *courier) pack(ctx context.Context, tx *store.Tx, rest []store.Heard) (batch []*parcel, err error) {
	var sending []string
	keys, size := map[string]bool{}, 0
	for _, h := range rest {
		if len(batch) == batchFrames || size >= batchBytes || keys[h.Key] {
			break
		}
		p := &parcel{Discrepancy: lost(h), done: true, frame: wire.Frame{
			Header: wire.Header{ID: h.ID, Source: c.ledger.inlet.Source, Consumer: h.Consumer, Sequence: strconv.FormatInt(h.Row, 10), Attempt: h.Attempt},
			Type:   h.Type, Time: h.Time, Key: h.Key, CorrelationID: h.CorrelationID, Revoked: h.Verdict == message.Rejected,
		}}
		batch = append(batch, p)
		if p.Detail = c.obstacle(h); p.Detail != "" {
			keys[h.Key] = h.Key != "" && !c.held[h.Key]
			continue
		}
		contents, err := tx.Contents(ctx, h.Ref)
		switch keys[h.Key] = h.Key != ""; {
		case errors.Is(err, sql.ErrNoRows):
			p.Detail = "not sent: it has just been purged from the history"
		case err != nil:
			return nil, err
		default:
			p.frame.Data, p.done = contents.Payload, false
			sending, size = append(sending, h.ID.String()), size+len(contents.Payload)
		}
	}
	action := store.Action{Operator: c.Operator, Verb: "repair", Kind: store.KindMessage, Consumer: c.ledger.Name, Reason: c.Reason}
	return batch, tx.Record(ctx, action, sending...)
}

// obstacle returns why a message is not to be sent, or "".
func (c *courier) obstacle(h store.Heard) string {
	switch {
	case c.held[h.Key]:
		return "not sent: an earlier message of its key was not repaired"
	case c.silent[h.Type]:
		return "not sent: the consumer does not answer this type"
	}
	return ""
}

// send publishes a batch until each message has a verdict or is given up on.
func (c *courier) send(ctx context.Context, batch []*parcel) error {
	waiting := map[uuid.UUID]*parcel{}
	for _, p := range batch {
		if !p.done {
			waiting[p.ID] = p
		}
	}
	resend := time.NewTicker(min(c.ledger.consumer.ResendAfter, time.Second))
	defer resend.Stop()
	silence := time.NewTimer(c.Silence)
	defer silence.Stop()

	err := c.publish(ctx, batch, waiting)
	for err == nil && len(waiting) > 0 {
		select {
		case reply := <-c.replies:
			if p := waiting[reply.ID]; p != nil {
				if silence.Reset(c.Silence); p.hear(reply) {
					delete(waiting, p.ID)
				}
			}
		case <-resend.C:
			err = c.publish(ctx, batch, waiting)
		case <-silence.C:
			for _, p := range waiting {
				p.Detail, c.silent[p.Type] = fmt.Sprintf("no answer for %s", c.Silence), true
			}
			return nil
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

func (c *courier) publish(ctx context.Context, batch []*parcel, waiting map[uuid.UUID]*parcel) error {
	var frames [][]byte
	for _, p := range batch {
		if waiting[p.ID] != p {
			continue
		}
		p.frame.Attempt++
		frame, err := c.codec.EncodeFrame(p.frame)
		if err != nil && p.frame.Revoked {
			frame, err = c.codec.EncodeFrame(p.frame.BlankRevoke())
		}
		if err != nil {
			p.Detail = "cannot be sent: " + err.Error()
			delete(waiting, p.ID)
			continue
		}
		frames = append(frames, frame)
	}
	path := c.ledger.consumer.Path
	return c.transport.Publish(ctx, message.Channel{Name: path.SendChannel, Mode: path.Mode}, frames)
}

// hear takes in a reply, and reports whether that is the end of it.
func (p *parcel) hear(reply wire.Reply) bool {
	if reply.Verdict == "" {
		if reply.Attempt > p.failedAttempt {
			p.failures, p.failedAttempt = p.failures+1, reply.Attempt
		}
		p.Detail = "failed: " + reply.Error
		return reply.Dead || p.failures == repairFailures
	}
	p.Inbox, p.Repaired, p.Detail = reply.Verdict, reply.Verdict == p.Sender, ""
	if !p.Repaired {
		p.Fault, p.Detail = Differs, reply.Reason
	}
	return true
}
