package shop

import (
	"regexp"
	"strings"
)

// An Idempotency-Key has two spellings: "k1", a structured-field string as the
// IETF draft asks, and the bare k1 that most clients send.

var (
	// The content must not start with a quote, so that no bare key is also the
	// quoted form of another.
	quotedShape    = regexp.MustCompile(`^"((?:(?:[^"\\]|\\\\)(?:[^"\\]|\\["\\])*)?)"$`)
	unescape       = strings.NewReplacer(`\"`, `"`, `\\`, `\`)
	escapeSequence = strings.NewReplacer(`"`, `\"`, `\`, `\\`)
)

// bareKey returns a key without its quotes. Any other text is returned as it is.
func bareKey(key string) string {
	if parts := quotedShape.FindStringSubmatch(key); parts != nil {
		return unescape.Replace(parts[1])
	}
	return key
}

// quotedKey returns a key in quotes, whichever way it is spelt.
func quotedKey(key string) string {
	if strings.HasPrefix(key, `"`) {
		return key
	}
	return `"` + escapeSequence.Replace(key) + `"`
}
