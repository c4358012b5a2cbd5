package redispub

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/amends/amends/message"
)

// A pipeline ends at either of these sizes, so that the timeout measures the
// server's silence and not the length of a batch.
const (
	pipelineFrames = 1000
	pipelineBytes  = 1 << 20
)

// pingsPerTimeout is how many pings a subscription sends in one timeout.
const pingsPerTimeout = 4

func (t *Transport) publish(ctx context.Context, channel string, frames [][]byte) error {
	for len(frames) > 0 {
		pipe := t.client.Pipeline()
		for size := 0; len(frames) > 0 && size < pipelineBytes && pipe.Len() < pipelineFrames; frames = frames[1:] {
			// A copy, since a cancelled pipeline can outlive this call.
			pipe.Publish(ctx, channel, string(frames[0]))
			size += len(frames[0])
		}
		if err := t.exec(ctx, pipe); err != nil {
			return err
		}
	}
	return nil
}

func (t *Transport) exec(ctx context.Context, pipe redis.Pipeliner) error {
	ctx, cancel := context.WithTimeoutCause(ctx, t.timeout, os.ErrDeadlineExceeded)
	defer cancel()
	err := t.call(ctx, func(ctx context.Context) error {
		_, err := pipe.Exec(ctx)
		return err
	})
	if err != nil && errors.Is(context.Cause(ctx), os.ErrDeadlineExceeded) {
		return t.explain(os.ErrDeadlineExceeded)
	}
	return t.explain(err)
}

// explain puts a timeout in words.
func (t *Transport) explain(err error) error {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return fmt.Errorf("no answer for %s: %w", t.timeout, err)
	}
	return err
}

func (t *Transport) subscribe(ctx context.Context, channel string, l message.Listener) error {
	g := &gate{listener: l}
	defer g.shut()
	return t.explain(t.call(ctx, func(ctx context.Context) error {
		// With no channel yet: given one, the client would discard the error.
		sub := t.client.Subscribe(ctx)

		var pinger sync.WaitGroup
		defer pinger.Wait()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		pinger.Go(func() { t.pingUntilDone(ctx, sub) })

		if err := sub.Subscribe(ctx, channel); err != nil {
			return err
		}
		return t.receive(ctx, sub, g)
	}))
}

// pingUntilDone makes sure that a live server always has something to say. When
// ctx ends it closes sub, as nothing else interrupts a receive.
func (t *Transport) pingUntilDone(ctx context.Context, sub *redis.PubSub) {
	defer sub.Close()
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(t.timeout / pingsPerTimeout):
			_ = sub.Ping(ctx) // A broken connection shows in receive.
		}
	}
}

// receive passes frames on until the first error. It never reads on after a
// timeout, which may have struck in the middle of a frame.
func (t *Transport) receive(ctx context.Context, sub *redis.PubSub, g *gate) error {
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

// A gate keeps a listener from being called once Subscribe has returned, while
// the goroutine that receives for it may still be running.
type gate struct {
	mu       sync.Mutex
	listener message.Listener
}

func (g *gate) ready() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.listener.Ready != nil {
		g.listener.Ready()
	}
}

func (g *gate) frame(frame []byte) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.listener.Frame != nil {
		g.listener.Frame(frame)
	}
}

// shut waits for a call in progress, and lets no other through.
func (g *gate) shut() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.listener = message.Listener{}
}
