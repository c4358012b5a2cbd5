// Package wire reads and writes frames and replies, as docs/protocol.md
// describes them. Whatever a reader accepts can be stored in PostgreSQL, so
// one bad frame cannot fail the batch that it shares with others.
package wire

import (
	"encoding/json"
	"fmt"
	"time"

	fastjson "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
	"github.com/google/uuid"

	"github.com/amends/amends/message"
)

// FrameOverhead is what the attributes of a frame are assumed to add to its payload.
const FrameOverhead = 512

// ReadFrames is the most that a listener takes from a stream before the others get a turn.
const ReadFrames = 128

// maxFrameBytes leaves room for every attribute beside the largest payload.
const maxFrameBytes = message.MaxPayloadBytes + 64<<10

// Header identifies one send of a message. A reply echoes it.
type Header struct {
	ID       uuid.UUID
	Source   uuid.UUID
	Consumer string
	Sequence string
	Attempt  int
	// Database is the identity of the consumer's database: the one that a frame is
	// for, or that a reply is from. It is the nil UUID where none is stated.
	Database uuid.UUID
}

// A Frame is one send of a message.
type Frame struct {
	Header
	Type          string
	Time          time.Time
	Key           string
	CorrelationID string
	Traceparent   string
	Headers       Headers
	Deadline      time.Time
	Revoked       bool
	// Pairing asks a consumer that has an identity to state it, and to do nothing else.
	Pairing bool
	// Oldest promises that the source holds no earlier message for the consumer.
	Oldest time.Time
	Data   json.RawMessage
}

// BlankRevoke returns a revoke of f without whatever could make f unsendable.
// A time that no frame can carry becomes one that no purge reaches.
func (f Frame) BlankRevoke() Frame {
	revoke := Frame{Header: f.Header, Type: f.Type, Time: f.Time, Revoked: true, Pairing: f.Pairing}
	if CheckName("type", f.Type) != nil {
		revoke.Type = "amends.unsendable"
	}
	if storable(f.Time).IsZero() {
		revoke.Time = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)
	}
	return revoke
}

// An Outcome is what became of an attempt: a verdict, or else an error.
type Outcome struct {
	Verdict message.Verdict
	Result  json.RawMessage
	Reason  string
	Error   string
	// Dead means that no further attempt can succeed.
	Dead bool
	// Code is the cause of the error, or empty if it has no code.
	Code Code
	// RetryAfter, if positive, makes the error no failure, and is the wait before the next attempt.
	RetryAfter time.Duration
	Policy     RetryPolicy
}

// A Code names the cause of an error, so that no program reads the error's text.
type Code string

const (
	// BelowHorizon means that the consumer has purged its verdicts of the
	// message's time. It will never apply or reject the message.
	BelowHorizon Code = "below_horizon"
	// KilledProcess means that the consumer's process died several times in a
	// row while it handled this message alone.
	KilledProcess Code = "killed_process"
)

// A Reply answers a Frame.
type Reply struct {
	Header
	Outcome
	// Declined means that the reply has no outcome, and only states its Database.
	Declined bool
	// Holding, if not nil, makes the reply a note that has no outcome.
	Holding *Holding
}

// MaxHolding is the most ids in one note.
const MaxHolding = 4096

// A Holding is a replica's note of the messages of one flow that it has received and
// not yet answered.
type Holding struct {
	IDs []uuid.UUID
	// Room is how many more it wants. It is negative if it holds too many.
	Room int
}

// A Codec is one format.
type Codec interface {
	EncodeFrame(Frame) ([]byte, error)
	DecodeFrame([]byte) (Frame, error)
	// EncodeReply returns nil for a reply that the format cannot carry.
	EncodeReply(Reply) ([]byte, error)
	DecodeReply([]byte) (Reply, error)
}

// For returns the codec of a format. Bare frames name neither their consumer
// nor their type, so its reader is told both.
func For(format message.Format, consumer, bareType string) (Codec, error) {
	switch format {
	case message.CloudEvents, "":
		return cloudEvents{}, nil
	case message.Bare:
		return bare{consumer: consumer, messageType: bareType}, nil
	}
	return nil, fmt.Errorf("%w format %q: use %s or %s", message.ErrInvalid, format, message.CloudEvents, message.Bare)
}

// CheckMode refuses a transport mode that is neither empty nor known.
func CheckMode(mode message.Mode) error {
	if mode != "" && mode != message.PubSub && mode != message.Streams && mode != message.Local {
		return fmt.Errorf("%w transport %q: use %s or %s", message.ErrInvalid, mode, message.PubSub, message.Streams)
	}
	return nil
}

// SendChannel is the default name of a consumer's channel for frames.
func SendChannel(consumer string) string { return "amends." + consumer + ".send" }

// ReplyChannel is the default name of a consumer's channel for replies.
func ReplyChannel(consumer string) string { return "amends." + consumer + ".success" }

// Frames are read with the JSON package that is to succeed encoding/json, as it
// takes a third of the time. lenient has it accept whatever that one would.
var lenient = fastjson.JoinOptions(
	jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true), fastjson.MatchCaseInsensitiveNames(true),
	jsonv1.MatchCaseSensitiveDelimiter(true))

func unmarshal(frame []byte, into any) error {
	if len(frame) > maxFrameBytes {
		return fmt.Errorf("it has %d bytes, and the limit is %d", len(frame), maxFrameBytes)
	}
	return fastjson.Unmarshal(frame, into, lenient)
}

// storable returns t as PostgreSQL would keep it, or the zero time if it is
// out of the range that both PostgreSQL and RFC 3339 have.
func storable(t time.Time) time.Time {
	t = t.UTC()
	if t.Year() < 1 || t.Year() > 9999 {
		return time.Time{}
	}
	return t.Truncate(time.Microsecond)
}
