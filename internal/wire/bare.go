package wire

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/amends/amends/message"
)

// bare is the format of hand-written peers: the payload's own fields plus ID
// and UpdateTime go out, and the integer comes back.
type bare struct{ consumer, messageType string }

// checkBare refuses a payload that the bare format cannot carry.
func checkBare(payload json.RawMessage) error {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(payload, &fields); err != nil || fields == nil {
		return fmt.Errorf("%w payload: the bare format takes only a JSON object", message.ErrInvalid)
	}
	for name := range fields {
		// Many readers match names in any case, and would take such a field
		// for the message's identity.
		if strings.EqualFold(name, "ID") || strings.EqualFold(name, "UpdateTime") {
			return fmt.Errorf("%w payload: the bare format keeps the field %q for itself", message.ErrInvalid, name)
		}
	}
	return nil
}

func (b bare) EncodeFrame(f Frame) ([]byte, error) {
	switch {
	case f.Revoked || !f.Deadline.IsZero():
		return nil, errors.New("the bare format cannot carry a revoke or a deadline")
	case f.Type != b.messageType:
		return nil, fmt.Errorf("the bare format carries only %q to this consumer", b.messageType)
	}
	if err := errors.Join(f.check(), checkBare(f.Data)); err != nil {
		return nil, err
	}
	object := bytes.TrimSpace(f.Data)
	frame := fmt.Appendf(nil, `{"ID":%s,`, f.Sequence)
	if fields := bytes.TrimSpace(object[1 : len(object)-1]); len(fields) > 0 {
		frame = append(append(frame, fields...), ',')
	}
	return fmt.Appendf(frame, `"UpdateTime":%q}`, f.Time.UTC().Format(time.RFC3339Nano)), nil
}

func (b bare) DecodeFrame(frame []byte) (Frame, error) {
	var j struct {
		ID         *int64
		UpdateTime any // whatever it is, the message counts
	}
	if err := unmarshal(frame, &j); err != nil {
		return Frame{}, err
	}
	if j.ID == nil {
		return Frame{}, errors.New("it has no ID")
	}
	f := Frame{
		Header: Header{ID: bareID(*j.ID), Consumer: b.consumer, Sequence: strconv.FormatInt(*j.ID, 10)},
		Type:   b.messageType, Time: bareTime(fmt.Sprint(j.UpdateTime)), Data: frame,
	}
	// The payload's limit does not apply: the frame is the payload and two fields more.
	if !utf8.Valid(frame) {
		return Frame{}, errors.New("it is not UTF-8")
	}
	return f, nil
}

func (bare) EncodeReply(r Reply) ([]byte, error) {
	if r.Verdict != message.Applied {
		return nil, nil
	}
	return []byte(r.Sequence), nil
}

// DecodeReply knows only the sequence: the sender finds the message by it.
func (b bare) DecodeReply(frame []byte) (Reply, error) {
	id, err := strconv.ParseInt(string(bytes.TrimSpace(frame)), 10, 64)
	if err != nil {
		return Reply{}, errors.New("it is not an integer")
	}
	return Reply{
		Header:  Header{ID: bareID(id), Consumer: b.consumer, Sequence: strconv.FormatInt(id, 10)},
		Outcome: Outcome{Verdict: message.Applied},
	}, nil
}

// bareID is the message id that a bare ID is deduplicated under: a UUIDv8
// whose last seven bytes and first byte hold the integer.
func bareID(id int64) uuid.UUID {
	var u uuid.UUID
	binary.BigEndian.PutUint64(u[8:], uint64(id))
	u[0], u[6], u[8] = u[8], 0x80, 0x80
	return u
}

// bareTime reads UpdateTime, as UTC where it has no zone. The time is only for
// people, since bare messages are never purged, so a bad one loses no message.
func bareTime(text string) time.Time {
	for _, zone := range []string{"", "Z"} {
		if t, err := time.Parse(time.RFC3339, text+zone); err == nil && !storable(t).IsZero() {
			return storable(t)
		}
	}
	return time.Unix(0, 0).UTC()
}
