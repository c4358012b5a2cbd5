// Package redispub carries frames over Redis. It implements
// [message.Transport], and moves bytes only.
//
// A server that is frozen, or gone without closing its connections, is noticed
// within the [Timeout], and every call returns as soon as its context ends.
//
// Channels ignore the database number in a URL: deployments that share a Redis
// need different channel names. go-redis reports failed dials on stderr unless
// the program calls [redis.SetLogger].
package redispub

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/amends/amends/message"
)

const defaultTimeout = 5 * time.Second

var errClosed = errors.New("the transport is closed")

// A Transport publishes and subscribes through one Redis client. It is safe for
// concurrent use.
type Transport struct {
	client     redis.UniversalClient
	ownsClient bool
	timeout    time.Duration

	mu     sync.Mutex    // Orders the start of a call with Close.
	closed chan struct{} // Closed by Close.
	calls  sync.WaitGroup
}

var _ message.Transport = (*Transport)(nil)

// An Option configures a [Transport].
type Option func(*Transport)

// Timeout sets how long Redis may stay silent before a publish or a
// subscription fails. Without it, or if d is not positive, that is 5 seconds.
func Timeout(d time.Duration) Option {
	return func(t *Transport) {
		if d > 0 {
			t.timeout = d
		}
	}
}

// Open returns a transport for a redis://, rediss:// or unix:// URL. It opens
// no connection, so it succeeds while Redis is down, and its errors never
// repeat a password.
func Open(url string, opts ...Option) (*Transport, error) {
	options, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	t := New(nil, opts...)
	tune(options, t.timeout)
	t.client, t.ownsClient = redis.NewClient(options), true
	return t, nil
}

// New returns a transport on the caller's client, which [Transport.Close]
// leaves open. The client's own timeouts must be on: they are what frees a
// connection to a frozen server.
func New(client redis.UniversalClient, opts ...Option) *Transport {
	t := &Transport{client: client, timeout: defaultTimeout, closed: make(chan struct{})}
	for _, opt := range opts {
		opt(t)
	}
	return t
}

// Close fails the calls in progress and waits for their connections to be let
// go, which a frozen server can delay by the timeout. Do not call it from a
// [message.Listener].
func (t *Transport) Close() error {
	t.mu.Lock()
	if t.isClosed() {
		t.mu.Unlock()
		return nil
	}
	close(t.closed)
	t.mu.Unlock()

	defer t.calls.Wait()
	if t.ownsClient {
		return t.client.Close()
	}
	return nil
}

func (t *Transport) isClosed() bool {
	select {
	case <-t.closed:
		return true
	default:
		return false
	}
}

// call runs f, but returns early if ctx ends or the transport closes: go-redis
// does not interrupt a read or a handshake for a cancelled context. f's context
// is cancelled by the time call returns, and Close waits for f.
func (t *Transport) call(ctx context.Context, f func(context.Context) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	// Without ctx's deadline, which would reach the socket and could surface
	// as an I/O error just before ctx itself reports that it has ended.
	inner, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	result := make(chan error, 1)

	t.mu.Lock()
	if !t.isClosed() {
		t.calls.Go(func() { result <- f(inner) })
	}
	t.mu.Unlock()

	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-t.closed:
		return errClosed
	}
}

// Publish implements [message.Transport]. It pipelines the frames, in order,
// and does not use them after it has returned.
func (t *Transport) Publish(ctx context.Context, ch message.Channel, frames [][]byte) error {
	err := checkChannel(ch)
	if err == nil {
		err = t.publish(ctx, ch.Name, frames)
	}
	if err != nil {
		return fmt.Errorf("publish on Redis channel %q: %w", ch.Name, err)
	}
	return nil
}

// Subscribe implements [message.Transport]. While l is busy, frames wait in
// Redis, which drops a subscriber that falls too far behind.
func (t *Transport) Subscribe(ctx context.Context, ch message.Channel, l message.Listener) error {
	err := checkChannel(ch)
	if err == nil {
		err = t.subscribe(ctx, ch.Name, l)
	}
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("listen on Redis channel %q: %w", ch.Name, err)
	}
	return nil
}

func checkChannel(ch message.Channel) error {
	switch {
	case ch.Name == "":
		return errors.New("a channel needs a name")
	case ch.Mode != "" && ch.Mode != message.PubSub:
		return fmt.Errorf("mode %q is not supported: use %q", ch.Mode, message.PubSub)
	}
	return nil
}
