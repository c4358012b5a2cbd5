package identity

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/message"
)

// Before its first frame, a sender asks for the consumer's identity on a channel
// that other kinds of consumer do not listen on. That only saves sending the first
// frames twice: with no answer, the frames themselves ask for pairing.

const (
	// greetingWait is how long the first frame waits for an answer.
	greetingWait = 250 * time.Millisecond
	// greetingInterval is how often the question is repeated meanwhile.
	greetingInterval = 50 * time.Millisecond
)

// A greeting asks for a consumer's identity, or with a Responder states it.
type greeting struct {
	Consumer  string    `json:"consumer"`
	Responder uuid.UUID `json:"responder,omitzero"`
}

func greetingChannel(frames message.Channel) message.Channel {
	return message.Channel{Name: ChannelPrefix + string(frames.Mode) + "." + frames.Name, Mode: message.PubSub}
}

// decodeGreeting reports whether a frame is a greeting about the consumer.
func decodeGreeting(frame []byte, consumer string) (greeting, bool) {
	var g greeting
	ok := json.Unmarshal(frame, &g) == nil && g.Consumer == consumer
	return g, ok
}

func (g greeting) publish(ctx context.Context, transport message.Transport, ch message.Channel) {
	if frame, err := json.Marshal(g); err == nil {
		_ = transport.Publish(ctx, ch, [][]byte{frame}) // The frames ask again.
	}
}

// askIdentity returns the first identity that the consumer on frames states, or the nil UUID.
func askIdentity(ctx context.Context, transport message.Transport, frames message.Channel, consumer string) uuid.UUID {
	ch := greetingChannel(frames)
	ready := loop.NewSignal()
	answers := make(chan uuid.UUID, 1)
	var group sync.WaitGroup
	defer group.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	group.Go(func() {
		defer stop()
		_ = transport.Subscribe(ctx, ch, message.Listener{Ready: ready.Wake, Frame: func(frame []byte) {
			if g, ok := decodeGreeting(frame, consumer); ok && g.Responder != uuid.Nil && len(answers) == 0 {
				answers <- g.Responder
			}
		}})
	})
	ready.Wait(ctx, time.Second)
	for range greetingWait / greetingInterval {
		greeting{Consumer: consumer}.publish(ctx, transport, ch)
		select {
		case id := <-answers:
			return id
		case <-ctx.Done():
			return uuid.Nil
		case <-time.After(greetingInterval):
		}
	}
	return uuid.Nil
}

// answerGreetings states a consumer's identity to each sender that asks, until ctx ends.
func answerGreetings(ctx context.Context, transport message.Transport, frames message.Channel, consumer string, id uuid.UUID) {
	ch := greetingChannel(frames)
	listener := message.Listener{Ready: func() {}, Frame: func(frame []byte) {
		if g, ok := decodeGreeting(frame, consumer); ok && g.Responder == uuid.Nil {
			greeting{Consumer: consumer, Responder: id}.publish(ctx, transport, ch)
		}
	}}
	for {
		err := transport.Subscribe(ctx, ch, listener)
		if !loop.Sleep(ctx, retryWait(err)) {
			return
		}
	}
}
