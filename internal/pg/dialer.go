package pg

import (
	"context"
	"net"
	"time"
)

// dialer makes connections with I/O deadlines. A context is not enough:
// lib/pq only asks the server to cancel, which a frozen server never does.
type dialer struct{ timeout time.Duration }

// An attempt remembers the last socket dialled for one connection. With
// sslmode=prefer, lib/pq dials again when TLS is declined and leaves the first
// socket open, and with it a process on the server.
type attempt struct{ last net.Conn }

type attemptKey struct{}

func (d dialer) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	a, connecting := ctx.Value(attemptKey{}).(*attempt)
	if connecting && a.last != nil {
		_ = a.last.Close()
	}
	c, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	if connecting {
		a.last = c
	}
	return &conn{Conn: c, timeout: d.timeout}, nil
}

// Dial and DialTimeout complete pq.Dialer; lib/pq prefers DialContext.

func (d dialer) Dial(network, address string) (net.Conn, error) {
	return d.DialTimeout(network, address, connectTimeout)
}

func (d dialer) DialTimeout(network, address string, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	return d.DialContext(ctx, network, address)
}

// conn gives each read and write its own deadline, except while lib/pq has
// set one for the handshake.
type conn struct {
	net.Conn
	timeout   time.Duration
	handshake bool
}

func (c *conn) SetDeadline(t time.Time) error {
	c.handshake = !t.IsZero()
	return c.Conn.SetDeadline(t)
}

func (c *conn) Read(p []byte) (int, error) {
	if !c.handshake {
		if err := c.SetReadDeadline(time.Now().Add(c.timeout)); err != nil {
			return 0, err
		}
	}
	return c.Conn.Read(p)
}

func (c *conn) Write(p []byte) (int, error) {
	if !c.handshake {
		if err := c.SetWriteDeadline(time.Now().Add(c.timeout)); err != nil {
			return 0, err
		}
	}
	return c.Conn.Write(p)
}
