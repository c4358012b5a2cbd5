package redispub

import (
	"context"
	"errors"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/amends/amends/internal/loop"
)

// pingsPerTimeout is how many pings a subscription sends in one timeout.
const pingsPerTimeout = 4

// A topic carries a channel in the mode message.PubSub.
type topic struct {
	*Transport
	name string
}

func (t topic) queue(ctx context.Context, pipe redis.Pipeliner, frames [][]byte) {
	for _, frame := range frames {
		pipe.Publish(ctx, t.name, string(frame))
	}
}

func (t topic) listen(ctx context.Context, g *gate) error {
	// With no channel yet: given one, the client would discard the error.
	sub := t.client.Subscribe(ctx)

	var pinger sync.WaitGroup
	defer pinger.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	pinger.Go(func() { t.pingUntilDone(ctx, sub) })

	if err := sub.Subscribe(ctx, t.name); err != nil {
		return err
	}
	return t.receive(ctx, sub, g)
}

// pingUntilDone makes sure that a live server always has something to say. When
// ctx ends it closes sub, as nothing else interrupts a receive.
func (t topic) pingUntilDone(ctx context.Context, sub *redis.PubSub) {
	defer sub.Close()
	for loop.Sleep(ctx, t.timeout/pingsPerTimeout) {
		_ = sub.Ping(ctx) // A broken connection shows in receive.
	}
}

// receive passes frames on until the first error. It never reads on after a
// timeout, which may have struck in the middle of a frame.
func (t topic) receive(ctx context.Context, sub *redis.PubSub, g *gate) error {
	subscribed := false
	for {
		event, err := sub.ReceiveTimeout(ctx, t.timeout)
		if err != nil {
			return err
		}
		switch event := event.(type) {
		case *redis.Message:
			g.frame([]byte(event.Payload))
		case *redis.Subscription:
			// go-redis reconnects by itself, and this is the only sign of it.
			if subscribed {
				return errors.New("the connection was lost, and frames with it")
			}
			subscribed = true
			g.ready()
		}
	}
}
