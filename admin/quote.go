package admin

import (
	"strconv"
	"strings"
)

// quote marks off a user's text. Unlike %q, it adds no backslashes.
func quote(text string) string { return `"` + text + `"` }

func quoteAll(texts []string) string {
	quoted := make([]string, len(texts))
	for i, text := range texts {
		quoted[i] = quote(text)
	}
	return "[" + strings.Join(quoted, " ") + "]"
}

// plainQuotes makes an error of the engine show an operator's names as they were
// typed. The engine writes them with %q, which suits a log.
func plainQuotes(err error, names ...string) error {
	if err == nil {
		return nil
	}
	text := err.Error()
	for _, name := range names {
		text = strings.ReplaceAll(text, strconv.Quote(name), quote(name))
	}
	return &rewordedError{text, err}
}

type rewordedError struct {
	text  string
	cause error
}

func (e *rewordedError) Error() string { return e.text }
func (e *rewordedError) Unwrap() error { return e.cause }
