package redispub

import (
	"sync"

	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
)

// A gate keeps a listener from being called once Subscribe has returned, while
// the goroutine that receives for it may still be running.
type gate struct {
	mu       sync.Mutex
	listener message.Listener
	closed   bool
}

func (g *gate) ready() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.listener.Ready != nil {
		g.listener.Ready()
	}
}

// frame reports whether a listener took the frame, or was told that it is too large.
func (g *gate) frame(frame []byte) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.listener.Frame == nil {
		return !g.closed
	}
	if len(frame) <= message.MaxFrameBytes && string(frame) != oversized {
		g.listener.Frame(frame)
	} else if g.listener.Refused != nil {
		g.listener.Refused(errFrameTooLarge)
	}
	return true
}

// wanted returns how many frames the listener should take in one read.
func (g *gate) wanted() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.listener.Room == nil {
		return wire.ReadFrames
	}
	return min(max(g.listener.Room(), 1), wire.ReadFrames)
}

// close waits for a call in progress, and blocks later calls from reaching the listener.
func (g *gate) close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.listener, g.closed = message.Listener{}, true
}
