// Package identity keeps a second database from taking part in a deployment's
// traffic. A [Guard] keeps a copy of a database from using the original's identity.
// A [Pairing] and a [Gate] are the sender's and the consumer's halves of the rule
// that only one database answers as a consumer.
package identity

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/identitysql"
	"github.com/amends/amends/internal/logutil"
	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/message"
)

var (
	// ErrCopy means that the database is recorded as a copy.
	ErrCopy = errors.New("this database is a copy of one that is running, so it relays and answers nothing: " +
		"give it an identity of its own with `worker identity new`")
	// ErrListening means that the database may be a copy, and that will be known soon.
	ErrListening = errors.New("this database was restored or moved: listening ten seconds for its original before using it")

	errUnread = errors.New("the database's identity has not been read yet")
)

// A role is what a database may do with the identity that it holds.
type role int

const (
	unread   role = iota // nothing, until the identity has been read
	original             // use it
	moved                // listen for the original, to learn whether this is the original or a copy
	copied               // nothing, until an operator acts
)

func roleOf(i identitysql.Identity) role {
	switch {
	case i.IsCopy():
		return copied
	case i.Moved:
		return moved
	}
	return original
}

// A state is an identity and the database's role. It never changes, but is replaced.
type state struct {
	id   uuid.UUID
	role role
	// current ends when the state is replaced.
	current context.Context
	replace context.CancelFunc
}

func newState(id uuid.UUID, r role) *state {
	current, replace := context.WithCancel(context.Background())
	return &state{id: id, role: r, current: current, replace: replace}
}

// A Guard tells whether a database may use its identity. It is safe for concurrent use.
type Guard struct {
	db        *pg.DB
	transport message.Transport
	log       *slog.Logger
	repeats   *logutil.Repeats

	mu    sync.Mutex
	state *state
	// err is why the identity could not be read, or the listening cannot go on.
	err error
	// channels are the subscriptions on which a presence can arrive.
	channels map[*subscription]bool
	// seenServers holds the servers whose presence has arrived since the last round, and
	// whether each is an original.
	seenServers map[string]bool
	// resubscribed means that a subscription has begun since the last round.
	resubscribed bool
}

// NewGuard returns a Guard that allows nothing until it runs.
func NewGuard(db *pg.DB, transport message.Transport, log *slog.Logger) *Guard {
	return &Guard{
		db: db, transport: transport, log: log, repeats: logutil.NewRepeats(log),
		state: newState(uuid.Nil, unread), channels: map[*subscription]bool{}, seenServers: map[string]bool{},
	}
}

// Run follows the database's identity until ctx ends.
func (g *Guard) Run(ctx context.Context) {
	var listener sync.WaitGroup
	listener.Go(func() { g.eachState(ctx, g.listenOnIdentityChannel) })
	w := watcher{guard: g}
	for {
		wait := w.round(ctx)
		if !loop.Sleep(ctx, wait) {
			break
		}
	}
	listener.Wait()
	g.setState(uuid.Nil, unread)
	g.setErr(nil)
}

// Err returns nil while the database may use its identity, and otherwise why not.
func (g *Guard) Err() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case g.state.role == original:
		return nil
	case g.state.role == copied:
		return ErrCopy
	case g.state.role == moved && g.err != nil:
		return fmt.Errorf("this database was restored or moved, and cannot listen for its original: %w", g.err)
	case g.state.role == moved:
		return ErrListening
	case g.err != nil:
		return fmt.Errorf("PostgreSQL: %w", g.err)
	}
	return errUnread
}

// Explain returns the error for a Ready method: the Guard's own error if it has one, or else
// the other problems. A copy does not try to connect, so its other problems mean nothing.
func (g *Guard) Explain(problems ...error) error {
	own := g.Err()
	others := errors.Join(problems...)
	if g.currentState().role == unread && errors.Is(others, pg.ErrUnreachable) {
		// This says why the identity cannot be read, such as that a migration is missing.
		return others
	}
	if others == nil || own != nil && !errors.Is(own, errUnread) {
		return own
	}
	return others
}

// While calls listen whenever the database may use its identity, until ctx ends.
// The context of each call ends when that identity may no longer be used. listen
// should subscribe to ch, and show each frame to [Guard.Receive].
func (g *Guard) While(ctx context.Context, ch message.Channel, listen func(ctx context.Context, id uuid.UUID)) {
	g.eachState(ctx, func(ctx context.Context, s *state) {
		switch s.role {
		case original:
			defer g.track(&subscription{channel: ch, fallback: true, up: true})()
			listen(ctx, s.id)
		case moved:
			g.listenOnFallback(ctx, ch)
		}
	})
}

// Receive handles a frame if it is a presence, and reports whether it was one.
func (g *Guard) Receive(frame []byte) bool {
	p, ok := decodePresence(frame)
	if !ok {
		return false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if p.Identity == g.state.id && len(g.seenServers) < maxSeenServers {
		g.seenServers[p.Server] = g.seenServers[p.Server] || p.Original
	}
	return true
}

// Await is for a short-lived process, which has no running Guard. It returns nil
// once the database may use its identity, or [ErrCopy]. It waits only for a database
// that was moved. channels are those that a running process would listen on.
func Await(ctx context.Context, db *pg.DB, transport message.Transport, log *slog.Logger, channels []message.Channel) error {
	g := NewGuard(db, transport, log)
	identity, err := g.read(ctx)
	switch {
	case err != nil:
		return err
	case identity.IsCopy():
		return ErrCopy
	case !identity.Moved:
		return nil
	}

	g.setState(identity.ID, moved)
	listening := g.currentState()
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	var group sync.WaitGroup
	defer group.Wait()
	defer stop()
	group.Go(func() { g.Run(running) })
	for _, ch := range channels {
		group.Go(func() { g.While(running, ch, func(context.Context, uuid.UUID) {}) })
	}
	select {
	case <-listening.current.Done():
	case <-ctx.Done():
	}
	return g.Err()
}

// eachState calls work for the current state and each later one, until ctx ends.
// The context of each call ends when its state is replaced.
func (g *Guard) eachState(ctx context.Context, work func(context.Context, *state)) {
	for ctx.Err() == nil {
		s := g.currentState()
		during, cancel := context.WithCancel(ctx)
		detach := context.AfterFunc(s.current, cancel)
		work(during, s)
		<-during.Done()
		detach()
		cancel()
	}
}

func (g *Guard) currentState() *state {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.state
}

// setState replaces the state if it differs, and returns the previous one.
func (g *Guard) setState(id uuid.UUID, r role) *state {
	g.mu.Lock()
	defer g.mu.Unlock()
	previous := g.state
	if previous.id != id || previous.role != r {
		g.state = newState(id, r)
		clear(g.seenServers)
		previous.replace()
	}
	return previous
}

func (g *Guard) setErr(err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.err = err
}
