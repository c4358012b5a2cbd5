package shop

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"

	"github.com/amends/amends/internal/cli/web"
)

const (
	// maxProductBytes keeps a name well inside what an index entry can hold.
	maxProductBytes = 1024
	// maxAmount is the most that JSON carries exactly in every language. It
	// also leaves room in a bigint to restock on top of the largest stock.
	maxAmount = 1<<53 - 1
)

// parseOrder reads the body of POST /orders. Each error names its field.
func parseOrder(body []byte) (order Order, err error) {
	fields, err := web.Fields(body, "product", "amount", "customer")
	if err != nil {
		return order, err
	}
	for _, name := range []string{"product", "amount"} {
		if fields[name] == nil {
			return order, fmt.Errorf("%s is missing", name)
		}
	}
	if json.Unmarshal(fields["product"], &order.Product) != nil {
		return order, errors.New("product must be a string")
	}
	if err := checkProduct(order.Product); err != nil {
		return order, err
	}
	if order.Amount, err = parseAmount(string(fields["amount"]), 1); err != nil {
		return order, err
	}
	if fields["customer"] != nil {
		order.Customer, err = parseCustomer(string(fields["customer"]))
	}
	return order, err
}

func checkProduct(name string) error {
	if strings.TrimSpace(name) == "" {
		return errors.New("product is empty")
	}
	return checkText("product", name, maxProductBytes)
}

// checkText refuses what PostgreSQL cannot store as text.
func checkText(field, text string, limit int) error {
	switch {
	case len(text) > limit:
		return fmt.Errorf("%s is %d bytes long; the limit is %d", field, len(text), limit)
	case !utf8.ValidString(text):
		return fmt.Errorf("%s is not UTF-8", field)
	case strings.ContainsRune(text, 0):
		return fmt.Errorf("%s holds a NUL character", field)
	}
	return nil
}

func parseAmount(text string, least int64) (int64, error) {
	return parseWhole("amount", text, least, maxAmount)
}

func parseCustomer(text string) (*int64, error) {
	customer, err := parseWhole("customer", text, math.MinInt64, math.MaxInt64)
	return &customer, err
}

// zeroFraction is how many programs write a whole number. Three zeros are left
// out: 1.000 is one to some people and a thousand to others.
var zeroFraction = regexp.MustCompile(`\.00?$`)

func parseWhole(field, text string, least, most int64) (int64, error) {
	n, err := strconv.ParseInt(zeroFraction.ReplaceAllString(strings.TrimSpace(text), ""), 10, 64)
	switch {
	case text == "":
		return 0, fmt.Errorf("%s is empty", field)
	case errors.Is(err, strconv.ErrSyntax):
		return 0, fmt.Errorf("%s must be a whole number in plain digits, not %.40s", field, text)
	case err != nil || n < least || n > most:
		return 0, fmt.Errorf("%s must be from %d to %d, not %.40s", field, least, most, text)
	}
	return n, nil
}
