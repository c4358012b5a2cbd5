package sepa

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/width"
)

// An accountPart is a run of characters in the national part of an IBAN.
type accountPart struct {
	length int
	// kind is digits, letters or either.
	kind string
}

const (
	digits  = "digit"
	letters = "letter"
	either  = "letter or digit"
)

// accountFormats has the countries of the European Economic Area, each with what
// follows the check digits, as the IBAN registry gives it.
var accountFormats = map[string][]accountPart{
	"AT": {{16, digits}},
	"BE": {{12, digits}},
	"BG": {{4, letters}, {6, digits}, {8, either}},
	"CY": {{8, digits}, {16, either}},
	"CZ": {{20, digits}},
	"DE": {{18, digits}},
	"DK": {{14, digits}},
	"EE": {{16, digits}},
	"ES": {{20, digits}},
	"FI": {{14, digits}},
	"FR": {{10, digits}, {11, either}, {2, digits}},
	"GR": {{7, digits}, {16, either}},
	"HR": {{17, digits}},
	"HU": {{24, digits}},
	"IE": {{4, letters}, {14, digits}},
	"IS": {{22, digits}},
	"IT": {{1, letters}, {10, digits}, {12, either}},
	"LI": {{5, digits}, {12, either}},
	"LT": {{16, digits}},
	"LU": {{3, digits}, {13, either}},
	"LV": {{4, letters}, {13, either}},
	"MT": {{4, letters}, {5, digits}, {18, either}},
	"NL": {{4, letters}, {10, digits}},
	"NO": {{11, digits}},
	"PL": {{24, digits}},
	"PT": {{21, digits}},
	"RO": {{4, letters}, {16, either}},
	"SE": {{20, digits}},
	"SI": {{15, digits}},
	"SK": {{20, digits}},
}

// euRegions are the parts of the EU that have a country code of their own in a
// BIC: Åland, French Guiana, Guadeloupe, Saint Martin, Martinique, Réunion and
// Mayotte. New Caledonia and others also use French IBANs, but are outside the EEA.
var euRegions = []string{"AX", "GF", "GP", "MF", "MQ", "RE", "YT"}

func outsideEEA(country string) error {
	return fmt.Errorf("is from %s, outside the EEA; banks need postal addresses for that, and payouts does not take them", country)
}

var (
	ibanShape = regexp.MustCompile(`^[A-Z]{2}[0-9]{2}[A-Z0-9]+$`)
	bicShape  = regexp.MustCompile(`^[A-Z0-9]{4}[A-Z]{2}[A-Z0-9]{2}([A-Z0-9]{3})?$`)
)

// compact undoes the grouping and the lower case in which people write codes.
func compact(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r), invisible(r), unicode.Is(unicode.Pd, r), r == '.':
			return -1
		case 'a' <= r && r <= 'z':
			return unicode.ToUpper(r)
		}
		return r
	}, width.Fold.String(text))
}

// IBAN checks an IBAN, and returns its electronic form.
func IBAN(text string) (string, error) {
	iban := strings.TrimPrefix(strings.TrimPrefix(compact(text), "IBAN"), ":")
	if !ibanShape.MatchString(iban) {
		return "", errors.New("must be a country, two check digits and an account, such as DE89 3704 0044 0532 0130 00")
	}
	country, check := iban[:2], iban[2:4]
	format, inside := accountFormats[country]
	if !inside {
		return "", outsideEEA(country)
	}
	if err := checkFormat(iban, format); err != nil {
		return "", err
	}
	// 00, 01 and 99 can leave the right remainder, but are never issued.
	if mod97(iban[4:]+iban[:4]) != 1 || check < "02" || check > "98" {
		return "", errors.New("does not match its check digits; look for a typing error")
	}
	return iban, nil
}

// checkFormat takes an IBAN that has only capital letters and digits.
func checkFormat(iban string, format []accountPart) error {
	var kinds []string
	for _, part := range format {
		kinds = append(kinds, slices.Repeat([]string{part.kind}, part.length)...)
	}
	country, account := iban[:2], iban[4:]
	if len(account) != len(kinds) {
		return fmt.Errorf("has %d characters, and one from %s has %d", len(iban), country, 4+len(kinds))
	}
	for i, r := range account {
		if kinds[i] != either && unicode.IsDigit(r) != (kinds[i] == digits) {
			return fmt.Errorf("has %q as character %d, where one from %s has a %s", r, 5+i, country, kinds[i])
		}
	}
	return nil
}

// mod97 reads A as 10, B as 11 and so on.
func mod97(code string) (remainder rune) {
	for _, r := range code {
		if r <= '9' {
			remainder = (remainder*10 + r - '0') % 97
		} else {
			remainder = (remainder*100 + r - 'A' + 10) % 97
		}
	}
	return remainder
}

// BIC checks the form and country of a bank's code, which may be empty. SEPA's
// word for none happens to have that form, but names no bank.
func BIC(text string) (string, error) {
	bic := compact(text)
	if bic == "" || bic == notProvided {
		return "", nil
	}
	if !bicShape.MatchString(bic) {
		return "", fmt.Errorf("must be 8 or 11 letters and digits, such as COBADEFFXXX, not %.40q", text)
	}
	if country := bic[4:6]; accountFormats[country] == nil && !slices.Contains(euRegions, country) {
		return "", outsideEEA(country)
	}
	return bic, nil
}
