package sepa

import (
	"fmt"
	"strings"
	"testing"
)

func TestAnIBANOfEachCountryIsAccepted(t *testing.T) {
	t.Parallel()
	examples := strings.Fields(`
		AT611904300234573201 BE68539007547034 BG80BNBG96611020345678 CY17002001280000001200527600 CZ6508000000192000145399
		DE89370400440532013000 DK5000400440116243 EE382200221020145685 ES9121000418450200051332 FI2112345600000785
		FR1420041010050500013M02606 GR1601101250000000012300695 HR1210010051863000160 HU42117730161111101800000000
		IE29AIBK93115212345678 IS140159260076545510730339 IT60X0542811101000000123456 LI21088100002324013AA
		LT121000011101001000 LU280019400644750000 LV80BANK0000435195001 MT84MALT011000012345MTLCAST001S NL91ABNA0417164300
		NO9386011117947 PL61109010140000071219812874 PT50000201231234567890154 RO49AAAA1B31007593840000
		SE4550000000058398257466 SI56263300012039086 SK3112000000198742637541`)
	for _, iban := range examples {
		if got, err := IBAN(iban); got != iban {
			t.Errorf("%s gave %q, %v", iban, got, err)
		}
	}
	if len(examples) != len(accountFormats) {
		t.Errorf("%d examples for %d countries", len(examples), len(accountFormats))
	}
}

func TestAnIBANMayBeGroupedWithDotsOrDashes(t *testing.T) {
	t.Parallel()
	for _, text := range []string{"NO93.8601.1117.947", "NO93–8601‑1117-947"} {
		if got, err := IBAN(text); got != "NO9386011117947" {
			t.Errorf("%s gave %q, %v", text, got, err)
		}
	}
}

func TestAnIBANWithGoodCheckDigitsMustFitItsCountrysFormat(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ country, account, want string }{
		{"DE", "37040044053201300O", "has 'O' as character 22, where one from DE has a digit"},
		{"NL", "A8NA0417164300", "has '8' as character 6, where one from NL has a letter"},
		{"FR", "20041010050500013M026O6", "has 'O' as character 26"},
		{"IT", "00542811101000000123456", "has '0' as character 5"},
	} {
		iban := fmt.Sprintf("%s%02d%s", c.country, 98-mod97(c.account+c.country+"00"), c.account)
		if _, err := IBAN(iban); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s gave %v, want %s", iban, err, c.want)
		}
	}
}

func TestABICMustBeFromTheEEA(t *testing.T) {
	t.Parallel()
	for country := range strings.FieldsSeq("DE NO LI IS RE GP MQ GF YT MF AX") {
		if _, err := BIC("BANK" + country + "22"); err != nil {
			t.Errorf("%s gave %v", country, err)
		}
	}
	for country := range strings.FieldsSeq("CH NC PF WF PM BL MC GB GI FO GL US ZZ") {
		if _, err := BIC("BANK" + country + "22XXX"); err == nil || !strings.Contains(err.Error(), country+", outside the EEA") {
			t.Errorf("%s gave %v", country, err)
		}
	}
}
