package pg

import (
	"database/sql/driver"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/lib/pq"
	"golang.org/x/text/encoding/charmap"
)

// An encoding is a database's server_encoding.
//
// Migrating refuses a new database whose encoding lacks some characters, but an
// earlier release accepted it. There, a reason, an error or a result must not
// fail its statement, so each missing character is stored as \uXXXX. In JSON
// that is the same value. Names and keys are never changed.
type encoding string

// charmaps has the single-byte encodings. Of any other, only ASCII is relied on.
var charmaps = map[encoding]*charmap.Charmap{
	"LATIN1": charmap.ISO8859_1, "LATIN2": charmap.ISO8859_2, "LATIN3": charmap.ISO8859_3, "LATIN4": charmap.ISO8859_4,
	"LATIN5": charmap.ISO8859_9, "LATIN7": charmap.ISO8859_13, "LATIN9": charmap.ISO8859_15, "ISO_8859_5": charmap.ISO8859_5,
	"WIN1250": charmap.Windows1250, "WIN1251": charmap.Windows1251, "WIN1252": charmap.Windows1252, "KOI8R": charmap.KOI8R,
}

type (
	// FreeText is a parameter that holds free text, which may be escaped.
	FreeText string
	// FreeTexts is an array of [FreeText].
	FreeTexts pq.StringArray
	// freeJSON is a jsonb parameter whose strings are free text.
	freeJSON string
)

// Value implements driver.Valuer.
func (t FreeText) Value() (driver.Value, error) { return string(t), nil }
func (t freeJSON) Value() (driver.Value, error) { return string(t), nil }

// Value implements driver.Valuer.
func (t FreeTexts) Value() (driver.Value, error) { return pq.StringArray(t).Value() }

// A jsonParameter is a freeJSON that has yet to be encoded.
type jsonParameter interface{ encode() (freeJSON, error) }

// escapeArgs returns a statement's arguments with their free text escaped.
func (db *DB) escapeArgs(args []any) []any {
	e := db.encoding.Load()
	if e == nil || *e == "UTF8" {
		return args
	}
	args = slices.Clone(args)
	for i, arg := range args {
		if parameter, ok := arg.(jsonParameter); ok {
			if encoded, err := parameter.encode(); err == nil { // The driver reports a failure.
				arg = encoded
			}
		}
		switch arg := arg.(type) {
		case FreeText:
			args[i] = e.escape(string(arg), `\`)
		case FreeTexts:
			args[i] = Column(arg, func(text *string) string { return e.escape(*text, `\`) })
		case freeJSON:
			args[i] = e.escapeJSON(string(arg))
		}
	}
	return args
}

// encoderEscapes finds the characters beyond ASCII that encoding/json escapes.
// It also matches an escaped backslash, so as not to start in the middle of one.
var encoderEscapes = regexp.MustCompile(`\\(\\|u2028|u2029|ufffd)`)

// escapeJSON doubles the backslash, since jsonb itself decodes one level of
// escapes, and fails on a character that the encoding lacks.
func (e encoding) escapeJSON(document string) string {
	characters := map[string]string{`\\`: `\\`, `\u2028`: "\u2028", `\u2029`: "\u2029", `\ufffd`: "\ufffd"}
	return e.escape(encoderEscapes.ReplaceAllStringFunc(document, func(escape string) string { return characters[escape] }), `\\`)
}

func (e encoding) escape(text, backslash string) string {
	var escaped strings.Builder
	for _, r := range text {
		if e.has(r) {
			escaped.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&escaped, "%su%04x", backslash, unit)
		}
	}
	return escaped.String()
}

func (e encoding) has(r rune) bool {
	if r < utf8.RuneSelf || e == "SQL_ASCII" {
		return true
	}
	characters, known := charmaps[e]
	if known {
		_, known = characters.EncodeRune(r)
	}
	return known
}
