package web

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"
)

// MaxBodyBytes is the most that a request's body may hold.
const MaxBodyBytes = 64 << 10

// ErrTooLarge is the fault of a body that is over MaxBodyBytes.
var ErrTooLarge = fmt.Errorf("is over the limit of %d KiB", MaxBodyBytes>>10)

// A FieldError is a request's own fault. Sending it again cannot help.
type FieldError struct {
	// Field is a field's name, or "body". Err reads as the rest of the sentence.
	Field string
	Err   error
}

// Refuse returns a [*FieldError].
func Refuse(field string, reason error) error { return &FieldError{field, reason} }

func (e *FieldError) Error() string { return e.Field + " " + e.Err.Error() }
func (e *FieldError) Unwrap() error { return e.Err }

// ReadBody returns a request's body, or a [*FieldError].
func ReadBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, MaxBodyBytes))
	if _, large := errors.AsType[*http.MaxBytesError](err); large {
		return nil, Refuse("body", ErrTooLarge)
	}
	if err != nil {
		return nil, Refuse("body", fmt.Errorf("could not be read: %w", err))
	}
	return body, nil
}

// Fields returns the fields of a JSON object that are not null, by their names in
// lower case. It returns a [*FieldError] for what encoding/json would guess at: a
// field that is given twice or is not a known one, and bytes that are not UTF-8.
func Fields(body []byte, known ...string) (map[string]json.RawMessage, error) {
	dec, err := openObject(body)
	if err != nil {
		return nil, Refuse("body", err)
	}
	fields, seen := map[string]json.RawMessage{}, map[string]bool{}
	for dec.More() {
		var value json.RawMessage
		key, err := dec.Token()
		if err = errors.Join(err, dec.Decode(&value)); err != nil {
			return nil, Refuse("body", fmt.Errorf("is not valid JSON: %w", err))
		}
		name := strings.ToLower(fmt.Sprint(key))
		switch {
		case !slices.Contains(known, name):
			return nil, Refuse(fmt.Sprintf("%.40s", key), errors.New("is not a field; there are "+strings.Join(known, ", ")))
		case seen[name]:
			return nil, Refuse(name, errors.New("is given twice"))
		case string(value) != "null":
			fields[name] = value
		}
		seen[name] = true
	}
	return fields, nil
}

// openObject returns a decoder that stands before the object's first field.
func openObject(body []byte) (*json.Decoder, error) {
	body = bytes.TrimPrefix(body, []byte("\uFEFF"))
	switch {
	case len(body) > MaxBodyBytes:
		return nil, ErrTooLarge
	case !utf8.Valid(body):
		return nil, errors.New("is not UTF-8")
	}
	if err := json.Unmarshal(body, new(json.RawMessage)); err != nil {
		return nil, fmt.Errorf("is not valid JSON: %w", err)
	}
	dec := json.NewDecoder(bytes.NewReader(body))
	if token, err := dec.Token(); err != nil || token != json.Delim('{') {
		return nil, errors.New("must be a JSON object")
	}
	return dec, nil
}
