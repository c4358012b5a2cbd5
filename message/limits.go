package message

import "errors"

const (
	// MaxPayloadBytes limits a payload or a result, as JSON.
	MaxPayloadBytes = 1 << 20
	// MaxFrameBytes limits a frame or a reply as a transport receives it. A
	// valid one is far smaller.
	MaxFrameBytes = 4 << 20
	// MaxNameBytes limits a type, key, consumer name or correlation id.
	MaxNameBytes = 255
)

// ErrInvalid is wrapped by the error for a name or payload that is empty, past its limit or
// not text, and for anything that a consumer's format cannot carry. No statement has failed,
// so the caller's transaction is still usable.
var ErrInvalid = errors.New("invalid")
