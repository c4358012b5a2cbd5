package wire

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/message"
)

const specVersion = "1.0"

// cloudEvents is the default format.
type cloudEvents struct{}

type jsonHeader struct {
	ID       uuid.UUID `json:"id"`
	Source   urn       `json:"source"`
	Consumer string    `json:"consumer"`
	Sequence string    `json:"sequence"`
	Attempt  int32     `json:"attempt"`
}

type jsonFrame struct {
	SpecVersion string `json:"specversion"`
	jsonHeader
	Type          string          `json:"type"`
	Time          time.Time       `json:"time"`
	Key           string          `json:"partitionkey,omitempty"`
	CorrelationID string          `json:"correlationid,omitempty"`
	Traceparent   string          `json:"traceparent,omitempty"`
	Headers       Headers         `json:"headers,omitempty"`
	Deadline      time.Time       `json:"expirytime,omitzero"`
	Revoked       bool            `json:"revoked,omitempty"`
	Oldest        time.Time       `json:"oldest,omitzero"`
	Recipient     urn             `json:"recipient,omitzero"`
	Pairing       bool            `json:"pairing,omitempty"`
	Data          json.RawMessage `json:"data"`
}

type jsonReply struct {
	jsonHeader
	jsonRetry
	Responder urn             `json:"responder,omitzero"`
	Verdict   message.Verdict `json:"verdict,omitempty"`
	Result    json.RawMessage `json:"result,omitempty"`
	Reason    string          `json:"reason,omitempty"`
	Error     *string         `json:"error,omitempty"`
	Dead      bool            `json:"dead,omitempty"`
	// Code is raw, so that a code of any JSON type cannot make a reply unreadable.
	Code    json.RawMessage `json:"code,omitempty"`
	Holding []uuid.UUID     `json:"holding,omitempty"`
	Room    *int32          `json:"room,omitempty"`
}

// urn is a UUID that is written as urn:uuid:….
type urn struct{ uuid.UUID }

func (cloudEvents) EncodeFrame(f Frame) ([]byte, error) {
	if err := f.check(); err != nil {
		return nil, err
	}
	o := newObject(512 + len(f.Headers) + len(f.Data))
	o.text("specversion", specVersion)
	o.header(f.Header)
	o.text("type", f.Type)
	o.time("time", f.Time)
	o.optionalText("partitionkey", f.Key)
	o.optionalText("correlationid", f.CorrelationID)
	o.optionalText("traceparent", f.Traceparent)
	o.optionalText("headers", string(f.Headers))
	o.time("expirytime", storable(f.Deadline))
	o.flag("revoked", f.Revoked)
	o.time("oldest", storable(f.Oldest))
	o.urn("recipient", f.Database)
	o.flag("pairing", f.Pairing)
	if len(f.Data) == 0 {
		f.Data = json.RawMessage("null")
	}
	o.raw("data", f.Data)
	return o.end(), nil
}

func (cloudEvents) DecodeFrame(frame []byte) (Frame, error) {
	var j jsonFrame
	if err := unmarshal(frame, &j); err != nil {
		return Frame{}, err
	}
	if j.SpecVersion != specVersion {
		return Frame{}, errors.New(`its specversion is not "1.0"`)
	}
	f := Frame{
		Header: j.header(j.Recipient), Pairing: j.Pairing,
		Type: j.Type, Time: storable(j.Time), Key: j.Key, CorrelationID: j.CorrelationID, Traceparent: j.Traceparent,
		Deadline: storable(j.Deadline), Revoked: j.Revoked, Oldest: storable(j.Oldest), Headers: j.Headers, Data: j.Data,
	}
	if f.Data == nil {
		f.Data = json.RawMessage("null")
	}
	return f, f.check()
}

func (cloudEvents) EncodeReply(r Reply) ([]byte, error) {
	o := newObject(320 + len(r.Result) + len(r.Reason) + len(r.Error))
	o.header(r.Header)
	o.urn("responder", r.Database)
	o.optionalText("verdict", string(r.Verdict))
	o.raw("result", r.Result)
	o.optionalText("reason", r.Reason)
	switch {
	case r.Holding != nil:
		ids, err := json.Marshal(r.Holding.IDs)
		if err != nil {
			return nil, err
		}
		o.raw("holding", ids)
		o.number("room", r.Holding.Room)
	case r.Verdict == "" && !r.Declined:
		o.text("error", r.Error)
		o.retry(r.Outcome)
	}
	o.flag("dead", r.Dead)
	o.optionalText("code", string(r.Code))
	return o.end(), nil
}

func (cloudEvents) DecodeReply(frame []byte) (Reply, error) {
	var j jsonReply
	if err := unmarshal(frame, &j); err != nil {
		return Reply{}, err
	}
	r := Reply{Header: j.header(j.Responder), Outcome: Outcome{Verdict: j.Verdict}}
	switch {
	case j.Verdict == message.Applied:
		if string(j.Result) != "null" {
			r.Result = j.Result
		}
	case j.Verdict == message.Rejected:
		r.Reason = Clean(j.Reason)
	case j.Verdict == "" && j.Error != nil:
		r.Error, r.Dead, r.Code = Clean(*j.Error), j.Dead, knownCode(j.Code)
		r.RetryAfter, r.Policy = j.decode()
	case j.Verdict == "" && len(j.Holding) > 0:
		r.Holding = &Holding{IDs: j.Holding[:min(len(j.Holding), MaxHolding)], Room: MaxHolding}
		if j.Room != nil {
			r.Holding.Room = min(int(*j.Room), MaxHolding)
		}
	case j.Verdict == "" && r.Database != uuid.Nil:
		r.Declined = true
	default:
		return Reply{}, errors.New("it has neither a known verdict nor an error")
	}
	return r, cmp.Or(r.check(), checkJSON("result", r.Result))
}

// knownCode returns the code in a reply, or "" if this release does not know it.
func knownCode(raw json.RawMessage) Code {
	var code Code
	if json.Unmarshal(raw, &code) == nil && (code == BelowHorizon || code == KilledProcess) {
		return code
	}
	return ""
}

func (j jsonHeader) header(database urn) Header {
	return Header{j.ID, j.Source.UUID, j.Consumer, j.Sequence, int(j.Attempt), database.UUID}
}

func (h Header) check() error {
	if h.ID == uuid.Nil || h.Source == uuid.Nil {
		return fmt.Errorf("%w id or source: it is missing or the nil UUID", message.ErrInvalid)
	}
	return cmp.Or(CheckName("consumer", h.Consumer), CheckOptionalName("sequence", h.Sequence))
}

func (f Frame) check() error {
	if storable(f.Time).IsZero() {
		return fmt.Errorf("%w time: it is missing or out of range", message.ErrInvalid)
	}
	return cmp.Or(
		f.Header.check(),
		CheckName("type", f.Type),
		CheckOptionalName("key", f.Key),
		CheckOptionalName("correlation id", f.CorrelationID),
		CheckOptionalName("traceparent", f.Traceparent),
		f.Headers.check(),
		checkJSON("payload", f.Data),
	)
}
