package amendshttp

import (
	"bytes"
	"container/list"
	"net"
	"sync"

	"github.com/amends/amends/internal/logutil"
)

// headerLineBytes is about what net/http allocates for a header line beyond its text.
const headerLineBytes = 200

// A limitedListener makes room for a new client by closing the connection that
// has waited longest for its own. Refusing the new one instead would let stalled
// clients keep everyone else out.
type limitedListener struct {
	net.Listener
	limit   limits
	repeats *logutil.Repeats

	mu   sync.Mutex
	open int
	// waiting holds each *limitedConn that waits for its client to send or to read,
	// longest wait first. The other open connections are being worked on.
	waiting list.List
	// unfinishedBytes is the sum of the connections' received.
	unfinishedBytes int
}

// A limitedConn's own fields are guarded by its listener's mutex.
type limitedConn struct {
	net.Conn
	listener *limitedListener
	// place is its element of waiting, or nil.
	place *list.Element
	// received is the size of the request that is arriving, with headerLineBytes for
	// each header line.
	received int
	// inBody means that the headers of that request have arrived.
	inBody bool
	closed bool
}

func (l *limitedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &limitedConn{Conn: conn, listener: l}
	l.mu.Lock()
	l.open++
	c.place = l.waiting.PushBack(c)
	l.mu.Unlock()
	l.enforce()
	return c, nil
}

// enforce closes connections until the limits hold.
func (l *limitedListener) enforce() {
	for c := l.evict(); c != nil; c = l.evict() {
		_ = c.Conn.Close() // Its goroutine in the server sees that, and ends.
		l.repeats.Warn("closing the HTTP connections that have waited longest for their clients",
			"max_connections", l.limit.connections, "max_unfinished_bytes", l.limit.unfinishedBytes)
	}
}

// evict returns a connection for the caller to close, or nil if the limits hold.
func (l *limitedListener) evict() *limitedConn {
	l.mu.Lock()
	defer l.mu.Unlock()
	tooMany := l.open > l.limit.connections
	if !tooMany && l.unfinishedBytes <= l.limit.unfinishedBytes {
		return nil
	}
	for e := l.waiting.Front(); e != nil; e = e.Next() {
		if c, _ := e.Value.(*limitedConn); tooMany || c.received > 0 {
			c.markClosed()
			return c
		}
	}
	return nil
}

// stopWaiting needs the listener's mutex.
func (c *limitedConn) stopWaiting() {
	if c.place != nil {
		c.listener.waiting.Remove(c.place)
	}
	c.listener.unfinishedBytes -= c.received
	c.place, c.received, c.inBody = nil, 0, false
}

// markClosed needs the listener's mutex.
func (c *limitedConn) markClosed() {
	if !c.closed {
		c.stopWaiting()
		c.closed = true
		c.listener.open--
	}
}

// startBody stops the counting of lines until the next request.
func (c *limitedConn) startBody() {
	c.listener.mu.Lock()
	defer c.listener.mu.Unlock()
	c.inBody = true
}

// startWork protects the connection until it starts to answer. It returns false
// if the connection has been closed.
func (c *limitedConn) startWork() bool {
	c.listener.mu.Lock()
	defer c.listener.mu.Unlock()
	c.stopWaiting()
	return !c.closed
}

// awaitClient ends the protection that startWork gave.
func (c *limitedConn) awaitClient() {
	c.listener.mu.Lock()
	defer c.listener.mu.Unlock()
	if c.place == nil && !c.closed {
		c.place = c.listener.waiting.PushBack(c)
	}
}

func (c *limitedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	l := c.listener
	l.mu.Lock()
	if c.place != nil && n > 0 {
		if c.received == 0 {
			l.waiting.MoveToBack(c.place) // A request has begun, however long the connection was idle.
		}
		size := n
		if !c.inBody {
			size += headerLineBytes * bytes.Count(p[:n], []byte("\n"))
		}
		c.received += size
		l.unfinishedBytes += size
	}
	l.mu.Unlock()
	l.enforce()
	return n, err
}

// Write counts as waiting, since a client can stall by not reading its answer.
func (c *limitedConn) Write(p []byte) (int, error) {
	c.awaitClient()
	return c.Conn.Write(p)
}

func (c *limitedConn) Close() error {
	c.listener.mu.Lock()
	c.markClosed()
	c.listener.mu.Unlock()
	return c.Conn.Close()
}

// CloseWrite lets the server deliver a refusal to a client that is still sending.
func (c *limitedConn) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return nil
}
