package redispub

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"strconv"
	"syscall"

	"github.com/amends/amends/message"
)

const (
	// maxListBytes limits the strings of one list in a reply. The list is a
	// pub/sub message or a stream entry: a frame, and a few names.
	maxListBytes = message.MaxFrameBytes + 64<<10
	// maxListLength is above the longest list that go-redis needs, which has a
	// cluster's 16,384 slots.
	maxListLength = 20_000
)

var (
	errFrameTooLarge = fmt.Errorf("a frame is larger than the limit of %d bytes (%d MiB)", message.MaxFrameBytes, message.MaxFrameBytes>>20)

	// oversized replaces a string that was too large. It is random so that no frame equals it.
	oversized       = rand.Text()
	oversizedString = fmt.Appendf(nil, "$%d\r\n%s\r\n", len(oversized), oversized)
	oversizedList   = fmt.Appendf(nil, "*2\r\n$%d\r\n%s\r\n%s", len(frameField), frameField, oversizedString)
)

// limitReplies makes dial return connections that discard oversized values.
func limitReplies(dial dialFunc) dialFunc {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := dial(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		limited := &limitedConn{Conn: conn, in: bufio.NewReaderSize(conn, 32<<10), budget: maxListBytes}
		if socket, ok := conn.(syscall.Conn); ok {
			return limitedSocket{limited, socket}, nil
		}
		return limited, nil
	}
}

// A limitedSocket lets go-redis see that the server has closed an idle connection.
type limitedSocket struct {
	*limitedConn
	socket syscall.Conn
}

func (s limitedSocket) SyscallConn() (syscall.RawConn, error) { return s.socket.SyscallConn() }

// A limitedConn reads RESP, and replaces each value that is too large with a
// short one. go-redis has no limit of its own: it allocates whatever length the
// server announces. The connection stays usable, so later frames are not lost.
type limitedConn struct {
	net.Conn
	in *bufio.Reader

	line       []byte // The part of a header line that has arrived.
	header     []byte // The part of a header, or of a replacement, that Read has yet to return.
	pass       int    // Bytes of the current string to return.
	skipBytes  int    // Bytes of the current string to discard.
	skipValues int    // Values of an oversized list to discard.
	budget     int    // Bytes that the current list's strings may still take.
}

// Read waits for the server only while it has nothing to return.
func (c *limitedConn) Read(p []byte) (n int, err error) {
	for err == nil && n < len(p) && (n == 0 || len(c.header) > 0 || c.in.Buffered() > 0) {
		var step int
		switch {
		case len(c.header) > 0:
			step = copy(p[n:], c.header)
			c.header = c.header[step:]
			n += step
		case c.pass > 0:
			step, err = c.in.Read(p[n:min(len(p), n+c.pass)])
			c.pass -= step
			n += step
		case c.skipBytes > 0:
			step, err = c.in.Discard(min(c.skipBytes, max(c.in.Buffered(), 1)))
			c.skipBytes -= step
		default:
			err = c.readHeader()
		}
	}
	return n, err
}

// readHeader reads what has arrived of the next line, and handles a complete one.
func (c *limitedConn) readHeader() error {
	if _, err := c.in.Peek(1); err != nil {
		return err
	}
	arrived, _ := c.in.Peek(c.in.Buffered())
	end := bytes.IndexByte(arrived, '\n')
	if end >= 0 {
		arrived = arrived[:end+1]
	}
	c.line = append(c.line, arrived...)
	_, _ = c.in.Discard(len(arrived))
	switch {
	case len(c.line) > maxListBytes:
		return errors.New("the server's reply has a line that does not end")
	case end >= 0:
		// The two share memory, but Read empties header before it reads another line.
		c.header, c.line = c.filter(c.line), c.line[:0]
	}
	return nil
}

// filter returns what go-redis gets for a header line, and decides what happens
// to the bytes that follow it.
func (c *limitedConn) filter(line []byte) []byte {
	size, values := parseHeader(line)
	switch {
	case c.skipValues > 0:
		c.skipValues += values - 1
		c.skipBytes = size
		return nil
	case values > maxListLength:
		c.skipValues = values
		return oversizedList
	case values > 0:
		c.budget = maxListBytes
	case size > c.budget:
		c.skipBytes = size
		return oversizedString
	default:
		c.pass = size
		c.budget -= size
	}
	return line
}

// parseHeader returns how many bytes or nested values follow a line of RESP.
func parseHeader(line []byte) (size, values int) {
	const stringKinds, listKinds, mapKind = "$=!", "*~>", '%'
	kind := line[0]
	isString := bytes.IndexByte([]byte(stringKinds), kind) >= 0
	isList := bytes.IndexByte([]byte(listKinds), kind) >= 0
	if !isString && !isList && kind != mapKind {
		return 0, 0
	}
	n, err := strconv.Atoi(string(bytes.TrimSpace(line[1:])))
	switch {
	case err != nil || n < 0: // go-redis reports the first, and the second is a null.
		return 0, 0
	case isString:
		return n + len("\r\n"), 0
	case isList:
		return 0, n
	}
	return 0, 2 * n
}
