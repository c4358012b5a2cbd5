package sepa

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"golang.org/x/text/width"
)

// ibanLengths has the countries of the European Economic Area.
var ibanLengths = map[string]int{
	"AT": 20, "BE": 16, "BG": 22, "CY": 28, "CZ": 24, "DE": 22, "DK": 18, "EE": 20, "ES": 24, "FI": 18,
	"FR": 27, "GR": 27, "HR": 21, "HU": 28, "IE": 22, "IS": 26, "IT": 27, "LI": 21, "LT": 20, "LU": 20,
	"LV": 21, "MT": 31, "NL": 18, "NO": 15, "PL": 28, "PT": 25, "RO": 24, "SE": 24, "SI": 19, "SK": 24,
}

var (
	ibanShape = regexp.MustCompile(`^[A-Z]{2}[0-9]{2}[A-Z0-9]+$`)
	bicShape  = regexp.MustCompile(`^[A-Z0-9]{4}[A-Z]{2}[A-Z0-9]{2}([A-Z0-9]{3})?$`)
)

// compact undoes the grouping and the lower case in which people write codes.
func compact(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r), invisible(r), r == '-':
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
	switch length, inside := ibanLengths[country]; {
	case !inside:
		return "", fmt.Errorf("is from %s, outside the EEA; banks need postal addresses for that, and payouts does not take them", country)
	case len(iban) != length:
		return "", fmt.Errorf("has %d characters, and one from %s has %d", len(iban), country, length)
	// 00, 01 and 99 can leave the right remainder, but are never issued.
	case mod97(iban[4:]+iban[:4]) != 1 || check < "02" || check > "98":
		return "", errors.New("does not match its check digits; look for a typing error")
	}
	return iban, nil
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

// BIC checks the form of a bank's code, which may be empty. SEPA's word for none
// happens to have that form, but names no bank.
func BIC(text string) (string, error) {
	bic := compact(text)
	if bic == notProvided {
		return "", nil
	}
	if bic != "" && !bicShape.MatchString(bic) {
		return "", fmt.Errorf("must be 8 or 11 letters and digits, such as COBADEFFXXX, not %.40q", text)
	}
	return bic, nil
}
