package program

import (
	"strconv"
	"strings"
	"unicode"
)

// Printable escapes the control characters in s, so that text from elsewhere
// can neither steer a terminal nor pose as another line of output.
func Printable(s string) string {
	var b strings.Builder
	for _, r := range s {
		if unicode.IsControl(r) {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}
