package identity

import (
	"context"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/identitysql"
	"github.com/amends/amends/internal/logutil"
	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
)

const (
	// declineInterval is the least time between two declines to one source.
	declineInterval = 50 * time.Millisecond
	// recordInterval is the least time between two records of a refused frame.
	recordInterval = 5 * time.Second
	// maxDeclines bounds the sources that wait for a decline.
	maxDeclines = 1000
	// maxReturnedBytes bounds the frames that wait to go back on their stream.
	maxReturnedBytes = 8 << 20
)

// OwnGroup is the group in which a consumer's database reads a stream, once it has
// found that another database reads it too.
func OwnGroup(consumer string, id uuid.UUID) string { return consumer + "." + id.String() }

// A Gate is the consumer's half of pairing. It lets through the frames that name
// its database or none. It declines the others: the reply states the database's
// identity, and no verdict.
type Gate struct {
	guard   *Guard
	codec   wire.Codec
	frames  message.Channel
	replies message.Channel
	waiting loop.Signal

	mu sync.Mutex
	id uuid.UUID
	// leaveGroup ends a subscription in a stream's shared group. It is nil for any other.
	leaveGroup context.CancelFunc
	declines   map[uuid.UUID]wire.Header // by source
	// refused is the latest frame that named another database, and accepted means
	// that its source has named this one since.
	refused           identitysql.RefusedFrame
	unrecorded        bool
	accepted          bool
	returned          [][]byte
	returnedBytes     int
	refusedRecordTime time.Time
}

// NewGate returns the Gate of the consumer whose name is the group of frames.
func NewGate(guard *Guard, codec wire.Codec, frames, replies message.Channel) *Gate {
	return &Gate{
		guard: guard, codec: codec, frames: frames, replies: replies,
		waiting: loop.NewSignal(), declines: map[uuid.UUID]wire.Header{},
	}
}

// Listen passes frames to receive whenever the database may use its identity, until
// ctx ends. receive must show each decoded frame of its consumer to [Gate.Admit].
func (g *Gate) Listen(ctx context.Context, outage *logutil.Outage, receive func(frame []byte), room func() int) {
	var publisher sync.WaitGroup
	defer publisher.Wait()
	publisher.Go(func() {
		for g.waiting.Wait(ctx, time.Hour) {
			g.flush(ctx)
			loop.Sleep(ctx, declineInterval)
		}
	})
	listener := message.Listener{Room: room, Frame: func(frame []byte) {
		if !g.guard.Receive(frame) {
			receive(frame)
		}
	}}
	g.guard.While(ctx, g.frames, func(ctx context.Context, id uuid.UUID) {
		defer outage.Reset()
		var greeter sync.WaitGroup
		defer greeter.Wait()
		greeter.Go(func() { answerGreetings(ctx, g.guard.transport, g.frames, g.frames.Group, id) })

		frames := g.frames
		if frames.Mode == message.Streams {
			// Each frame goes to one reader of a group. A database that finds it has
			// taken another's frame leaves the shared group, and takes no more.
			shared, leave := context.WithCancel(ctx)
			g.begin(id, leave)
			loop.Listen(shared, g.guard.transport, frames, outage, listener)
			leave()
			frames.Group = OwnGroup(frames.Group, id)
		}
		if ctx.Err() == nil {
			g.begin(id, nil)
			loop.Listen(ctx, g.guard.transport, frames, outage, listener)
		}
	})
}

func (g *Gate) begin(id uuid.UUID, leaveGroup context.CancelFunc) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.id, g.leaveGroup = id, leaveGroup
}

// Admit reports whether a frame is for this database. If so, it puts the database's
// identity in the frame's header, which the reply echoes. It never blocks.
func (g *Gate) Admit(f *wire.Frame, encoded []byte) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	recipient := f.Database
	f.Database = g.id
	switch {
	case recipient == g.id:
		if f.Source == g.refused.Source && !g.accepted {
			g.accepted = true
			g.waiting.Wake()
		}
		return true
	case recipient != uuid.Nil:
		g.refuse(identitysql.RefusedFrame{Consumer: f.Consumer, Source: f.Source, Recipient: recipient}, encoded)
	case !f.Pairing:
		return true
	}
	if len(g.declines) < maxDeclines {
		g.declines[f.Source] = f.Header
	}
	g.waiting.Wake()
	return false
}

func (g *Gate) refuse(f identitysql.RefusedFrame, encoded []byte) {
	g.refused, g.unrecorded, g.accepted = f, true, false
	g.guard.repeats.Warn("refusing messages: their sender is paired with another database under this consumer's name; see `worker status`",
		"source", f.Source, "paired", f.Recipient, "identity", g.id)
	if g.leaveGroup == nil {
		return
	}
	g.leaveGroup()
	g.returnedBytes += len(encoded)
	if g.returnedBytes <= maxReturnedBytes {
		g.returned = append(g.returned, encoded)
	}
}

// flush does what Admit has left for later. Whatever fails is done again for the next frame.
func (g *Gate) flush(ctx context.Context) {
	g.mu.Lock()
	declines, returned, refused, accepted := g.declines, g.returned, g.refused, g.accepted
	record := g.unrecorded && !accepted && time.Since(g.refusedRecordTime) >= recordInterval
	g.declines, g.returned, g.returnedBytes = map[uuid.UUID]wire.Header{}, nil, 0
	if record {
		g.unrecorded, g.refusedRecordTime = false, time.Now()
	}
	if accepted {
		g.refused, g.unrecorded, g.accepted, g.refusedRecordTime = identitysql.RefusedFrame{}, false, false, time.Time{}
	}
	g.mu.Unlock()

	var replies [][]byte
	for _, header := range declines {
		if reply, err := g.codec.EncodeReply(wire.Reply{Header: header, Declined: true}); err == nil {
			replies = append(replies, reply)
		}
	}
	g.publish(ctx, g.replies, replies)
	g.publish(ctx, g.frames, returned)

	if !record && !accepted {
		return
	}
	err := g.guard.db.InTx(ctx, func(tx *pg.Tx) error {
		if accepted {
			return identitysql.ClearRefused(ctx, tx, refused.Consumer, refused.Source)
		}
		return identitysql.NoteRefused(ctx, tx, refused)
	})
	warn(ctx, g.guard.repeats, "cannot record which frames are refused", err)
}

func (g *Gate) publish(ctx context.Context, ch message.Channel, frames [][]byte) {
	if len(frames) == 0 {
		return
	}
	if err := g.guard.transport.Publish(ctx, ch, frames); err != nil && ctx.Err() == nil {
		g.guard.repeats.Warn("cannot decline frames; they will come again", "error", err)
	}
}
