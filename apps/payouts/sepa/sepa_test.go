package sepa

import (
	"io"
	"regexp"
	"strings"
	"testing"
	"unicode"

	"pgregory.net/rapid"
)

func TestEveryLetterOfEuropesLatinAlphabetsIsConverted(t *testing.T) {
	t.Parallel()
	for r := 'À'; r <= 'ț'; r++ {
		// Latin-1, Latin Extended-A less three archaic letters, and Romanian's own.
		if !unicode.IsLetter(r) || strings.ContainsRune("ĸŉſ", r) || r > 'ž' && r < 'Ș' {
			continue
		}
		if name, err := Name(string(r)); err != nil || strings.ContainsFunc(name, illegal) {
			t.Errorf("%c gave %q, %v", r, name, err)
		}
	}
	if name, err := Name(strings.Repeat("e\u0301", 70)); name != strings.Repeat("e", 70) {
		t.Errorf("a name at the limit gave %q, %v", name, err)
	}
}

func TestAnyPaymentIDYieldsALegalEndToEndIDOfItsOwn(t *testing.T) {
	t.Parallel()
	shape := regexp.MustCompile(`^[A-Za-z0-9?:().,'+-]+(/[A-Za-z0-9?:().,'+-]+)*$`)
	rapid.Check(t, func(t *rapid.T) {
		id := rapid.OneOf(rapid.String(), rapid.StringMatching(`[a/_ +]{1,5}`), rapid.StringMatching(`a{33,37}`)).Draw(t, "id")
		got := EndToEndID(id)
		if len(got) > 35 || !shape.MatchString(got) {
			t.Fatalf("%q gave %q", id, got)
		}
		for _, other := range []string{got, id + "_", id + "-", strings.ReplaceAll(id, "_", "-")} {
			if other != id && EndToEndID(other) == got {
				t.Fatalf("%q and %q both gave %q", id, other, got)
			}
		}
	})
}

func TestAnIBANWithOneWrongDigitIsRefused(t *testing.T) {
	t.Parallel()
	for _, iban := range []string{"NO9386011117947", "FR1420041010050500013M02606", "MT84MALT011000012345MTLCAST001S"} {
		if got, err := IBAN(strings.ToLower(iban)); got != iban {
			t.Errorf("%s gave %q, %v", iban, got, err)
		}
		for i := range iban {
			typo := []byte(iban)
			typo[i] ^= 1
			if _, err := IBAN(string(typo)); err == nil {
				t.Errorf("%s was accepted", typo)
			}
		}
	}
}

func TestNotProvidedIsNoBIC(t *testing.T) {
	t.Parallel()
	for _, text := range []string{"NOTPROVIDED", "not provided"} {
		if bic, err := BIC(text); bic != "" || err != nil {
			t.Errorf("%q gave %q, %v", text, bic, err)
		}
	}
}

func TestTheWriterRefusesWhatWouldSinkAFile(t *testing.T) {
	t.Parallel()
	for want, transfer := range map[string]Transfer{
		"were counted":  {Amount: 2},
		"character set": {Amount: 1, Reference: "</Ustrd>"},
	} {
		err := Write(io.Discard, Header{Count: 1, Total: 1}, func(yield func(Transfer, error) bool) { yield(transfer, nil) })
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v gave %v", transfer, err)
		}
	}
}
