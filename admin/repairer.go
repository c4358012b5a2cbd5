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

	"github.com/amends/amends/admin/internal/adminsql"
	"github.com/amends/amends/internal/identity"
	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/outboxsql"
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
	client          *Client
	auditor         *auditor
	options         Repair
	consumerAuditor *consumerAuditor
	codec           wire.Codec
	replies         chan answer
	// database is the identity that the frames name.
	database uuid.UUID
	// held has the sequences of messages that were given up on, and silent the types
	// that went unanswered. No later message of either is sent.
	held   map[sequence]bool
	silent map[string]bool
}

func newRepairer(a *auditor, l *consumerAuditor, options Repair) *repairer {
	codec, _ := wire.For(message.CloudEvents, l.Name, "") // It fails only for an unknown format.
	return &repairer{
		client: a.client, auditor: a, options: options, consumerAuditor: l, codec: codec, replies: make(chan answer, batchFrames),
		held: map[sequence]bool{}, silent: map[string]bool{},
	}
}

// deliver sends messages in the order given, and reports what became of each.
func (r *repairer) deliver(ctx context.Context, rest []adminsql.SentVerdict) error {
	if len(rest) == 0 {
		return nil
	}
	var err error
	if r.database, err = r.recipient(ctx); err != nil {
		return fmt.Errorf("repair %s: %w", r.consumerAuditor.Name, err)
	}
	var listener sync.WaitGroup
	defer listener.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	ready := loop.NewSignal()
	listener.Go(func() { stop(r.listen(ctx, ready)) })
	ready.Wait(ctx, r.options.Silence)

	for len(rest) > 0 {
		batch, err := pg.Get(ctx, r.client.db, func(tx *pg.Tx) ([]*lostMessage, error) { return r.nextBatch(ctx, tx, rest) })
		if err == nil {
			err = r.send(ctx, batch)
		}
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		if err != nil {
			return fmt.Errorf("repair %s: %w; it is safe to run again", r.consumerAuditor.Name, err)
		}
		for _, p := range batch {
			if p.Inbox == "" {
				p.mark(r.held)
			}
			if err := r.auditor.note(r.consumerAuditor, p.Discrepancy); err != nil {
				return err
			}
		}
		rest = rest[len(batch):]
	}
	return nil
}

// listen receives replies in a group of its own, so that it takes none from a relay.
func (r *repairer) listen(ctx context.Context, ready loop.Signal) error {
	path := r.consumerAuditor.consumer.Path
	replies := message.Channel{Name: path.ReplyChannel, Mode: path.Mode, Group: "repair." + uuid.NewString()}
	return r.client.transport.Subscribe(ctx, replies, message.Listener{Ready: ready.Wake, Frame: func(frame []byte) {
		reply, err := r.codec.DecodeReply(frame)
		if reply.Declined || reply.Holding != nil || reply.Database != uuid.Nil && reply.Database != r.database {
			return
		}
		digest := sha256.Sum256(reply.Result)
		reply.Result = nil
		if err == nil && reply.Source == r.consumerAuditor.sourceKey.Source && reply.Consumer == r.consumerAuditor.Name {
			select {
			case r.replies <- answer{reply, digest}:
			case <-ctx.Done():
			}
		}
	}})
}

// nextBatch makes a batch of the first messages, at most one from each sequence, and records
// those that are to be sent.
func (r *repairer) nextBatch(ctx context.Context, tx *pg.Tx, rest []adminsql.SentVerdict) (batch []*lostMessage, err error) {
	var sending []string
	busy, size := map[sequence]bool{}, 0
	for _, h := range rest {
		sequences := sequencesOf(h)
		if len(batch) == batchFrames || size >= batchBytes || slices.ContainsFunc(sequences, func(t sequence) bool { return busy[t] }) {
			break
		}
		p := &lostMessage{Discrepancy: lost(h), sequences: sequences, done: true, frame: wire.Frame{
			Header: wire.Header{
				ID: h.ID, Source: r.consumerAuditor.sourceKey.Source, Consumer: h.Consumer, Sequence: strconv.FormatInt(h.Row, 10), Attempt: h.Attempt,
				Database: r.database,
			},
			Type: h.Type, Time: h.Time, Key: h.Key, CorrelationID: h.CorrelationID, Headers: h.Headers, Revoked: h.Verdict == message.Rejected,
		}}
		batch = append(batch, p)
		p.Detail = r.skipReason(p)
		if p.Detail != "" {
			p.mark(r.held)
			continue
		}
		p.mark(busy)
		switch contents, err := readContents(ctx, tx, p.Ref); {
		case errors.Is(err, sql.ErrNoRows):
			p.Detail = "not sent: it has just been purged from the history"
		case err != nil:
			return nil, err
		default:
			p.frame.Data = contents.Payload
			p.digest = sha256.Sum256(contents.Result)
			p.done = false
			sending = append(sending, h.ID.String())
			size += len(contents.Payload)
		}
	}
	action := Action{Verb: "repair", Kind: kindMessage, Consumer: r.consumerAuditor.Name}
	return batch, r.options.By.record(ctx, tx, action, sending...)
}

// skipReason returns why a message is not to be sent, or "".
func (r *repairer) skipReason(p *lostMessage) string {
	for _, t := range p.sequences {
		if r.held[t] {
			return "not sent: an earlier message of its " + t.by + " was not repaired"
		}
	}
	if r.silent[p.Type] {
		return "not sent: the consumer does not answer this type"
	}
	return ""
}

// send publishes a batch until each message has a verdict or is given up on.
func (r *repairer) send(ctx context.Context, batch []*lostMessage) error {
	waiting := map[uuid.UUID]*lostMessage{}
	for _, p := range batch {
		if !p.done {
			waiting[p.ID] = p
		}
	}
	resend := time.NewTicker(min(r.consumerAuditor.consumer.ResendAfter, time.Second))
	defer resend.Stop()
	silence := time.NewTimer(r.options.Silence)
	defer silence.Stop()

	err := r.publish(ctx, batch, waiting)
	for err == nil && len(waiting) > 0 {
		select {
		case reply := <-r.replies:
			if p := waiting[reply.ID]; p != nil {
				silence.Reset(r.options.Silence)
				if p.applyReply(reply) {
					delete(waiting, p.ID)
				}
			}
		case <-resend.C:
			err = r.publish(ctx, batch, waiting)
		case <-silence.C:
			for _, p := range waiting {
				p.Detail, r.silent[p.Type] = fmt.Sprintf("no answer for %s", r.options.Silence), true
			}
			return nil
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

func (r *repairer) publish(ctx context.Context, batch []*lostMessage, waiting map[uuid.UUID]*lostMessage) error {
	var frames [][]byte
	for _, p := range batch {
		if waiting[p.ID] != p {
			continue
		}
		p.frame.Attempt++
		frame, err := r.codec.EncodeFrame(p.frame)
		if err != nil && p.frame.Revoked {
			frame, err = r.codec.EncodeFrame(p.frame.BlankRevoke())
		}
		if err != nil {
			p.Detail = "cannot be sent: " + err.Error()
			delete(waiting, p.ID)
			continue
		}
		frames = append(frames, frame)
	}
	path := r.consumerAuditor.consumer.Path
	return r.client.transport.Publish(ctx, message.Channel{Name: path.SendChannel, Mode: path.Mode}, frames)
}

// recipient returns the identity that a repair's frames name: that of the audited
// database. It fails if the sender is a copy, or is paired with another.
func (r *repairer) recipient(ctx context.Context) (uuid.UUID, error) {
	path := r.consumerAuditor.consumer.Path
	replies := message.Channel{Name: path.ReplyChannel, Mode: path.Mode}
	if err := identity.Await(ctx, r.client.db, r.client.transport, r.client.log, []message.Channel{replies}); err != nil {
		return uuid.Nil, err
	}
	audited, err := read(ctx, r.consumerAuditor.db, func(tx *pg.Tx) (uuid.UUID, error) { return outboxsql.Source(ctx, tx) })
	if paired := r.consumerAuditor.consumer.Paired; err == nil && paired != uuid.Nil && paired != audited {
		err = fmt.Errorf("its database in AMENDS_PEERS has the identity %s, but it is paired with %s: "+
			"correct AMENDS_PEERS, or run `worker consumers pair`", audited, paired)
	}
	return audited, err
}
