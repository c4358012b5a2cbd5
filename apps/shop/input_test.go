package shop

import (
	"strings"
	"testing"
)

func TestAnOrderReadsTheSameHoweverItIsWritten(t *testing.T) {
	t.Parallel()
	for body, want := range map[string]string{
		`{"product":"é","amount":2,"customer":7}`:                        "2 for 7 of é",
		`{"Customer":7,"AMOUNT":2.0,"Product":"\u00e9"}`:                 "2 for 7 of é",
		"\uFEFF{\r\n\t\"product\" : \"é\",\r\n\t\"amount\" : 2\r\n}\r\n": "2 for anyone of é",
		`{"product":"null","amount":2,"customer":null}`:                  "2 for anyone of null",
		`{"product":"é","amount":9007199254740991,"customer":0}`:         "9007199254740991 for 0 of é",
	} {
		order, err := parseOrder([]byte(body))
		if got := fingerprint(order); err != nil || got != want {
			t.Errorf("%q: got %q, %v; want %q", body, got, err, want)
		}
	}
}

func TestABadBodyIsRefusedWithItsCause(t *testing.T) {
	t.Parallel()
	for body, want := range map[string]string{
		``:                                 "not valid JSON",
		`{"product":"A","amount":1} {}`:    "not valid JSON",
		`{"product":"A","amount":1,}`:      "not valid JSON",
		`null`:                             "must be a JSON object",
		`[{"product":"A","amount":1}]`:     "must be a JSON object",
		"{\"product\":\"W\xfcrth\"}":       "not UTF-8",
		`{"amount":1}`:                     "product is missing",
		`{"product":" ","amount":1}`:       "product is empty",
		`{"product":7,"amount":1}`:         "product must be a string",
		`{"product":"\u0000","amount":1}`:  "product holds a NUL",
		`{"product":"A","amount":null}`:    "amount is missing",
		`{"product":"A","amount":"2"}`:     "amount must be a whole number",
		`{"product":"A","amount":1.000}`:   "amount must be a whole number",
		`{"product":"A","amount":1e99999}`: "amount must be a whole number",
		`{"product":"A","amount":-0}`:      "amount must be from 1",

		`{"product":"A","amount":9007199254740992}`:                 "amount must be from 1 to 9007199254740991",
		`{"product":"A","amount":1,"Amount":2}`:                     "amount is given twice",
		`{"product":"A","amount":1,"amount":2}`:                     "amount is given twice",
		`{"product":"A","amount":1,"Amount":null}`:                  "amount is given twice",
		`{"product":"\ud800","amount":1}`:                           "not valid JSON at byte 13: invalid surrogate pair",
		`{"product":"A","amount":1,"custmer":13}`:                   "custmer is not a field",
		`{"product":"A","amount":1,"customer":1.5}`:                 "customer must be a whole number",
		`{"product":"A","amount":1,"customer":9223372036854775808}`: "customer must be from",
		`{"product":"` + strings.Repeat("é", 513) + `","amount":1}`: "the limit is 1024",
	} {
		if _, err := parseOrder([]byte(body)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.70q: got %v, want %q", body, err, want)
		}
	}
}
