package admin

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"
	"github.com/lib/pq"

	"github.com/amends/amends/admin/internal/adminsql"
	"github.com/amends/amends/internal/pg"
)

// maxSearchBytes leaves room for the longest error that is stored.
const maxSearchBytes = 8 << 10

func checkSearch(text string) error {
	switch {
	case len(text) > maxSearchBytes:
		return usageError("search", fmt.Sprintf("it has %d bytes, and the limit is %d", len(text), maxSearchBytes))
	case !utf8.ValidString(text) || strings.ContainsRune(text, 0):
		return usageError("search", "it must be UTF-8 with no NUL")
	}
	return nil
}

var (
	likeEscaper = strings.NewReplacer(`\`, `\\`, `%`, `\%`, `_`, `\_`, " ", "", "\t", "", "\n", "", "\r", "")
	// htmlUnescaper undoes the escapes that only some JSON encoders write.
	htmlUnescaper = strings.NewReplacer(`\u003c`, "<", `\u003e`, ">", `\u0026`, "&")
)

// searchPatterns returns LIKE patterns for amends.search_text: each stored form of the text as it
// is, and as a JSON string would hold it. An ellipsis at either end is from a shortened cell.
func searchPatterns(ctx context.Context, tx *pg.Tx, text string) (pq.StringArray, error) {
	text = strings.Trim(strings.TrimPrefix(strings.TrimSpace(text), "..."), "…")
	if text == "" {
		return pq.StringArray{}, nil
	}
	var forms pg.FreeTexts
	for _, stored := range storedForms(text) {
		quoted, _ := json.Marshal(stored) // A string always has an encoding.
		escaped := string(quoted[1 : len(quoted)-1])
		forms = append(forms, stored, escaped, htmlUnescaper.Replace(escaped))
	}
	// A character that the database's encoding lacks would fail the search. It comes back as it is stored.
	forms, err := pg.Collect(ctx, tx, pg.Scalar[string], adminsql.EchoTexts, forms)
	return distinct(forms, func(form string) string {
		return "%" + strings.Map(lowerASCII, likeEscaper.Replace(form)) + "%"
	}), err
}

// shownEscape matches the escapes that the pages and the command line write.
var shownEscape = regexp.MustCompile(`\\(?:[abfnrtv]|x[0-9a-f]{2}|u[0-9a-f]{4})`)

// maxStoredForms bounds the work of one search.
const maxStoredForms = 16

// storedForms returns the text itself, and then the other texts that would be shown as it.
// An escape such as \a stands for a control character, or for itself as in C:\app, so each
// different escape doubles the forms. Past maxStoredForms, it is read as the character.
func storedForms(text string) []string {
	forms := []string{text}
	for _, shown := range distinct(shownEscape.FindAllString(text, -1), func(s string) string { return s }) {
		char, err := strconv.Unquote(`"` + shown + `"`)
		if err != nil || char == "\x00" || strings.ContainsFunc(char, strconv.IsPrint) {
			continue
		}
		if len(forms) < maxStoredForms {
			forms = slices.Repeat(forms, 2)
		}
		for i := len(forms) / 2; i < len(forms); i++ {
			forms[i] = strings.ReplaceAll(forms[i], shown, char)
		}
	}
	// A form that is only white space would match everything.
	return append(forms[:1], slices.DeleteFunc(forms[1:], func(form string) bool { return likeEscaper.Replace(form) == "" })...)
}

func lowerASCII(r rune) rune {
	if 'A' <= r && r <= 'Z' {
		return r - 'A' + 'a'
	}
	return r
}

var shortID = regexp.MustCompile(`^(?:…|\.\.\.)?([0-9a-f]{8,12})$`)

// ExpandID returns the message id that a shortened one, such as "…1f0c9a2e", is the end
// of. It returns uuid.Nil unless exactly one id in the outbox or the history ends so.
func (c *Client) ExpandID(ctx context.Context, text string) (uuid.UUID, error) {
	match := shortID.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if match == nil {
		return uuid.Nil, nil
	}
	ids, err := read(ctx, c.db, func(tx *pg.Tx) ([]uuid.UUID, error) {
		return pg.SelectAllWithoutJIT[uuid.UUID](ctx, tx, adminsql.FindIDsByEnd, match[1])
	})
	if err != nil || len(ids) != 1 {
		return uuid.Nil, err
	}
	return ids[0], nil
}

// A place is a message's position in a list. Settled is zero in the outbox.
type place struct {
	ID       uuid.UUID `db:"message_id"`
	Consumer string    `db:"consumer"`
	Settled  time.Time `db:"settle_time"`
}

func (p place) String() string {
	return base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, "%s %s %s", p.ID, p.Settled.UTC().Format(time.RFC3339Nano), p.Consumer))
}

var errPlace = usageError("after", "that place in the list is not one that an earlier page gave")

func parsePlace(text string) (place, error) {
	data, err := base64.RawURLEncoding.DecodeString(text)
	parts := strings.SplitN(string(data), " ", 3)
	if err != nil || len(parts) != 3 || checkSearch(parts[2]) != nil {
		return place{}, errPlace
	}
	p := place{Consumer: parts[2]}
	if p.ID.UnmarshalText([]byte(parts[0])) != nil || p.Settled.UnmarshalText([]byte(parts[1])) != nil {
		return place{}, errPlace
	}
	return p, nil
}
