package reserve

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/amends/amends/outbox"
)

// maxBatch bounds how many orders share a transaction.
const maxBatch = 256

// A ticket is a request on its way to an answer.
type ticket struct {
	request
	// origin keeps its message with its own caller's correlation id and trace,
	// whoever serves it.
	origin outbox.Option
	// expiry is when its caller stops waiting in line.
	expiry time.Time

	answer answer
	err    error
	served chan struct{} // closed once answer and err are set
}

// A line serves together the tickets that wait at the same moment. It has no
// goroutine: whichever caller finds it free serves all who wait, at once, and
// those who come meanwhile are the next batch.
type line struct {
	turn chan struct{}

	mu      sync.Mutex
	waiting []*ticket
}

func newLine() *line { return &line{turn: make(chan struct{}, 1)} }

// A server calls take once, and answers the tickets that it gives. It does so as
// late as it can, so that those who arrive while it gets ready come along.
type server func(take func() []*ticket)

// join returns once some caller has served t, or t has expired unserved.
func (l *line) join(t *ticket, serve server) {
	t.answer, t.err, t.served = answer{}, nil, make(chan struct{})
	l.mu.Lock()
	l.waiting = append(l.waiting, t)
	l.mu.Unlock()

	expired := time.After(time.Until(t.expiry))
	for {
		select {
		case <-t.served:
			return
		case l.turn <- struct{}{}:
			l.takeTurn(t, serve)
		case <-expired:
			if l.leave(t) {
				t.err = context.DeadlineExceeded
				return
			}
		}
	}
}

func (l *line) takeTurn(own *ticket, serve server) {
	defer func() { <-l.turn }()
	select {
	case <-own.served:
		return
	default:
	}
	var batch []*ticket
	serve(func() []*ticket {
		l.mu.Lock()
		defer l.mu.Unlock()
		n := min(len(l.waiting), maxBatch)
		batch, l.waiting = l.waiting[:n:n], l.waiting[n:]
		return batch
	})
	for _, t := range batch {
		close(t.served)
	}
}

// leave reports false if t is being served, when its answer must be waited for.
func (l *line) leave(t *ticket) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := slices.Index(l.waiting, t)
	if i >= 0 {
		l.waiting = slices.Delete(l.waiting, i, i+1)
	}
	return i >= 0
}

// productLines has a line for each product that some order waits for.
type productLines struct {
	mu    sync.Mutex
	lines map[string]*line
	users map[string]int
}

func (p *productLines) join(t *ticket, serve server) {
	product := t.order.Product
	p.mu.Lock()
	if p.users[product]++; p.users[product] == 1 {
		p.lines[product] = newLine()
	}
	l := p.lines[product]
	p.mu.Unlock()

	l.join(t, serve)

	p.mu.Lock()
	defer p.mu.Unlock()
	if p.users[product]--; p.users[product] == 0 {
		delete(p.users, product)
		delete(p.lines, product)
	}
}
