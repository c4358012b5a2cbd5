package oncall

import (
	"regexp"
	"strings"
	"time"
)

var plainWord = regexp.MustCompile(`^[\w@+:,./-]+$`)

// shellWord quotes a user's text, so that a suggested command is safe to paste.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// Stamp writes a time to the second, in UTC, and the zero time as "".
func Stamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}
