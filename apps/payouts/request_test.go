package payouts

import (
	"bytes"
	"strings"
	"testing"

	"github.com/amends/amends/test/harness"
)

func TestABadFieldIsRefusedByName(t *testing.T) {
	t.Parallel()
	for field, values := range map[string][]string{
		"id":        {"", " ", "\u200b", "a\x00b", strings.Repeat("x", 256)},
		"bank":      {"", "../B1", "B.1"},
		"merchant":  {"", "-M", strings.Repeat("M", 65)},
		"currency":  {"", "USD"},
		"amount":    {"", "1.005", "1.000", "0", "0.00", "-1", "-0.01", "1000000000.00", "99999999999999999999", "1e2", "1,50", "1.", "NaN", "١٢"},
		"name":      {"", "张伟", "Иван", "<b>", "...", "\u0301", "a\x00", strings.Repeat("x", 71), strings.Repeat("ß", 36)},
		"iban":      {"", "NL92ABNA0417164300", "NL91ABNA041716430", "CH9300762011623852957", "GB82WEST12345698765432", "4111"},
		"bic":       {"ABNANL2", "ABNA122A", "UBSWCHZH80A", "BNPANCNX"},
		"reference": {"☃", strings.Repeat("x", 141)},
		"time":      {"2027-03-25", "2027-03-25T15:00:00", "0001-01-01T00:00:00Z", "9999-12-31T23:00:00Z"},
		"amonut":    {"1"},
	} {
		for _, value := range values {
			if _, err := parsePayment(order("a", field, value).json()); err == nil || !strings.HasPrefix(err.Error(), field+" ") {
				t.Errorf("%s %q gave: %v", field, value, err)
			}
		}
	}
}

func TestABodyThatNeedsGuessingIsRefused(t *testing.T) {
	t.Parallel()
	good := string(order("a").json())
	for body, want := range map[string]string{
		"": "body is not valid JSON", good + good: "body is not valid JSON", "[" + good + "]": "body must be a JSON object",
		`{"Amount":"1",` + good[1:]:                      "amount is given twice",
		strings.Replace(good, "Ada", "Ad\xe4", 1):        "body is not UTF-8",
		strings.Replace(good, `"Ada"`, "7", 1):           "name must be a string",
		strings.Replace(good, `"a"`, `"a\ud800"`, 1):     "body is not valid JSON at byte",
		strings.Replace(good, `"19.99"`, "19.990001", 1): "amount has more than two decimals",
	} {
		if _, err := parsePayment([]byte(body)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%s gave %v, want %s", body, err, want)
		}
	}
}

func TestAPaymentAsPeopleTypeItIsTheSamePayment(t *testing.T) {
	t.Parallel()
	clean := order("é", "name", "Zoe O'Neil-Strasse").json()
	want, err := parsePayment(clean)
	harness.Must(t, err)
	for _, body := range [][]byte{
		order("e\u0301\n", "name", " Zoë\u00a0 O’Neil–Stra\u00adße\r\n", "iban", "iban: nl91\u00a0abna-0417 1643 00", "currency", "eur",
			"amount", " 019.99", "bank", "B1 ", "bic", " ", "time", "2200-06-03 09:00:00z").json(),
		order("é", "name", "Ｚｏｅ O'Neil-Strasse", "iban", "ＮＬ９１ABNA0417164300", "time", "2200-06-03T11:00:00+0200").json(),
		append([]byte("\uFEFF{\"BIC\":null,"), bytes.Replace(clean[1:], []byte(`"19.99"`), []byte("19.99"), 1)...),
	} {
		if got, err := parsePayment(body); err != nil || got != want || got.amount != 1999 {
			t.Errorf("%s gave %+v, %v", body, got, err)
		}
	}
}
