package payouts

import (
	"errors"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/amends/amends/internal/cli/web"
)

var errIDTaken = errors.New("was first used for a different payment; give each payment an id of its own")

// A form is a request's fields as text, and the first fault found in them.
type form struct {
	values map[string]string
	err    error
}

func (f *form) refuse(field string, reason error) {
	if f.err == nil && reason != nil {
		f.err = web.Refuse(field, reason)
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

// readForm reads a JSON object that has only these fields. A number keeps its own
// digits, so that an amount is never a float.
func readForm(body []byte, known ...string) *form {
	fields, err := web.Fields(body, known...)
	f := &form{values: map[string]string{}, err: err}
	for _, field := range known {
		var text string
		switch value := fields[field]; {
		case value == nil, json.Unmarshal(value, &text) == nil:
		case (field == "amount" || field == "sequence") && value.Kind() == '0':
			text = string(value)
		default:
			f.refuse(field, errors.New("must be a string"))
		}
		f.values[field] = text
	}
	return f
}
