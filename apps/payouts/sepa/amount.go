package sepa

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// Euro is the only currency of SEPA.
const Euro = "EUR"

// Currency accepts the euro.
func Currency(text string) (string, error) {
	if !strings.EqualFold(strings.TrimSpace(text), Euro) {
		return "", fmt.Errorf("must be EUR, the only one that a SEPA transfer carries, not %.40q", text)
	}
	return Euro, nil
}

// Cents is an exact amount of euros. As text it has two decimals.
type Cents int64

const maxAmount Cents = 999_999_999_99

var amountShape = regexp.MustCompile(`^(-?[0-9]+)(?:\.([0-9]+))?$`)

// Amount reads the amount of one payment. A third decimal is refused even if it
// is zero, since 1.000 is a thousand to many people.
func Amount(text string) (Cents, error) {
	parts := amountShape.FindStringSubmatch(strings.TrimSpace(text))
	if parts == nil {
		return 0, fmt.Errorf("must be plain digits with a decimal point, such as 1526.80, not %.40q", text)
	}
	euros, decimals := parts[1], parts[2]
	if len(decimals) > 2 {
		return 0, fmt.Errorf("has more than two decimals, and is never rounded: %.40q", text)
	}
	n, err := strconv.ParseInt(euros+(decimals + "00")[:2], 10, 64)
	if err != nil || n < 1 || Cents(n) > maxAmount {
		return 0, fmt.Errorf("must be from 0.01 to %s, not %.40q", maxAmount, text)
	}
	return Cents(n), nil
}

func (c Cents) String() string { return fmt.Sprintf("%d.%02d", c/100, c%100) }

// MarshalText keeps an amount out of JSON's numbers, which many read as floats.
func (c Cents) MarshalText() ([]byte, error) { return []byte(c.String()), nil }
