package compat

import (
	"encoding/json"
	"maps"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
	"github.com/amends/amends/test/harness"
)

// The samples are what the recorded lines mean. Add to them, and change none.
var (
	header = wire.Header{
		ID: uuid.MustParse("01a2aebc-c0fe-7225-bec3-b92e25645ffd"), Source: uuid.MustParse("5b0d6f0e-3c55-4b9a-9d0c-7f1a4c2e8a61"),
		Consumer: "sell", Sequence: "42", Attempt: 3,
	}
	// A bare message's id is made from its sequence, and inboxes deduplicate by it.
	bareHeader = wire.Header{ID: uuid.MustParse("00000000-0000-8000-8000-00000000002a"), Consumer: "sell", Sequence: "42"}

	// pairedHeader names the consumer's database, as a frame's recipient or a reply's responder.
	pairedHeader = wire.Header{
		ID: header.ID, Source: header.Source, Consumer: "sell", Sequence: "42", Attempt: 3,
		Database: uuid.MustParse("9c4e1b7a-62d3-4f08-8a55-0d3b7e91c2f4"),
	}

	sent  = time.Date(2027, 2, 1, 8, 30, 0, 123456000, time.UTC)
	order = json.RawMessage(`{"Product":"Bouilloire <é>","Amount":3,"Customer":9007199254740993}`)
	plain = wire.Frame{Header: header, Type: "ProductMessage", Time: sent, Data: order}

	frames = map[string]wire.Frame{
		"plain":      plain,
		"no payload": {Header: header, Type: "Ping", Time: sent, Data: json.RawMessage(`null`)},
		"revoke":     {Header: header, Type: "ProductMessage", Time: sent, Data: order, Revoked: true},
		"every attribute": {
			Header: header, Type: "ProductMessage", Time: sent, Data: order, Key: "customer-7", CorrelationID: "cart-81",
			Traceparent: "00-7a3f09c1d25e4b68a1c0f4e9b7d35621-5c81e2a47f90b3d6-01",
			Deadline:    sent.Add(time.Hour), Oldest: sent.Add(-time.Hour), Revoked: true,
		},
		"headers":   {Header: header, Type: "ProductMessage", Time: sent, Data: order, Headers: `{"tenant":"acme"}`},
		"recipient": {Header: pairedHeader, Type: "ProductMessage", Time: sent, Data: order},
		"pairing":   {Header: header, Type: "ProductMessage", Time: sent, Data: order, Pairing: true},
	}
	outcomes = map[string]wire.Outcome{
		"applied":               {Verdict: message.Applied},
		"applied with a result": {Verdict: message.Applied, Result: json.RawMessage(`{"Receipt":17}`)},
		"rejected":              {Verdict: message.Rejected, Reason: "customer 7 is blocked"},
		"error":                 {Error: "the till is closed"},
		"dead":                  {Error: "it is older than the horizon", Dead: true},
		"below the horizon":     {Error: "it is older than the horizon", Dead: true, Code: wire.BelowHorizon},
		"killed its process":    {Error: "it killed its process", Dead: true, Code: wire.KilledProcess},
		"retry after":           {Error: "too many requests", RetryAfter: 30 * time.Second},
		"retry policy":          {Error: "no answer", Policy: wire.RetryPolicy{MaxFailures: 5, Backoff: time.Minute, MaxBackoff: time.Hour}},
	}
	// otherReplies have more than an outcome, or none.
	otherReplies = map[string]wire.Reply{
		"responder": {Header: pairedHeader, Outcome: wire.Outcome{Verdict: message.Applied}},
		"declined":  {Header: pairedHeader, Declined: true},
		"holding":   {Header: header, Holding: &wire.Holding{IDs: []uuid.UUID{header.ID}, Room: -2}},
	}
)

// A sample is one meaning, as today's code writes and reads it.
type sample struct {
	write func() ([]byte, error)
	check func(t *testing.T, text []byte)
}

func newSample[T any](written T, encode func(T) ([]byte, error), decode func([]byte) (T, error), read func(text []byte) T) sample {
	return sample{
		write: func() ([]byte, error) { return encode(written) },
		check: func(t *testing.T, text []byte) {
			if got, err := decode(text); err != nil || !reflect.DeepEqual(got, read(text)) {
				t.Errorf("%s\nreads as %+v, %v\nwant %+v", text, got, err, read(text))
			}
		},
	}
}

func samples(t *testing.T) map[string]sample {
	events, err := wire.For(message.CloudEvents, "", "")
	harness.Must(t, err)
	bare, err := wire.For(message.Bare, "sell", "ProductMessage")
	harness.Must(t, err)

	applied := wire.Outcome{Verdict: message.Applied}
	all := map[string]sample{
		"bare frame": newSample(plain, bare.EncodeFrame, bare.DecodeFrame, func(text []byte) wire.Frame {
			return wire.Frame{Header: bareHeader, Type: "ProductMessage", Time: sent, Data: text}
		}),
		"bare reply": newSample(wire.Reply{Header: header, Outcome: applied}, bare.EncodeReply, bare.DecodeReply, func([]byte) wire.Reply {
			return wire.Reply{Header: bareHeader, Outcome: applied}
		}),
	}
	for name, frame := range frames {
		all["frame, "+name] = newSample(frame, events.EncodeFrame, events.DecodeFrame, func([]byte) wire.Frame { return frame })
	}
	replies := maps.Clone(otherReplies)
	for name, outcome := range outcomes {
		replies[name] = wire.Reply{Header: header, Outcome: outcome}
	}
	for name, reply := range replies {
		all["reply, "+name] = newSample(reply, events.EncodeReply, events.DecodeReply, func([]byte) wire.Reply { return reply })
	}
	return all
}

func TestReleasedFramesAndRepliesAreReadAndWrittenAlike(t *testing.T) {
	all := samples(t)
	record := func(t *testing.T, r release) {
		var lines []string
		for name, s := range all {
			text, err := s.write()
			harness.Must(t, err)
			lines = append(lines, name+": "+string(text))
		}
		r.write(t, "wire.txt", joinLines(lines))
	}
	forEachRelease(t, record, func(t *testing.T, r release) {
		for _, line := range splitLines(r.read(t, "wire.txt")) {
			name, released, _ := strings.Cut(line, ": ")
			s, known := all[name]
			if !known {
				t.Fatalf("the sample %q is gone", name)
			}
			s.check(t, []byte(released))
			if written, err := s.write(); err != nil || !saysAllOf(written, []byte(released)) {
				t.Errorf("%s is now written as\n%s, %v\nand was released as\n%s", name, written, err, released)
			}
		}
	})
}

// saysAllOf lets an object gain fields, since readers ignore those that they do not know.
func saysAllOf(written, released []byte) bool {
	var have, want map[string]json.RawMessage
	if json.Unmarshal(released, &want) != nil || json.Unmarshal(written, &have) != nil {
		return string(written) == string(released)
	}
	for name, value := range want {
		if string(have[name]) != string(value) {
			return false
		}
	}
	return true
}
