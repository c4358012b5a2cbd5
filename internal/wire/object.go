package wire

import (
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/uuid"
)

// An object is a JSON object that is written field by field. That takes a tenth of the
// time of encoding a struct, and copies a payload in as it is.
type object struct{ bytes []byte }

func newObject(size int) object { return object{append(make([]byte, 0, size), '{')} }

func (o *object) end() []byte { return append(o.bytes, '}') }

func (o *object) name(name string) {
	if len(o.bytes) > 1 {
		o.bytes = append(o.bytes, ',')
	}
	o.bytes = append(append(append(o.bytes, '"'), name...), '"', ':')
}

func (o *object) header(h Header) {
	o.uuid("id", "", h.ID)
	o.urn("source", h.Source)
	o.text("consumer", h.Consumer)
	o.text("sequence", h.Sequence)
	o.number("attempt", h.Attempt)
}

func (o *object) text(name, value string) {
	o.name(name)
	o.bytes, _ = jsontext.AppendQuote(o.bytes, value) // It replaces invalid UTF-8, and reports that.
}

func (o *object) number(name string, value int) {
	o.name(name)
	o.bytes = strconv.AppendInt(o.bytes, int64(value), 10)
}

// The other fields are left out if their value is zero.

func (o *object) optionalText(name, value string) {
	if value != "" {
		o.text(name, value)
	}
}

// raw writes a value that is known to be valid JSON.
func (o *object) raw(name string, value []byte) {
	if len(value) > 0 {
		o.name(name)
		o.bytes = append(o.bytes, value...)
	}
}

func (o *object) flag(name string, set bool) {
	if set {
		o.raw(name, []byte("true"))
	}
}

func (o *object) time(name string, t time.Time) {
	if !t.IsZero() {
		o.name(name)
		o.bytes = append(t.UTC().AppendFormat(append(o.bytes, '"'), time.RFC3339Nano), '"')
	}
}

func (o *object) urn(name string, id uuid.UUID) { o.uuid(name, "urn:uuid:", id) }

func (o *object) uuid(name, prefix string, id uuid.UUID) {
	if id != uuid.Nil {
		o.name(name)
		o.bytes = append(append(append(append(o.bytes, '"'), prefix...), id.String()...), '"')
	}
}
