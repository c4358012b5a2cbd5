// Package sepa checks what goes into a SEPA credit transfer, and writes the
// file. Whatever its parsers accept, [Write] can write.
//
// A parser's error completes a sentence that begins with the field's name.
package sepa

import (
	"crypto/sha256"
	"encoding/base32"
	"errors"
	"fmt"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
	"golang.org/x/text/width"
)

// Lengths, counted after conversion.
const (
	maxID        = 35
	maxName      = 70
	maxReference = 140
)

func alphanumeric(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
}

func legal(r rune) bool { return alphanumeric(r) || strings.ContainsRune("/-?:().,'+ ", r) }

func illegal(r rune) bool { return !legal(r) }

// spellings has the Latin letters that are more than a plain one and an accent,
// and the signs that have a plain twin.
var spellings = map[rune]string{
	'ß': "ss", 'ẞ': "SS", 'æ': "ae", 'Æ': "AE", 'œ': "oe", 'Œ': "OE", 'ĳ': "ij", 'Ĳ': "IJ", 'þ': "th", 'Þ': "TH",
	'ø': "o", 'Ø': "O", 'ł': "l", 'Ł': "L", 'ŀ': "l", 'Ŀ': "L", 'đ': "d", 'Đ': "D", 'ð': "d", 'Ð': "D",
	'ħ': "h", 'Ħ': "H", 'ŧ': "t", 'Ŧ': "T", 'ŋ': "n", 'Ŋ': "N", 'ə': "e", 'Ə': "E", 'ı': "i", 'ª': "a", 'º': "o",
	'ﬀ': "ff", 'ﬁ': "fi", 'ﬂ': "fl", '&': "+", '€': "EUR", '…': "...", '·': ".",
	'‘': "'", '’': "'", '‚': "'", 'ʼ': "'", '`': "'", '´': "'", '"': "'", '“': "'", '”': "'", '„': "'", '«': "'", '»': "'",
	'‐': "-", '‑': "-", '–': "-", '—': "-", '−': "-",
}

// Name converts a person's or company's name to the SEPA character set.
func Name(text string) (string, error) {
	name, err := convert(text, maxName)
	if err == nil && !strings.ContainsFunc(name, alphanumeric) {
		err = errors.New("has no letter or digit")
	}
	return name, err
}

// Reference converts remittance text, which may be empty.
func Reference(text string) (string, error) { return convert(text, maxReference) }

// convert drops accents and evens out white space. It never drops a letter, and
// never cuts.
func convert(text string, limit int) (string, error) {
	var plain strings.Builder
	for _, r := range norm.NFD.String(width.Fold.String(text)) {
		switch spelling, known := spellings[r]; {
		case legal(r):
			plain.WriteRune(r)
		case known:
			plain.WriteString(spelling)
		case unicode.IsSpace(r):
			plain.WriteByte(' ')
		case accent(r), invisible(r):
		default:
			return "", fmt.Errorf("has %q, which SEPA cannot carry; use Latin letters, digits, spaces and / - ? : ( ) . , ' +", r)
		}
	}
	converted := strings.Join(strings.Fields(plain.String()), " ")
	if len(converted) > limit {
		return "", fmt.Errorf("has %d characters as the bank would get it, and the limit is %d", len(converted), limit)
	}
	return converted, nil
}

// accent reports whether r is in Unicode's Combining Diacritical Marks.
func accent(r rune) bool { return '\u0300' <= r && r <= '\u036f' }

// invisible reports what copying leaves in text, such as a zero-width space.
func invisible(r rune) bool { return unicode.Is(unicode.Cf, r) }

// EndToEndID returns the id under which a payment travels. That is its own, if
// banks can carry it. Otherwise it is the beginning, a plus sign, and 130 bits
// of a hash. An id with a plus sign is never kept, so the two kinds cannot meet.
func EndToEndID(paymentID string) string {
	const hashLength = 26
	awkward := func(r rune) bool { return illegal(r) || r == ' ' || r == '+' }
	if len(paymentID) <= maxID && !strings.ContainsFunc(paymentID, awkward) &&
		!strings.Contains("/"+paymentID+"/", "//") && !strings.EqualFold(paymentID, notProvided) {
		return paymentID
	}
	hint := strings.Map(func(r rune) rune {
		if alphanumeric(r) {
			return r
		}
		return '-'
	}, paymentID)
	hash := sha256.Sum256([]byte(paymentID))
	return fmt.Sprintf("%.*s+%.*s", maxID-1-hashLength, hint, hashLength, base32.StdEncoding.EncodeToString(hash[:]))
}
