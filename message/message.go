// Package message holds what a sender and its consumers share: typed message
// definitions, verdicts, limits, correlation ids and the Transport interface.
//
// Every message gets exactly one [Verdict], and its sender always learns which.
package message

// A Type ties a name on the wire to a payload P and a result R, both carried
// as JSON. Only the name travels, so renaming the Go types breaks nothing.
type Type[P, R any] struct{ name string }

// Define returns the message type with the given name on the wire. Use [None]
// for R when the consumer has nothing to answer but its verdict.
//
// The name is checked where it is used. It must be 1 to [MaxNameBytes] bytes of
// UTF-8 with no NUL, and a sender refuses one that begins with @.
func Define[P, R any](name string) Type[P, R] { return Type[P, R]{name} }

// Name returns the type's name on the wire.
func (t Type[P, R]) Name() string { return t.name }

// New returns a message of this type, ready to send.
func (t Type[P, R]) New(payload P) Message { return Message{Type: t.name, Payload: payload} }

// A Message is a payload and the name of its type. [Type.New] makes one whose
// payload is checked by the compiler.
type Message struct {
	Type string
	// Payload is anything that encoding/json can marshal.
	Payload any
}

// None is the result of a message that has none.
type None = *struct{}

// A Verdict is a consumer's final decision on a message.
type Verdict string

const (
	// Applied means that the handler's writes are committed.
	Applied Verdict = "applied"
	// Rejected means that the message had no effect, and never will.
	Rejected Verdict = "rejected"
)
