package admin

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/adminsql"
	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/pg"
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

// A repairer sends one consumer its lost messages, a batch at a time.
type repairer struct {
	*auditor
	Repair
	ledger  *ledger
	codec   wire.Codec
	replies chan answer
	// database is the identity that the frames name.
	database uuid.UUID
	// held has the threads of messages that were given up on, and silent the types
	// that went unanswered. No later message of either is sent.
	held   map[thread]bool
	silent map[string]bool
}

func newRepairer(a *auditor, l *ledger, r Repair) *repairer {
	codec, _ := wire.For(message.CloudEvents, l.Name, "") // It fails only for an unknown format.
	return &repairer{
		auditor: a, Repair: r, ledger: l, codec: codec, replies: make(chan answer, batchFrames),
		held: map[thread]bool{}, silent: map[string]bool{},
	}
}

// deliver sends messages in the order given, and reports what became of each.
func (c *repairer) deliver(ctx context.Context, rest []adminsql.Heard) error {
	if len(rest) == 0 {
		return nil
	}
	var err error
	if c.database, err = c.recipient(ctx); err != nil {
		return fmt.Errorf("repair %s: %w", c.ledger.Name, err)
	}
	var listener sync.WaitGroup
	defer listener.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	ready := loop.NewSignal()
	listener.Go(func() { stop(c.listen(ctx, ready)) })
	ready.Wait(ctx, c.Silence)

	for len(rest) > 0 {
		batch, err := pg.Get(ctx, c.db, func(tx *pg.Tx) ([]*lostMessage, error) { return c.pack(ctx, tx, rest) })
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
			if p.Inbox == "" {
				p.mark(c.held)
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
func (c *repairer) listen(ctx context.Context, ready loop.Signal) error {
	path := c.ledger.consumer.Path
	replies := message.Channel{Name: path.ReplyChannel, Mode: path.Mode, Group: "repair." + uuid.NewString()}
	return c.transport.Subscribe(ctx, replies, message.Listener{Ready: ready.Wake, Frame: func(frame []byte) {
		reply, err := c.codec.DecodeReply(frame)
		if reply.Declined || reply.Database != uuid.Nil && reply.Database != c.database {
			return
		}
		digest := sha256.Sum256(reply.Result)
		if reply.Result = nil; err == nil && reply.Source == c.ledger.inlet.Source && reply.Consumer == c.ledger.Name {
			select {
			case c.replies <- answer{reply, digest}:
			case <-ctx.Done():
			}
		}
	}})
}

// pack makes a batch of the first messages, at most one to a thread, and records
// those that are to be sent.
func (c *repairer) pack(ctx context.Context, tx *pg.Tx, rest []adminsql.Heard) (batch []*lostMessage, err error) {
	var sending []string
	busy, size := map[thread]bool{}, 0
	for _, h := range rest {
		threads := threadsOf(h)
		if len(batch) == batchFrames || size >= batchBytes || slices.ContainsFunc(threads, func(t thread) bool { return busy[t] }) {
			break
		}
		p := &lostMessage{Discrepancy: lost(h), threads: threads, done: true, frame: wire.Frame{
			Header: wire.Header{
				ID: h.ID, Source: c.ledger.inlet.Source, Consumer: h.Consumer, Sequence: strconv.FormatInt(h.Row, 10), Attempt: h.Attempt,
				Database: c.database,
			},
			Type: h.Type, Time: h.Time, Key: h.Key, CorrelationID: h.CorrelationID, Revoked: h.Verdict == message.Rejected,
		}}
		batch = append(batch, p)
		if p.Detail = c.obstacle(p); p.Detail != "" {
			p.mark(c.held)
			continue
		}
		p.mark(busy)
		switch contents, err := adminsql.ReadContents(ctx, tx, h.Ref); {
		case errors.Is(err, sql.ErrNoRows):
			p.Detail = "not sent: it has just been purged from the history"
		case err != nil:
			return nil, err
		default:
			p.frame.Data, p.digest, p.done = contents.Payload, sha256.Sum256(contents.Result), false
			sending, size = append(sending, h.ID.String()), size+len(contents.Payload)
		}
	}
	action := adminsql.Action{Operator: c.Operator, Verb: "repair", Kind: adminsql.KindMessage, Consumer: c.ledger.Name, Reason: c.Reason}
	return batch, adminsql.RecordAction(ctx, tx, action, sending...)
}

// obstacle returns why a message is not to be sent, or "".
func (c *repairer) obstacle(p *lostMessage) string {
	for _, t := range p.threads {
		if c.held[t] {
			return "not sent: an earlier message of its " + t.by + " was not repaired"
		}
	}
	if c.silent[p.Type] {
		return "not sent: the consumer does not answer this type"
	}
	return ""
}

// send publishes a batch until each message has a verdict or is given up on.
func (c *repairer) send(ctx context.Context, batch []*lostMessage) error {
	waiting := map[uuid.UUID]*lostMessage{}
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

func (c *repairer) publish(ctx context.Context, batch []*lostMessage, waiting map[uuid.UUID]*lostMessage) error {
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
