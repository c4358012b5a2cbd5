package console

import (
	"bytes"
	"encoding/json"
	"fmt"
	"html/template"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/humanize"
)

var functions = template.FuncMap{
	"stylesheet": func() template.CSS { return template.CSS(stylesheet) },
	"edition":    edition,
	"link":       link,
	"list":       func(words ...string) []string { return words },
	"count":      count,
	"figure":     figure,
	"plural":     humanize.Plural,
	"stamp":      humanize.Stamp,
	"ago":        ago,
	"span":       span,
	"seconds":    func(n int) string { return span(time.Duration(n) * time.Second) },
	"indent":     indent,
	"pick":       pickText,
	"markIcon":   markIcon,
	"waiting":    waitingText,
	"tone":       tone,
	"isSet":      func(id uuid.UUID) bool { return id != uuid.Nil },
	// The end of a UUIDv7 tells it from its neighbours; the start is only the time.
	"short": func(id uuid.UUID) string { return "…" + id.String()[28:] },
}

// sentence makes one of an error's text.
func sentence(text string) string {
	first, size := utf8.DecodeRuneInString(text)
	return string(unicode.ToUpper(first)) + strings.TrimSuffix(text[size:], ".") + "."
}

// count groups the digits of a number that is not negative.
func count(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", count(n/1000), n%1000)
}

// figure writes a measure in about three digits.
func figure(x float64) string {
	switch {
	case x >= 999_500:
		return fmt.Sprintf("%.3gM", x/1e6)
	case x >= 999.5:
		return fmt.Sprintf("%.3gk", x/1e3)
	case x >= 10:
		return fmt.Sprintf("%.3g", x)
	}
	return fmt.Sprintf("%.2g", x)
}

// span writes a length of time in its largest unit.
func span(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d >= 2*day:
		return fmt.Sprintf("%d days", d/day)
	case d >= 2*time.Hour:
		return fmt.Sprintf("%d h", d/time.Hour)
	case d >= 2*time.Minute:
		return fmt.Sprintf("%d min", d/time.Minute)
	}
	return fmt.Sprintf("%d s", d/time.Second)
}

func ago(t time.Time) string {
	switch d := time.Since(t); {
	case t.IsZero():
		return "never"
	case d <= -time.Second:
		return "in " + span(time.Until(t))
	case d < time.Second:
		return "just now"
	default:
		return span(d) + " ago"
	}
}

// indent lays JSON out, and keeps its numbers and the order of its keys. What is
// large or deeply nested stays as it is, as indenting could multiply its size.
func indent(data json.RawMessage) string {
	var laid bytes.Buffer
	if len(data) > 256<<10 || len(data)*depth(data) > 1<<20 || json.Indent(&laid, data, "", "  ") != nil {
		return string(data)
	}
	return laid.String()
}

func depth(data json.RawMessage) (deepest int) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	for level := 0; ; deepest = max(deepest, level) {
		switch token, err := decoder.Token(); {
		case err != nil:
			return deepest
		case token == json.Delim('['), token == json.Delim('{'):
			level++
		case token == json.Delim(']'), token == json.Delim('}'):
			level--
		}
	}
}

// tone returns the class that colours a kind of event, or a line of a saga's history.
func tone(what string) string {
	switch what {
	case "done", "applied", "completed", "settled":
		return "good"
	case "failed", "stuck", "timed out", "interrupted":
		return "bad"
	case "rejected", "turned round", "revoked", "skipped", "compensated", "waiting":
		return "warn"
	case "started", "sent", "retried", "operator", "led to":
		return "info"
	}
	return ""
}
