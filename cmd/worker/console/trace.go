package console

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/admin"
)

type trace struct {
	admin.Trace
	All   bool
	Fault error
}

// Offset says how long after the first event one came.
func (t trace) Offset(e admin.Event) string {
	d := e.Time.Sub(t.Events[0].Time)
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

// Own reports whether this service sent a message, and so has a page for it.
func (t trace) Own(id uuid.UUID) bool {
	return slices.ContainsFunc(t.Events, func(e admin.Event) bool {
		return e.Message == id && e.Kind == admin.EventSent && e.Service == admin.Local
	})
}

func (c *Console) trace(w http.ResponseWriter, r *http.Request) (err error) {
	f := fieldsOf(r, "id", "all")
	query := admin.TraceQuery{ID: f.typed("id"), All: f.choice("all", "", "yes") != ""}
	t := trace{All: query.All, Fault: f.err}
	if query.ID != "" && f.err == nil {
		if t.Trace, err = c.client.Trace(r.Context(), query); err != nil {
			return err
		}
	}
	t.Query = query.ID
	return render(w, r, f.status(), page{"trace", "Trace", "trace"}, t)
}
