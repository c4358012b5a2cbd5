package message

import "context"

// A Transport moves frames between services. It need not be reliable:
// losing, repeating or reordering a frame costs only time.
//
// Implementations must be safe for concurrent use. Transport will never gain a
// method, though [Channel] and [Listener] may gain fields.
type Transport interface {
	// Publish hands frames to whoever listens on ch. A nil error is no
	// acknowledgement, and after an error some frames may still arrive.
	Publish(ctx context.Context, ch Channel, frames [][]byte) error

	// Subscribe listens on ch until ctx ends, when it returns nil, or until
	// the subscription breaks or goes quiet, when it returns the cause and
	// the caller subscribes again. It calls l's functions one at a time, and
	// never after it has returned.
	Subscribe(ctx context.Context, ch Channel, l Listener) error
}

// A Listener is told what happens on a subscription.
type Listener struct {
	// Ready is called once, when frames published from then on will arrive.
	Ready func()
	// Frame is called for each frame, and may keep the slice.
	Frame func(frame []byte)
	// Room, if not nil, returns the most frames that the listener wants next, which is
	// at least 1. A transport that shares frames among listeners calls it before each
	// read, so that a busy listener leaves them to the others. It may block for a moment.
	Room func() int
	// Refused, if set, is called in place of Frame for a frame that the
	// transport has discarded, such as one larger than [MaxFrameBytes].
	Refused func(cause error)
}

// A Channel is a named path for frames in one direction.
type Channel struct {
	Name string
	Mode Mode
	// Group names the listeners that share the frames of a [Streams] channel.
	// Every group receives every frame.
	Group string
}

// Mode says how a channel's frames reach its listeners. The commands and the
// table amends.consumers call this the transport.
type Mode string

const (
	// PubSub gives every frame to every listener. It is the default.
	PubSub Mode = "pubsub"
	// Streams gives each frame to one listener of each group.
	Streams Mode = "streams"
	// Local is the mode of a service that has no transport and sends only to itself.
	// Its client stores it, and every other process leaves its messages alone.
	Local Mode = "local"
)

// Format says how messages and replies are written in frames.
type Format string

const (
	// CloudEvents writes a message as a CloudEvents 1.0 JSON event. It is the
	// default.
	CloudEvents Format = "cloudevents"
	// Bare writes the payload's own fields plus ID and UpdateTime, for
	// hand-written peers. It carries one type from one source, and can
	// neither reject nor revoke.
	Bare Format = "bare"
)
