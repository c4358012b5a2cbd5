package outbox

import (
	"context"
	"sync"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/logutil"
	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/message"
)

// A link is a running Outbox's traffic with one consumer: frames go out through
// its relay when its agenda says, and replies come in through its recorder.
type link struct {
	*relay
	agenda    *agenda
	recorder  *recorder
	transport *logutil.Outage
	stop      context.CancelFunc
}

func newLink(r *relay) *link {
	agenda := newAgenda()
	r.pairing.Released = agenda.unparked
	return &link{
		relay: r, agenda: agenda, recorder: newRecorder(r, agenda),
		transport: logutil.NewOutage(r.out.log.With("consumer", r.name), "Redis"),
	}
}

// start runs the link in group until ctx ends or stop is called. What it has in
// hand by then goes on under work.
func (l *link) start(ctx, work context.Context, group *sync.WaitGroup) {
	ctx, l.stop = context.WithCancel(ctx)
	path := l.consumer().Path
	replies := message.Channel{Name: path.ReplyChannel, Mode: path.Mode, Group: l.source.String() + "." + l.name}
	group.Go(func() {
		l.out.guard.While(ctx, replies, func(ctx context.Context, source uuid.UUID) {
			if source == l.source {
				l.listen(ctx, replies)
			}
		})
	})
	group.Go(func() { l.recorder.run(ctx, work) })
	group.Go(func() { l.run(ctx, work) })
}

// listen hears replies until ctx ends. The link sends only while it listens.
func (l *link) listen(ctx context.Context, replies message.Channel) {
	defer l.transport.Reset()
	loop.Listen(ctx, l.out.transport, replies, l.transport, message.Listener{Ready: l.agenda.resume, Frame: func(frame []byte) {
		if reply, ok := l.accept(ctx, frame); ok {
			l.recorder.offer(reply)
		}
	}})
}

func (l *link) run(ctx, work context.Context) {
	for ctx.Err() == nil {
		tasks, idle := l.agenda.take()
		if len(tasks) == 0 {
			l.agenda.changed.Wait(ctx, idle)
		}
		for _, t := range tasks {
			l.agenda.report(t, l.perform(ctx, work, t))
		}
	}
}

func (l *link) perform(ctx, work context.Context, t task) claim {
	// A frame sent while nobody here listens would only lose its reply.
	if l.transport.Err() != nil || ctx.Err() != nil {
		return claim{next: blocked}
	}
	c, err := l.send(work, t)
	if err != nil {
		if ctx.Err() == nil && !pg.Transient(err) && l.transport.Err() == nil {
			l.out.repeats.Warn("cannot publish messages; retrying", "consumer", l.name, "error", err)
		}
		loop.Sleep(ctx, loop.Pause)
		return claim{next: blocked}
	}
	return c
}
