package redispub

import (
	"context"
	"errors"
	"hash/maphash"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/amends/amends/internal/loop"
)

const (
	// pingsPerTimeout is how many pings a subscription sends in one timeout.
	pingsPerTimeout = 4
	// lastPing signals the end of a subscription that has been replaced.
	// UNSUBSCRIBE would need an ACL permission of its own.
	lastPing = "replaced"
)

var (
	errReconnected = errors.New("the connection was lost, and frames with it")
	hashSeed       = maphash.MakeSeed()
)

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

// A subscription listens on one connection. After connectionLifetime the next one subscribes,
// and only then does this one end, so no frame is lost between them.
type subscription struct {
	conn  *redis.PubSub
	close func()
	// overlapping is set while the next subscription may get the same frames.
	overlapping atomic.Bool
	// next gets the next subscription before this one sends lastPing.
	next chan *subscription
}

// frameCounts counts frames by their hashes.
type frameCounts map[uint64]int

// listen leaves its goroutines for Close to wait for, since a frozen server can
// hold one in a handshake. Its connections close when it returns.
func (t topic) listen(ctx context.Context, g *gate) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	sub, err := t.subscribe(ctx)
	if err != nil {
		return err
	}
	g.ready()
	var delivered frameCounts
	for {
		current := sub
		t.calls.Go(func() { t.keepUntilReplaced(ctx, current) })
		if delivered, err = t.receive(ctx, current, g, delivered); err != nil {
			return err
		}
		current.close()
		sub = <-current.next
	}
}

// subscribe opens a connection, and returns once Redis has confirmed the subscription.
func (t topic) subscribe(ctx context.Context) (*subscription, error) {
	// Subscribe with no channel first: given a channel, go-redis would discard the error.
	conn := t.client.Subscribe(ctx)
	open, closeConn := context.WithCancel(ctx)
	t.calls.Go(func() {
		<-open.Done()
		_ = conn.Close() // Nothing else interrupts a receive.
	})
	sub := &subscription{conn: conn, close: closeConn, next: make(chan *subscription, 1)}
	err := conn.Subscribe(ctx, t.name)
	if err == nil {
		_, err = conn.ReceiveTimeout(ctx, t.timeout)
	}
	if err != nil {
		sub.close()
		return nil, err
	}
	return sub, nil
}

// keepUntilReplaced pings, so that a live server is never silent,
// and replaces sub when its time is up. While no new connection can be opened,
// sub stays in use. A broken connection shows in receive.
func (t topic) keepUntilReplaced(ctx context.Context, sub *subscription) {
	var pinger sync.WaitGroup
	defer pinger.Wait()
	pinging, stopPinging := context.WithCancel(ctx)
	defer stopPinging()
	pinger.Go(func() {
		for loop.Sleep(pinging, t.timeout/pingsPerTimeout) {
			_ = sub.conn.Ping(ctx)
		}
	})

	for wait := connectionLifetime; loop.Sleep(ctx, wait); wait = time.Second {
		sub.overlapping.Store(true)
		if next, err := t.subscribe(ctx); err == nil {
			sub.next <- next
			_ = sub.conn.Ping(ctx, lastPing)
			return
		}
		sub.overlapping.Store(false)
	}
}

// receive passes frames on until sub is replaced, and returns those that the
// next subscription may also get. It skips the first frames if the previous
// subscription has delivered them. It never reads on after a timeout, which
// may have occurred in the middle of a frame.
func (t topic) receive(ctx context.Context, sub *subscription, g *gate, delivered frameCounts) (frameCounts, error) {
	overlap := frameCounts{}
	for {
		event, err := sub.conn.ReceiveTimeout(ctx, t.timeout)
		if err != nil {
			return nil, err
		}
		switch event := event.(type) {
		case *redis.Message:
			if sub.overlapping.Load() {
				overlap[maphash.String(hashSeed, event.Payload)]++
			} else {
				clear(overlap)
			}
			if !delivered.take(event.Payload) {
				delivered = nil
				g.frame([]byte(event.Payload))
			}
		case *redis.Subscription:
			// go-redis reconnects by itself, and this is the only sign of it.
			return nil, errReconnected
		case *redis.Pong:
			if event.Payload == lastPing {
				return overlap, nil
			}
			// The ping was sent after the overlap, so no repeat can follow it.
			delivered = nil
		}
	}
}

// take removes one count of frame, and reports whether there was one.
func (c frameCounts) take(frame string) bool {
	if len(c) == 0 {
		return false
	}
	hash := maphash.String(hashSeed, frame)
	if c[hash] == 0 {
		return false
	}
	c[hash]--
	return true
}
