// Package local is the transport of a service that has no Redis. It carries frames
// from a process's outbox to the same process's inbox. Replicas share the work through
// the database, where each claims only what its own inbox has room for.
package local

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/message"
)

// maxQueuedBytes bounds what waits for one listener. Past it frames are lost, and sent again.
const maxQueuedBytes = 64 << 20

// A Transport gives every frame to every listener of its channel in this process.
type Transport struct {
	consumer string

	mu            sync.Mutex
	subscriptions map[string][]*subscription // by channel
	room          func(messageType string) int
}

type subscription struct {
	arrived loop.Signal
	frames  [][]byte
	bytes   int
}

// New returns the Transport of the consumer with this name.
func New(consumer string) *Transport {
	return &Transport{consumer: consumer, subscriptions: map[string][]*subscription{}}
}

// Reaches reports whether a transport can carry the messages of a consumer with this
// name and mode. A local consumer is reached only by its own processes.
func Reaches(transport message.Transport, consumer string, mode message.Mode) bool {
	if t, ok := transport.(*Transport); ok {
		return mode == message.Local && consumer == t.consumer
	}
	return mode != message.Local
}

// SetRoom has Room ask the inbox.
func (t *Transport) SetRoom(room func(messageType string) int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.room = room
}

// Room returns how many messages of a type the inbox can take now, which is none if it
// has no handler for them. It also reports whether the inbox listens on the channel.
func (t *Transport) Room(channel, messageType string) (messages int, listening bool) {
	t.mu.Lock()
	room, listening := t.room, len(t.subscriptions[channel]) > 0
	t.mu.Unlock()
	if room == nil || !listening {
		return 0, false
	}
	return room(messageType), true
}

// Publish implements [message.Transport].
func (t *Transport) Publish(_ context.Context, ch message.Channel, frames [][]byte) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, s := range t.subscriptions[ch.Name] {
		for _, frame := range frames {
			if s.bytes+len(frame) <= maxQueuedBytes {
				s.frames = append(s.frames, frame)
				s.bytes += len(frame)
			}
		}
		s.arrived.Wake()
	}
	return nil
}

// Subscribe implements [message.Transport].
func (t *Transport) Subscribe(ctx context.Context, ch message.Channel, l message.Listener) error {
	s := &subscription{arrived: loop.NewSignal()}
	t.mu.Lock()
	t.subscriptions[ch.Name] = append(t.subscriptions[ch.Name], s)
	t.mu.Unlock()
	defer t.unsubscribe(ch.Name, s)

	if l.Ready != nil {
		l.Ready()
	}
	for s.arrived.Wait(ctx, time.Hour) {
		for _, frame := range t.take(s) {
			if l.Frame != nil && ctx.Err() == nil {
				l.Frame(frame)
			}
		}
	}
	return nil
}

func (t *Transport) take(s *subscription) [][]byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	frames := s.frames
	s.frames, s.bytes = nil, 0
	return frames
}

func (t *Transport) unsubscribe(channel string, s *subscription) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.subscriptions[channel] = slices.DeleteFunc(t.subscriptions[channel], func(other *subscription) bool { return other == s })
}
