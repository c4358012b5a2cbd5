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

// oldestGap is the least time between two searches for the oldest message. An old
// answer is safe: it only keeps the consumer from purging as far as it could.
const oldestGap = 500 * time.Millisecond

// A relay claims one consumer's rows and publishes their frames.
type relay struct {
	out       *Outbox
	source    uuid.UUID
	name      string
	codec     wire.Codec
	policy    atomic.Pointer[outboxsql.Consumer]
	pairing   *identity.Pairing
	telemetry *telemetry.Link

	oldest     time.Time
	oldestPace pg.ScanPace
}

func newRelay(o *Outbox, source uuid.UUID, c outboxsql.Consumer) (*relay, error) {
	codec, err := wire.For(c.Format, c.Name, c.BareType)
	r := &relay{out: o, source: source, name: c.Name, codec: codec, telemetry: o.telemetry.Link(c.Name)}
	r.policy.Store(&c)
	r.pairing = identity.NewPairing(o.db, c.Name, o.log)
	return r, err
}

func (r *relay) consumer() *outboxsql.Consumer { return r.policy.Load() }

// send claims one batch and publishes it. The claim commits first, so no lock is
// held while Redis is slow, and a crash in between is one more lost frame.
func (r *relay) send(ctx context.Context, request outboxsql.ClaimRequest) (outboxsql.Claim, error) {
	policy := r.consumer()
	channel := message.Channel{Name: policy.SendChannel, Mode: policy.Mode}
	if err := r.prepare(ctx, policy, channel); err != nil {
		return outboxsql.Claim{}, err
	}
	request.Consumer, request.Format = r.name, policy.Format
	claim, err := outboxsql.ClaimRows(ctx, r.out.db, request)
	if err != nil || len(claim.Rows) == 0 {
		return claim, err
	}
	if err := r.publish(ctx, channel, request.Type, claim); err != nil {
		// The rows need not wait to become overdue.
		ids := make([]uuid.UUID, len(claim.Rows))
		for i := range claim.Rows {
			ids[i] = claim.Rows[i].Frame.ID
		}
		unreleased := r.out.db.InTx(ctx, func(tx *pg.Tx) error { return outboxsql.Release(ctx, tx, r.name, ids) })
		return claim, errors.Join(err, unreleased)
	}
	return claim, nil
}

// prepare finds out what frames state beside their rows, where that is out of date.
func (r *relay) prepare(ctx context.Context, policy *outboxsql.Consumer, channel message.Channel) error {
	if policy.Paired == uuid.Nil && policy.Format != message.Bare && !policy.Paused && !r.pairing.Greeted() {
		if err := r.pairing.Greet(ctx, r.out.transport, channel); err != nil {
			return err
		}
	}
	if !r.oldestPace.Due() {
		return nil
	}
	var oldest time.Time
	var pages int
	err := r.out.db.InTx(ctx, func(tx *pg.Tx) (err error) {
		oldest, pages, err = outboxsql.Oldest(ctx, tx, r.name)
		return err
	})
	if err == nil {
		r.oldest = oldest
		r.oldestPace.Done(pages, oldestGap)
	}
	return err
}

// publish turns a claim's rows into frames and publishes them. A row that cannot be
// a frame goes dead.
func (r *relay) publish(ctx context.Context, channel message.Channel, messageType string, claim outboxsql.Claim) error {
	if claim.Source != r.source {
		return errors.New("the database's identity has changed")
	}
	frames, resends := make([][]byte, 0, len(claim.Rows)), 0
	unsendable := map[uuid.UUID]string{}
	for i := range claim.Rows {
		row := &claim.Rows[i]
		f := &row.Frame
		f.Source, f.Consumer, f.Type, f.Oldest = r.source, r.name, messageType, r.oldest
		identity.Address(f, claim.Paired)
		frame, err := r.encode(row)
		if err != nil {
			unsendable[f.ID] = err.Error()
			r.out.repeats.Warn("a message cannot be sent, and is dead", "consumer", r.name, "message", f.ID, "error", err)
			continue
		}
		frames = append(frames, frame)
		if f.Attempt > 1 {
			resends++
		}
	}
	if len(unsendable) > 0 {
		err := r.out.markDead(ctx, outboxsql.Flow{Consumer: r.name, Type: messageType}, func(tx *pg.Tx) (map[uuid.UUID]outboxsql.Failure, error) {
			return outboxsql.MarkDead(ctx, tx, r.name, unsendable)
		})
		if err != nil || len(frames) == 0 {
			return err
		}
	}
	if err := r.out.transport.Publish(ctx, channel, frames); err != nil {
		return fmt.Errorf("publish on %q: %w", channel.Name, err)
	}
	r.telemetry.Sent(len(frames), resends)
	return nil
}

func (r *relay) encode(row *outboxsql.Outgoing) (frame []byte, err error) {
	if row.Size > message.MaxPayloadBytes {
		err = wire.TooLarge("payload", row.Size)
	} else {
		frame, err = r.codec.EncodeFrame(row.Frame)
	}
	if err != nil && row.Frame.Revoked {
		return r.codec.EncodeFrame(row.Frame.BlankRevoke())
	}
	return frame, err
}
