package web

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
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
// lower case. It returns a [*FieldError] for a field that is given twice or is not
// a known one, and for text that is not valid Unicode.
func Fields(body []byte, known ...string) (map[string]jsontext.Value, error) {
	object, err := decodeObject(bytes.TrimPrefix(body, []byte("\uFEFF")))
	if err != nil {
		return nil, err
	}
	fields := map[string]jsontext.Value{}
	for _, key := range slices.Sorted(maps.Keys(object)) {
		name := strings.ToLower(key)
		switch {
		case !slices.Contains(known, name):
			return nil, Refuse(fmt.Sprintf("%.40s", key), errors.New("is not a field; there are "+strings.Join(known, ", ")))
		case fields[name] != nil:
			return nil, Refuse(name, errGivenTwice)
		}
		fields[name] = object[key]
	}
	maps.DeleteFunc(fields, func(_ string, value jsontext.Value) bool { return value.Kind() == 'n' })
	return fields, nil
}

var errGivenTwice = errors.New("is given twice")

func decodeObject(body []byte) (object map[string]jsontext.Value, err error) {
	switch {
	case len(body) > MaxBodyBytes:
		return nil, Refuse("body", ErrTooLarge)
	case !utf8.Valid(body):
		return nil, Refuse("body", errors.New("is not UTF-8"))
	}
	err = json.Unmarshal(body, &object)
	syntax, malformed := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case malformed && errors.Is(err, jsontext.ErrDuplicateName):
		return nil, Refuse(fmt.Sprintf("%.40s", syntax.JSONPointer.LastToken()), errGivenTwice)
	case malformed:
		return nil, Refuse("body", fmt.Errorf("is not valid JSON at byte %d: %w", syntax.ByteOffset+1, syntax.Err))
	case err != nil || object == nil:
		return nil, Refuse("body", errors.New("must be a JSON object"))
	}
	return object, nil
}
