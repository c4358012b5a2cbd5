package outbox

import (
	"context"
	"sync"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/local"
	"github.com/amends/amends/internal/logutil"
	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
)

// A link is a running Outbox's traffic with one consumer. Its relay sends frames
// when its schedule says, and its recorder records the replies.
type link struct {
	out       *Outbox
	relay     *relay
	schedule  *schedule
	recorder  *recorder
	listening *logutil.Outage
	stop      context.CancelFunc
}

func newLink(r *relay) *link {
	s := newSchedule()
	r.pairing.Released = s.released
	return &link{
		out: r.out, relay: r, schedule: s, recorder: newRecorder(r, s),
		listening: logutil.NewOutage(r.out.log.With("consumer", r.name), "Redis"),
	}
}

// start runs the link in group until ctx ends or stop is called. Its work in
// progress then goes on under work.
func (l *link) start(ctx, work context.Context, group *sync.WaitGroup) {
	ctx, l.stop = context.WithCancel(ctx)
	path := l.relay.consumer().Path
	replies := message.Channel{Name: path.ReplyChannel, Mode: path.Mode, Group: l.relay.source.String() + "." + l.relay.name}
	group.Go(func() {
		l.out.guard.While(ctx, replies, func(ctx context.Context, source uuid.UUID) {
			if source == l.relay.source {
				l.listen(ctx, replies)
			}
		})
	})
	group.Go(func() { l.recorder.run(ctx, work) })
	group.Go(func() { l.run(ctx, work) })
}

// listen receives replies until ctx ends.
func (l *link) listen(ctx context.Context, replies message.Channel) {
	defer l.listening.Reset()
	loop.Listen(ctx, l.out.transport, replies, l.listening, message.Listener{
		Ready: l.schedule.resumeAll,
		Frame: func(frame []byte) { l.onReply(ctx, frame) },
	})
}

func (l *link) onReply(ctx context.Context, frame []byte) {
	if l.out.guard.Receive(frame) {
		return
	}
	r := l.relay
	reply, err := r.codec.DecodeReply(frame)
	if err != nil {
		l.out.repeats.Warn("ignoring garbage on a reply channel", "consumer", r.name, "error", wire.Clean(err.Error()))
		return
	}
	// The channel also carries replies for other senders and consumers.
	policy := r.consumer()
	own := reply.Consumer == r.name && (reply.Source == r.source || policy.Format == message.Bare)
	if own && r.pairing.Accept(ctx, reply, policy.Paired) {
		l.recorder.offer(reply)
	}
}

func (l *link) run(ctx, work context.Context) {
	for ctx.Err() == nil {
		requests, wait := l.schedule.take()
		if len(requests) == 0 {
			l.schedule.changed.Wait(ctx, wait)
		}
		for _, request := range requests {
			l.claim(ctx, work, request)
		}
	}
}

func (l *link) claim(ctx, work context.Context, request outboxsql.ClaimRequest) {
	// A frame sent while nobody here listens would only lose its reply.
	listening := l.listening.Err() == nil
	if own, ok := l.out.transport.(*local.Transport); ok && listening {
		var room int
		room, listening = own.Room(l.relay.consumer().SendChannel, request.Type)
		request.MaxRows = min(request.MaxRows, room)
	}
	if !listening || ctx.Err() != nil {
		l.schedule.postpone(request)
		return
	}
	claim, err := l.relay.send(work, request)
	if err == nil {
		l.schedule.done(request, claim, l.out.db.Busy())
		return
	}
	if ctx.Err() == nil && !pg.Transient(err) && l.listening.Err() == nil {
		l.out.repeats.Warn("cannot publish messages; retrying", "consumer", l.relay.name, "error", err)
	}
	l.schedule.postpone(request)
	if len(claim.Rows) > 0 {
		l.schedule.released([]string{request.Type})
	}
	loop.Sleep(ctx, loop.Pause)
}
