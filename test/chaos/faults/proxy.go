package faults

import (
	"context"
	"io"
	"net"
	"sync"
)

// A proxy stands between the programs and one server, and can cut them off.
type proxy struct {
	listener net.Listener
	forward  forwarder
	running  sync.WaitGroup

	mu         sync.Mutex
	server     string
	connected  context.Context // Open connections are closed when it ends.
	disconnect context.CancelFunc
}

// A forwarder passes on what a client says, until either side closes.
type forwarder func(server io.Writer, client io.Reader)

func verbatim(to io.Writer, from io.Reader) {
	_, _ = io.Copy(to, from) // However it ends, the connection is over.
}

func startProxy(server string, forward forwarder) (*proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &proxy{listener: listener, server: server, forward: forward}
	p.connected, p.disconnect = context.WithCancel(context.Background())
	p.running.Go(p.accept)
	return p, nil
}

func (p *proxy) addr() string { return p.listener.Addr().String() }

func (p *proxy) accept() {
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.disconnect()
	}()
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.mu.Lock()
		connected, server := p.connected, p.server
		p.mu.Unlock()
		p.running.Go(func() { p.connect(connected, client, server) })
	}
}

func (p *proxy) connect(ctx context.Context, client net.Conn, addr string) {
	defer client.Close()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return
	}
	defer server.Close()
	ctx, end := context.WithCancel(ctx)
	p.running.Go(func() {
		defer end()
		p.forward(server, client)
	})
	p.running.Go(func() {
		defer end()
		verbatim(client, server)
	})
	<-ctx.Done()
}

// redirect leads new connections to another server, as a host name that has moved
// does. Open connections stay where they are.
func (p *proxy) redirect(server string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.server = server
}

// cut closes every connection, whatever is under way on it.
func (p *proxy) cut() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.disconnect()
	p.connected, p.disconnect = context.WithCancel(context.Background())
	return nil
}

func (p *proxy) close() error {
	defer p.running.Wait()
	return p.listener.Close()
}
