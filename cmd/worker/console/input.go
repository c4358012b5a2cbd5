package console

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/amends/amends/admin"
	"github.com/amends/amends/internal/wire"
)

const (
	maxFormBytes = 64 << 10
	// maxChangeBytes has room for a selection of millions of scattered messages.
	maxChangeBytes = 16 << 20
)

func parseForm(w http.ResponseWriter, r *http.Request) error {
	limit := int64(maxFormBytes)
	if r.URL.Path == "/change/messages" {
		limit = maxChangeBytes
	}
	r.Body = http.MaxBytesReader(w, r.Body, limit)
	if err := r.ParseForm(); err != nil {
		return refuse(http.StatusBadRequest, "The request's fields cannot be read: %v. They must be URL-encoded, in %d KiB at most.", err, limit>>10)
	}
	return nil
}

// fields reads a request's form, and keeps the first fault that it finds.
type fields struct {
	form url.Values
	err  error
}

// fieldsOf refuses a field that is not among the known ones, since a misspelt
// filter would otherwise pick everything.
func fieldsOf(r *http.Request, known ...string) *fields {
	f := &fields{form: r.Form}
	for name, values := range r.Form {
		if !slices.Contains(known, name) {
			f.refuse(`There is no field "%.40s" here, only %s.`, name, strings.Join(known, ", "))
		} else if len(values) > 1 && name != "message" {
			f.refuse("The field %s is given more than once.", name)
		}
	}
	return f
}

func (f *fields) refuse(format string, args ...any) {
	if f.err == nil {
		f.err = refuse(http.StatusBadRequest, format, args...)
	}
}

// exact returns a name that a link has carried, spaces and all.
func (f *fields) exact(field string) string {
	if err := wire.CheckOptionalName(field, f.form.Get(field)); err != nil {
		f.refuse("%s", sentence(err.Error()))
		return ""
	}
	return f.form.Get(field)
}

// typed returns a name that a person may have pasted, with spaces around it.
func (f *fields) typed(field string) string { return strings.TrimSpace(f.exact(field)) }

// signature returns who asks for a change, and the reason that they gave.
func (f *fields) signature(r *http.Request) admin.Signature {
	reason := strings.TrimSpace(f.form.Get("reason"))
	if len(reason) >= maxFormBytes {
		f.refuse("The reason must be %d KiB at most.", maxFormBytes>>10)
	}
	return admin.Signature{Operator: visitorOf(r).operator(), Reason: reason}
}

// listFault moves a query's own fault to the form, to be shown beside it. It returns any other error.
func (f *fields) listFault(err error) error {
	if err == nil || explain(err).Status != http.StatusBadRequest {
		return err
	}
	f.refuse("%s", explain(err).Text)
	return nil
}

// choice returns one of the choices, which the field spells in any case. An empty
// field is right only if "" is among them.
func (f *fields) choice(field string, choices ...string) string {
	word := strings.ToLower(strings.TrimSpace(f.form.Get(field)))
	if !slices.Contains(choices, word) {
		f.refuse(`The %s must be one of %s, not "%.40s".`, field, strings.Trim(strings.Join(choices, ", "), ", "), f.form.Get(field))
		return ""
	}
	return word
}

// status is that of a page which shows its own fault, beside the form that corrects it.
func (f *fields) status() int {
	if f.err != nil {
		return http.StatusBadRequest
	}
	return http.StatusOK
}

// link returns an address with a query of names and values, less the empty ones.
func link(path string, pairs ...string) string {
	query := url.Values{}
	for pair := range slices.Chunk(pairs, 2) {
		if pair[1] != "" {
			query.Set(pair[0], pair[1])
		}
	}
	return (&url.URL{Path: path, RawQuery: query.Encode()}).String()
}
