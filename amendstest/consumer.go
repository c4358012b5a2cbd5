package amendstest

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/internal/attempt"
	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
)

// A Consumer delivers messages to your handlers.
type Consumer struct {
	// Headers go with each message that is delivered.
	Headers map[string]string
	// Tick, if set, makes each message one that a schedule sent for that time.
	Tick time.Time
	// Middleware, if set, wraps the handlers.
	Middleware message.Middleware

	t        testing.TB
	db       *sql.DB
	name     string
	register func(*inbox.Inbox) error
	source   uuid.UUID
}

// NewConsumer returns the consumer of that name on db. Each delivery goes to a
// new replica, so register is called for each, to add your handlers. A delivery
// does not wait for an earlier one's [inbox.RateLimit] or [inbox.RetryAfter].
func NewConsumer(t testing.TB, db *sql.DB, name string, register func(*inbox.Inbox) error) *Consumer {
	return &Consumer{t: t, db: db, name: name, register: register, source: uuid.New()}
}

// A Reply is what a message's sender would receive.
type Reply struct {
	// Verdict is "" after a failure.
	Verdict message.Verdict
	Result  json.RawMessage
	Reason  string
	// Error is the handler's error, panic or timeout.
	Error string
	// RetryAfter is the wait that [inbox.RetryAfter] asked for, and Dead is set by [inbox.Dead].
	RetryAfter time.Duration
	Dead       bool
}

// Deliver delivers a new message.
func (c *Consumer) Deliver(m message.Message) Reply {
	c.t.Helper()
	return c.deliver(1, c.frame(m))[0]
}

// DeliverTwice delivers a new message and then the same one again, as happens
// after a failure or a lost reply. It returns the second reply.
func (c *Consumer) DeliverTwice(m message.Message) Reply {
	c.t.Helper()
	f := c.frame(m)
	c.deliver(1, f)
	f.Attempt++
	return c.deliver(1, f)[0]
}

// DeliverConcurrently delivers new messages at one moment, each of them to two
// replicas of its own, and returns their replies in order. Give it messages that
// compete, such as two orders for the last item.
func (c *Consumer) DeliverConcurrently(messages ...message.Message) []Reply {
	c.t.Helper()
	frames := make([]wire.Frame, len(messages))
	for i, m := range messages {
		frames[i] = c.frame(m)
	}
	return c.deliver(2, frames...)
}

func (c *Consumer) frame(m message.Message) wire.Frame {
	c.t.Helper()
	id, badID := uuid.NewV7()
	data, badPayload := wire.Marshal("payload", m.Payload)
	headers, badHeaders := wire.EncodeHeaders(c.Headers)
	must(c.t, "deliver", cmp.Or(badID, badPayload, badHeaders))
	f := wire.Frame{
		Header: wire.Header{ID: id, Source: c.source, Consumer: c.name, Attempt: 1},
		Type:   m.Type, Time: time.Now(), Headers: headers, Data: data,
	}
	if !c.Tick.IsZero() {
		f.CorrelationID = wire.TickID("amendstest", c.Tick)
	}
	return f
}

func (c *Consumer) deliver(copies int, frames ...wire.Frame) []Reply {
	c.t.Helper()
	codec, err := wire.For(message.CloudEvents, c.name, "")
	must(c.t, "deliver", err)
	ctx, stop := context.WithTimeout(c.t.Context(), replyTimeout)
	defer stop()
	c.skipWaits(ctx)

	collected := replyCollector{codec: codec, replies: map[uuid.UUID]Reply{}, want: len(frames), complete: stop}
	var subscribed sync.WaitGroup
	var replicas []*inbox.Inbox
	for _, f := range frames {
		frame, err := codec.EncodeFrame(f)
		must(c.t, "deliver", err)
		for range copies {
			subscribed.Add(1)
			together := func() {
				subscribed.Done()
				subscribed.Wait()
			}
			replicas = append(replicas, c.replica(f.Type, &fakeTransport{frame: frame, arriving: together, published: collected.add}))
		}
	}
	var group errgroup.Group
	for _, in := range replicas {
		group.Go(func() error { return in.Run(ctx) })
	}
	must(c.t, "deliver", group.Wait())

	var replies []Reply
	for _, f := range frames {
		reply, ok := collected.replies[f.ID]
		if !ok {
			c.t.Fatalf("amendstest: no reply to %q in %s: the handler is stuck, or keeps meeting an outage or contention", f.Type, replyTimeout)
		}
		replies = append(replies, reply)
	}
	return replies
}

// skipWaits ends the waits that earlier deliveries have left, from rate limits and from
// calls that asked to run later.
func (c *Consumer) skipWaits(ctx context.Context) {
	c.t.Helper()
	_, err := c.db.ExecContext(ctx, `
		WITH limits AS (DELETE FROM amends.rate_limits WHERE consumer = $1)
		UPDATE amends.inbox SET lease_time = now(), retry_time = now() WHERE consumer = $1 AND lease_time = retry_time`, c.name)
	must(c.t, "deliver", err)
}

func (c *Consumer) replica(messageType string, transport message.Transport) *inbox.Inbox {
	c.t.Helper()
	in := inbox.New(c.db, transport, inbox.Config{Consumer: c.name, Middleware: c.Middleware, Logger: logger(c.t)})
	must(c.t, "register the handlers", c.register(in))
	// An inbox does not reply to an unknown type, so fail now instead of after the timeout.
	if !errors.Is(inbox.Handle(in, message.Define[any, any](messageType), nil), attempt.ErrRegistered) {
		c.t.Fatalf("amendstest: no handler is registered for %q", messageType)
	}
	return in
}

// A replyCollector keeps one reply for each message, a verdict rather than a failure, and
// calls complete once every message has one.
type replyCollector struct {
	codec    wire.Codec
	want     int
	complete func()

	mu      sync.Mutex
	replies map[uuid.UUID]Reply
}

func (t *replyCollector) add(frame []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if r, err := t.codec.DecodeReply(frame); err == nil && r.Holding == nil && t.replies[r.ID].Verdict == "" {
		t.replies[r.ID] = Reply{Verdict: r.Verdict, Result: r.Result, Reason: r.Reason, Error: r.Error, RetryAfter: r.RetryAfter, Dead: r.Dead}
	}
	if len(t.replies) == t.want {
		t.complete()
	}
}
