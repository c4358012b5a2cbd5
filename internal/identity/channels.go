package identity

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/google/uuid"
	"github.com/redis/go-redis/v9"

	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/message"
)

// Presences are published on the identity's own channel, where every process of the database
// receives them, whatever its job. A Redis user may be limited to its consumers' channels,
// though. Then presences fall back to the channels that the process already listens on.

const (
	// maxSeenServers bounds the servers that one round records.
	maxSeenServers = 64
	// deniedRetry is the wait before asking again for a channel that Redis denied.
	deniedRetry = time.Minute
)

var errNotSubscribed = errors.New("not subscribed on Redis yet")

// A subscription is a channel on which presences can arrive. The Guard's mutex guards it.
type subscription struct {
	channel  message.Channel
	fallback bool
	up       bool
	// err is why it is not up.
	err error
}

func (s *subscription) denied() bool { return redis.IsPermissionError(s.err) }

func (g *Guard) track(s *subscription) (untrack func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.channels[s] = true
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.channels, s)
	}
}

func (g *Guard) listenOnIdentityChannel(ctx context.Context, s *state) {
	if s.role == original || s.role == moved {
		g.listen(ctx, &subscription{channel: identityChannel(s.id)})
	}
}

// listenOnFallback listens on ch for a moved database, if its own channel is denied.
func (g *Guard) listenOnFallback(ctx context.Context, ch message.Channel) {
	for !g.fallingBack() {
		if !loop.Sleep(ctx, loop.Pause) {
			return
		}
	}
	// Use a new group: in the consumer's own group it would take frames from the original.
	ch.Group = "presence." + uuid.NewString()
	g.listen(ctx, &subscription{channel: ch, fallback: true})
}

// listen keeps a subscription up until ctx ends.
func (g *Guard) listen(ctx context.Context, s *subscription) {
	set := func(err error) {
		g.mu.Lock()
		defer g.mu.Unlock()
		wasDenied := s.denied()
		s.up, s.err = err == nil, err
		g.resubscribed = g.resubscribed || s.up || s.denied() && !wasDenied
	}
	set(errNotSubscribed)
	defer g.track(s)()
	listener := message.Listener{Ready: func() { set(nil) }, Frame: func(frame []byte) { g.Receive(frame) }}
	for {
		err := g.transport.Subscribe(ctx, s.channel, listener)
		if err != nil {
			set(err)
		}
		if !loop.Sleep(ctx, retryWait(err)) {
			return
		}
	}
}

// retryWait is the wait before subscribing again after an error.
func retryWait(err error) time.Duration {
	if redis.IsPermissionError(err) {
		return deniedRetry
	}
	return loop.Pause
}

func (g *Guard) fallingBack() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	for s := range g.channels {
		if !s.fallback && s.denied() {
			return true
		}
	}
	return false
}

// usableChannels returns the channels to publish a presence on. It fails unless an
// answer could arrive on each of them.
func (g *Guard) usableChannels() ([]message.Channel, error) {
	fallback := g.fallingBack()
	g.mu.Lock()
	defer g.mu.Unlock()
	var usable []message.Channel
	cause := errNotSubscribed
	for s := range g.channels {
		switch {
		case s.denied():
			cause = s.err
		case s.fallback != fallback:
		case s.up:
			usable = append(usable, s.channel)
		default:
			return nil, s.err
		}
	}
	if len(usable) == 0 {
		return nil, cause
	}
	return usable, nil
}

func (g *Guard) announce(ctx context.Context, p presence) error {
	channels, err := g.usableChannels()
	if err != nil {
		return err
	}
	frame, err := json.Marshal(p)
	if err != nil {
		return err
	}
	for _, ch := range channels {
		if err := g.transport.Publish(ctx, ch, [][]byte{frame}); err != nil {
			return err
		}
	}
	return nil
}

// observations are what has happened on the channels since the last round.
type observations struct {
	// otherServer means that a process on another database has this identity, and
	// otherOriginal that the identity belongs to that database.
	otherServer, otherOriginal bool
	resubscribed               bool
}

func (g *Guard) takeObservations(ownServer string) observations {
	g.mu.Lock()
	defer g.mu.Unlock()
	seen := observations{resubscribed: g.resubscribed}
	for server, isOriginal := range g.seenServers {
		if server != ownServer {
			seen.otherServer = true
			seen.otherOriginal = seen.otherOriginal || isOriginal
		}
	}
	clear(g.seenServers)
	g.resubscribed = false
	return seen
}
