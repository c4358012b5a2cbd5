// Package escape keeps users' text from controlling a terminal, or reordering the
// text around it.
package escape

import (
	"bytes"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

// Line escapes control characters and bidirectional controls. It escapes line ends too, so
// that text cannot pose as another line of output.
func Line(text string) string { return escape(text, "") }

// Page is Line for text that may keep its line ends and tabs.
func Page(text string) string { return escape(strings.ReplaceAll(text, "\r\n", "\n"), "\n\t") }

func escape(text, allowed string) string {
	var b strings.Builder
	b.Grow(len(text))
	for _, r := range text {
		isControl := unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.Is(unicode.Bidi_Control, r)
		if isControl && !strings.ContainsRune(allowed, r) {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// JSON returns a writer that escapes the control characters from U+0080 to U+009F,
// which encoders leave as they are and a terminal may obey. They can stand only in
// a string, so the JSON means the same. Each write must hold whole characters.
func JSON(w io.Writer) io.Writer { return jsonWriter{w} }

type jsonWriter struct{ to io.Writer }

// In UTF-8, each such character is this byte and then its own number.
const lead = 0xc2

var control = regexp.MustCompile(`[\x{80}-\x{9f}]`)

func (w jsonWriter) Write(text []byte) (int, error) {
	if bytes.IndexByte(text, lead) < 0 {
		return w.to.Write(text)
	}
	escaped := control.ReplaceAllFunc(text, func(c []byte) []byte { return fmt.Appendf(nil, `\u%04x`, c[1]) })
	if _, err := w.to.Write(escaped); err != nil {
		return 0, err
	}
	return len(text), nil
}
