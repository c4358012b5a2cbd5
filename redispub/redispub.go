// Package redispub carries frames over Redis. It implements
// [message.Transport], and moves bytes only.
//
// A server that is frozen, or gone without closing its connections, is noticed
// within the [Timeout], and every call returns as soon as its context ends.
//
// A channel in the mode [message.Streams] is a Redis stream that holds only what
// some live group has yet to read: at most 65,536 frames and 64 MiB, for a
// minute. It needs no maintenance, and expires once it has no listeners.
//
// Connections are replaced every few seconds, without losing a frame, so the
// transport follows a host name that moves to another server. A frame larger
// than [message.MaxFrameBytes] is discarded as it arrives.
//
// Deployments that share a Redis each need a [Namespace] or a database number.
// Redis has one set of pub/sub channels for all databases, so on database N
// above 0 their names end in ".dbN". go-redis reports failed dials on stderr
// unless the program calls [redis.SetLogger].
package redispub

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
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
	prefix     string
	database   int
	limits     streamLimits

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

// Namespace puts name and a colon before every channel and key, so that
// deployments can share a Redis. An empty name changes nothing.
func Namespace(name string) Option {
	return func(t *Transport) {
		if name != "" {
			t.prefix = strings.TrimSuffix(name, ":") + ":"
		}
	}
}

// Open returns a transport for a redis://, rediss:// or unix:// URL. It opens
// no connection, so it succeeds while Redis is down, and its errors never
// repeat a password.
//
//	redis://user:password@host:6379                  one server
//	redis://a:26379?addr=b:26379&master_name=main    Sentinel
//	redis://a:6379?addr=b:6379                       Cluster; cluster=true if there is one address
//	rediss://host:6379?ca_file=ca.pem                TLS; cert_file and key_file name the client's own
//
// The URL's other parameters are those of go-redis.
func Open(url string, opts ...Option) (*Transport, error) {
	t := newTransport(opts)
	client, err := newClient(url, t.timeout)
	if err != nil {
		return nil, err
	}
	t.client, t.ownsClient, t.database = client, true, databaseNumber(client)
	return t, nil
}

// New returns a transport to the same Redis as the caller's client, which
// [Transport.Close] leaves open.
//
// From a [redis.Client] or a [redis.ClusterClient] it takes the address, dialer
// and credentials, and opens connections of its own. The client's hooks do not
// see them. Any other client is used as it is, so its own timeouts and
// ConnMaxLifetime must be set, and it reads a frame of any size into memory.
func New(client redis.UniversalClient, opts ...Option) *Transport {
	t := newTransport(opts)
	t.client, t.database = client, databaseNumber(client)
	if own := copyClient(client, t.timeout); own != nil {
		t.client, t.ownsClient = own, true
	}
	return t
}

func newTransport(opts []Option) *Transport {
	t := &Transport{timeout: defaultTimeout, limits: defaultLimits, closed: make(chan struct{})}
	for _, opt := range opts {
		opt(t)
	}
	return t
}

// Close fails the calls in progress and waits for their connections to be released, which a
// frozen server can delay by the timeout. Do not call it from a [message.Listener].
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
	// Drop ctx's deadline. It would reach the socket, and could surface as an I/O error just
	// before ctx itself reports that it has ended.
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
	c, err := t.carrier(ch)
	if err == nil {
		err = t.publish(ctx, c, frames)
	}
	if err != nil {
		return fmt.Errorf("publish on Redis channel %q: %w", t.redisName(ch), t.explain(err))
	}
	return nil
}

// Subscribe implements [message.Transport]. While l is busy, frames wait in
// Redis. It drops a pub/sub listener that falls too far behind, and gives a
// stream's frames to the others of the group.
func (t *Transport) Subscribe(ctx context.Context, ch message.Channel, l message.Listener) error {
	c, err := t.carrier(ch)
	if err == nil {
		g := &gate{listener: l}
		defer g.close()
		err = t.call(ctx, func(ctx context.Context) error { return c.listen(ctx, g) })
	}
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("listen on Redis channel %q: %w", t.redisName(ch), t.explain(err))
	}
	return nil
}

// A carrier implements a channel in one of the modes.
type carrier interface {
	// queue adds the commands that publish frames. It copies them, since a
	// cancelled pipeline can outlive the call that made it.
	queue(ctx context.Context, pipe redis.Pipeliner, frames [][]byte)
	// listen passes frames to g until ctx ends or something breaks.
	listen(ctx context.Context, g *gate) error
	// count adds its listeners to total.
	count(ctx context.Context, total *atomic.Int64) error
}

// redisName returns the name of ch's pub/sub channel or stream. The database
// number goes last, so that an ACL's prefix still matches.
func (t *Transport) redisName(ch message.Channel) string {
	if ch.Mode == message.Streams || t.database == 0 {
		return t.prefix + ch.Name
	}
	return t.prefix + ch.Name + ".db" + strconv.Itoa(t.database)
}

func (t *Transport) carrier(ch message.Channel) (carrier, error) {
	if ch.Name == "" {
		return nil, errors.New("a channel needs a name")
	}
	switch ch.Mode {
	case "", message.PubSub:
		return topic{t, t.redisName(ch)}, nil
	case message.Streams:
		return stream{t, t.redisName(ch), ch.Group}, nil
	}
	return nil, fmt.Errorf("mode %q is not supported: use %q or %q", ch.Mode, message.PubSub, message.Streams)
}
