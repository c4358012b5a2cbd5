package console

import (
	"net/http"
	"strings"
	"time"

	"github.com/amends/amends/admin"
)

const shownEvents = 200

type trace struct {
	admin.Trace
	// These are the request's fields.
	ID, All, Text, After string
	Fault                error
}

// Link returns the address of the same trace, from a place on.
func (t trace) Link(after string) string {
	return link("/trace", "id", t.ID, "all", t.All, "q", t.Text, "after", after)
}

// Offset says how long after the first event one came.
func (t trace) Offset(e admin.Event) string {
	d := e.Time.Sub(t.Start)
	if d < time.Minute {
		return "+" + d.Round(time.Millisecond).String()
	}
	return "+" + d.Round(time.Second).String()
}

// SagaNamed returns an event of one of this service's sagas with its name cut off
// the text, for a link to stand in its place. For any other event it returns nil.
func (trace) SagaNamed(e admin.Event) *admin.Event {
	rest, named := strings.CutPrefix(e.Text, "Saga "+e.Saga+" "+e.SagaKey)
	e.Text = rest
	if !named || e.Service != admin.Local {
		return nil
	}
	return &e
}

func (c *Console) trace(w http.ResponseWriter, r *http.Request) error {
	f := fieldsOf(r, "id", "all", "q", "after")
	t := trace{ID: f.typed("id"), All: f.choice("all", "", "yes"), Text: f.form.Get("q"), After: f.form.Get("after")}
	if t.ID != "" && f.err == nil {
		found, err := c.client.Trace(r.Context(), admin.TraceQuery{ID: t.ID, All: t.All != "", Text: t.Text, After: t.After, Limit: shownEvents})
		if err := f.listFault(err); err != nil {
			return err
		}
		t.Trace = found
	}
	t.Fault = f.err
	return render(w, r, f.status(), page{"trace", "Trace", "trace"}, t)
}
