package settings

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// minTokenLength is in characters. A shorter token could be guessed.
const minTokenLength = 16

// A Token is a secret that opens the console or an API.
type Token string

// Decode implements envconfig.Decoder.
func (t *Token) Decode(text string) error {
	if !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl) {
		return errors.New("want one line of UTF-8 text, which a header and a form can carry")
	}
	if utf8.RuneCountInString(text) < minTokenLength {
		return fmt.Errorf("too short; want %d characters or more, such as from openssl rand -hex 16", minTokenLength)
	}
	*t = Token(text)
	return nil
}
