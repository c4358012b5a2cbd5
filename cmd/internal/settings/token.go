package settings

import (
	"errors"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A Token is a secret that opens the console.
type Token string

// Decode implements envconfig.Decoder.
func (t *Token) Decode(text string) error {
	if !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl) {
		return errors.New("want one line of UTF-8 text, which a header and a form can carry")
	}
	*t = Token(text)
	return nil
}
