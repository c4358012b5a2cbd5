package payouts

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

const maxBodyBytes = 64 << 10

// A refusal is a request's own fault. Sending it again cannot help.
type refusal struct {
	field  string
	reason error
}

func (r *refusal) Error() string { return r.field + " " + r.reason.Error() }
func (r *refusal) Unwrap() error { return r.reason }

var (
	errTooLarge = fmt.Errorf("is over the limit of %d KiB", maxBodyBytes>>10)
	errIDTaken  = errors.New("was first used for a different payment; give each payment an id of its own")
)

// A form is a request's fields as text, and the first fault found in them.
type form struct {
	values map[string]string
	err    error
}

func (f *form) refuse(field string, reason error) {
	if f.err == nil && reason != nil {
		f.err = &refusal{field, reason}
	}
}

// optional parses a field, unless it is absent or blank.
func optional[T any](f *form, field string, parse func(string) (T, error)) (value T) {
	if text := f.values[field]; strings.TrimSpace(text) != "" {
		var err error
		value, err = parse(text)
		f.refuse(field, err)
	}
	return value
}

func required[T any](f *form, field string, parse func(string) (T, error)) T {
	if strings.TrimSpace(f.values[field]) == "" {
		f.refuse(field, errors.New("is missing"))
	}
	return optional(f, field, parse)
}

// readForm reads a JSON object. It refuses a field that is misspelt or given
// twice, where encoding/json would guess.
func readForm(body []byte, fields ...string) *form {
	f := &form{values: map[string]string{}}
	dec, err := openObject(body)
	for f.refuse("body", err); f.err == nil && dec.More(); {
		var value any
		key, err := dec.Token()
		f.refuse("body", errors.Join(err, dec.Decode(&value)))
		field := strings.ToLower(fmt.Sprint(key))
		if _, twice := f.values[field]; twice {
			f.refuse(field, errors.New("is given twice"))
		}
		if !slices.Contains(fields, field) {
			f.refuse(fmt.Sprintf("%.40s", key), errors.New("is not a field; there are "+strings.Join(fields, ", ")))
		}
		f.set(field, value)
	}
	return f
}

func openObject(body []byte) (*json.Decoder, error) {
	body = bytes.TrimPrefix(body, []byte("\uFEFF"))
	switch {
	case len(body) > maxBodyBytes:
		return nil, errTooLarge
	case !utf8.Valid(body):
		return nil, errors.New("is not UTF-8")
	}
	if err := json.Unmarshal(body, new(json.RawMessage)); err != nil {
		return nil, fmt.Errorf("is not valid JSON: %w", err)
	}
	dec := json.NewDecoder(bytes.NewReader(body))
	dec.UseNumber()
	if token, err := dec.Token(); err != nil || token != json.Delim('{') {
		return nil, errors.New("must be a JSON object")
	}
	return dec, nil
}

// set keeps a number's own digits, so that an amount is never a float.
func (f *form) set(field string, value any) {
	_, number := value.(json.Number)
	switch _, text := value.(string); {
	case value == nil:
		f.values[field] = ""
	case text, number && (field == "amount" || field == "sequence"):
		f.values[field] = fmt.Sprint(value)
	default:
		f.refuse(field, errors.New("must be a string"))
	}
}
