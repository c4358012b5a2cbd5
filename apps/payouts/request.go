package payouts

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/google/uuid"
	"golang.org/x/text/unicode/norm"

	"github.com/amends/amends/apps/payouts/sepa"
	"github.com/amends/amends/message"
)

// An origin is the message that brought a request. For HTTP it is zero.
type origin struct {
	source, message uuid.NullUUID
	sent            time.Time
}

// An address picks a batch: an account, and a business time if one was given.
type address struct {
	bank, merchant string
	time           time.Time
}

// A payment is a valid request to pay, spelt as the bank will get it.
type payment struct {
	id string
	address
	amount    sepa.Cents
	payee     sepa.Party
	reference string
}

// A cancellation is a valid request not to pay. Its address may be zero.
type cancellation struct {
	id       string
	sequence int
	address
}

func parsePayment(body []byte) (payment, error) {
	f := readForm(body, "id", "bank", "merchant", "currency", "amount", "name", "iban", "bic", "reference", "time")
	p := payment{
		id:        required(f, "id", parseID),
		address:   readAddress(f),
		amount:    required(f, "amount", sepa.Amount),
		payee:     readParty(f),
		reference: optional(f, "reference", sepa.Reference),
	}
	required(f, "currency", sepa.Currency)
	return p, f.err
}

// parseCancellation takes the id from the path, if there is one. The body may
// then be empty.
func parseCancellation(body []byte, pathID string) (cancellation, error) {
	if len(bytes.TrimSpace(body)) == 0 {
		body = []byte("{}")
	}
	f := readForm(body, "id", "sequence", "bank", "merchant", "currency", "time")
	if pathID != "" {
		if id := optional(f, "id", parseID); id != "" && id != normalizeID(pathID) {
			f.refuse("id", errors.New("is not the same in the body and in the path"))
		}
		f.values["id"] = pathID
	}
	c := cancellation{id: required(f, "id", parseID), sequence: max(1, optional(f, "sequence", parseSequence))}
	if f.values["bank"]+f.values["merchant"]+f.values["time"] != "" {
		c.address = readAddress(f)
	}
	optional(f, "currency", sepa.Currency)
	return c, f.err
}

func readAddress(f *form) address {
	return address{required(f, "bank", parseCode), required(f, "merchant", parseCode), optional(f, "time", parseTime)}
}

func readParty(f *form) sepa.Party {
	return sepa.Party{Name: required(f, "name", sepa.Name), IBAN: required(f, "iban", sepa.IBAN), BIC: optional(f, "bic", sepa.BIC)}
}

// fingerprint is the same for requests that differ only in their spelling.
func (p payment) fingerprint() []byte {
	sum := sha256.Sum256([]byte(strings.Join([]string{
		p.bank, p.merchant, p.time.Format(time.RFC3339Nano), p.amount.String(), p.payee.Name, p.payee.IBAN, p.payee.BIC, p.reference,
	}, "\n")))
	return sum[:]
}

// normalizeID makes one id of those that look alike, so that they are paid once.
func normalizeID(text string) string {
	return norm.NFC.String(strings.TrimFunc(text, func(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) }))
}

func parseID(text string) (string, error) {
	switch id := normalizeID(text); {
	case id == "":
		return "", errors.New("is empty")
	case len(id) > message.MaxNameBytes:
		return "", fmt.Errorf("has %d bytes, and the limit is %d", len(id), message.MaxNameBytes)
	// Decoding turns every lone surrogate into RuneError, and so two ids into one.
	case strings.ContainsFunc(id, func(r rune) bool { return unicode.IsControl(r) || r == utf8.RuneError }):
		return "", errors.New("has a control character, or bytes that are not text")
	default:
		return id, nil
	}
}

// codeShape keeps a batch's id unambiguous, and safe as a file's name.
var codeShape = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$`)

func parseCode(text string) (string, error) {
	if code := strings.TrimSpace(text); codeShape.MatchString(code) {
		return code, nil
	}
	return "", fmt.Errorf("must be a letter or digit and up to 63 more of A-Z a-z 0-9 _ -, not %.70q", text)
}

func parseTime(text string) (time.Time, error) {
	// RFC 3339 allows lower case, and a space for the T.
	tidy := strings.Replace(strings.ToUpper(strings.TrimSpace(text)), " ", "T", 1)
	t, err := time.Parse(time.RFC3339, tidy)
	if err != nil {
		t, err = time.Parse("2006-01-02T15:04:05Z0700", tidy) // As strftime writes an offset.
	}
	switch {
	case err != nil:
		return t, fmt.Errorf("must be RFC 3339 with its offset, such as 2027-03-25T15:30:00+01:00, not %.40q", text)
	case t.Year() < 2000 || t.Year() > 2999:
		return t, fmt.Errorf("must be in the years 2000 to 2999, not %.40q", text)
	}
	return t.UTC(), nil
}

func parseSequence(text string) (int, error) {
	n, err := strconv.ParseInt(strings.TrimSuffix(strings.TrimSpace(text), ".0"), 10, 32)
	if err != nil || n < 1 {
		return 0, fmt.Errorf("must be a whole number from 1, not %.40q", text)
	}
	return int(n), nil
}
