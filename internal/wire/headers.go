package wire

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/amends/amends/message"
)

// Headers are a message's headers as the text of a JSON object, or "" for none.
// A frame carries that text as a string, since a CloudEvents attribute is a scalar.
type Headers string

var headerName = regexp.MustCompile(`^[A-Za-z0-9_.-]+$`)

// EncodeHeaders refuses headers that are malformed or past their limits.
func EncodeHeaders(headers map[string]string) (Headers, error) {
	if len(headers) == 0 {
		return "", nil
	}
	if err := CheckHeaders(headers); err != nil {
		return "", err
	}
	text, err := marshal(headers)
	return Headers(text), err
}

// CheckHeaders applies the same rules as the SQL function amends.checked_headers.
func CheckHeaders(headers map[string]string) error {
	size := 0
	for name, value := range headers {
		switch {
		case !headerName.MatchString(name):
			return fmt.Errorf("%w header name %.64q: use ASCII letters, digits, '-', '_' and '.'", message.ErrInvalid, name)
		case !utf8.ValidString(value) || strings.ContainsFunc(value, unicode.IsControl):
			return fmt.Errorf("%w header %.64q: its value must be UTF-8 with no control characters", message.ErrInvalid, name)
		}
		size += len(name) + len(value)
	}
	switch {
	case len(headers) > message.MaxHeaders:
		return fmt.Errorf("%w headers: there are %d, and the limit is %d", message.ErrInvalid, len(headers), message.MaxHeaders)
	case size > message.MaxHeaderBytes:
		return fmt.Errorf("%w headers: their names and values have %d bytes, and the limit is %d", message.ErrInvalid, size, message.MaxHeaderBytes)
	}
	return nil
}

// Map returns the headers. It returns nil if they do not decode, as only in a row
// that was written by hand.
func (h Headers) Map() map[string]string {
	headers, _ := h.decode()
	return headers
}

// Context returns ctx with exactly these headers.
func (h Headers) Context(ctx context.Context) context.Context {
	return message.WithHeaders(ctx, h.Map())
}

func (h Headers) decode() (map[string]string, error) {
	if h == "" {
		return nil, nil
	}
	var headers map[string]string
	if json.Unmarshal([]byte(h), &headers) != nil {
		return nil, fmt.Errorf("%w headers: they must be a JSON object of strings", message.ErrInvalid)
	}
	return headers, nil
}

func (h Headers) check() error {
	headers, err := h.decode()
	if err != nil {
		return err
	}
	return CheckHeaders(headers)
}
