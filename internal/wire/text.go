package wire

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/amends/amends/message"
)

const (
	// maxTextBytes limits a stored reason or error.
	maxTextBytes = 4096
	// maxDepth limits the nesting of a payload or result. encoding/json reads
	// one level more, which the frame around it takes.
	maxDepth = 9999
)

// CheckName refuses a name that is empty, too long, or not text that
// PostgreSQL can store. what says which name it is.
func CheckName(what, name string) error {
	if name == "" {
		return fmt.Errorf("%w %s: it is empty", message.ErrInvalid, what)
	}
	return CheckOptionalName(what, name)
}

// CheckOptionalName is CheckName for a name that may be empty.
func CheckOptionalName(what, name string) error {
	switch {
	case len(name) > message.MaxNameBytes:
		return fmt.Errorf("%w %s: it has %d bytes, and the limit is %d", message.ErrInvalid, what, len(name), message.MaxNameBytes)
	case !utf8.ValidString(name) || strings.ContainsRune(name, 0):
		return fmt.Errorf("%w %s %q: it must be UTF-8 with no NUL", message.ErrInvalid, what, name)
	}
	return nil
}

// CheckTime refuses a time, other than the zero one, that a frame cannot carry.
func CheckTime(what string, t time.Time) error {
	if !t.IsZero() && storable(t).IsZero() {
		return fmt.Errorf("%w %s: the year must be from 1 to 9999", message.ErrInvalid, what)
	}
	return nil
}

// Marshal returns a payload or result as JSON that is within the limit.
func Marshal(what string, value any) (json.RawMessage, error) {
	data, err := marshal(value)
	if err != nil {
		return nil, fmt.Errorf("%w %s: %w", message.ErrInvalid, what, err)
	}
	return data, checkJSON(what, data)
}

// checkJSON adds to what encoding/json checks, which accepts invalid UTF-8.
func checkJSON(what string, data json.RawMessage) error {
	switch {
	case len(data) > message.MaxPayloadBytes:
		return TooLarge(what, len(data))
	case !utf8.Valid(data):
		return fmt.Errorf("%w %s: it is not UTF-8", message.ErrInvalid, what)
	case tooDeep(data):
		return fmt.Errorf("%w %s: it is nested deeper than the limit of %d levels", message.ErrInvalid, what, maxDepth)
	}
	return nil
}

func tooDeep(data json.RawMessage) bool {
	brackets := bytes.Count(data, []byte("[")) + bytes.Count(data, []byte("{"))
	return brackets > maxDepth && !json.Valid(fmt.Appendf(nil, "[%s]", data))
}

// TooLarge returns the error for a payload or result of the given size.
func TooLarge(what string, size int) error {
	return fmt.Errorf("%w %s: it has %d bytes, and the limit is %d (1 MiB)", message.ErrInvalid, what, size, message.MaxPayloadBytes)
}

// marshal leaves <, > and & alone: escaping would grow a payload sixfold
// after its size was checked.
func marshal(value any) ([]byte, error) {
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(value); err != nil {
		return nil, err
	}
	return bytes.TrimSuffix(buf.Bytes(), []byte("\n")), nil
}

// Clean turns any bytes into bounded text that PostgreSQL can store. Cleaning
// twice changes nothing, so both sides keep the same reason.
func Clean(text string) string {
	const replacement, cut = "\uFFFD", "…"
	text = text[:min(len(text), 2*maxTextBytes)]
	text = strings.ToValidUTF8(strings.ReplaceAll(text, "\x00", replacement), replacement)
	if len(text) > maxTextBytes {
		text = strings.ToValidUTF8(text[:maxTextBytes-len(cut)], "") + cut
	}
	return text
}

// Unmarshal decodes a payload or result. An absent one leaves into as it is.
func Unmarshal[T any](what string, data json.RawMessage, into *T) error {
	if len(data) == 0 {
		return nil
	}
	if err := json.Unmarshal(data, into); err != nil {
		// The error is flattened, so that a decoder's is never taken for a
		// rejection or an outage.
		return fmt.Errorf("the %s does not decode: %s", what, err.Error())
	}
	return nil
}
