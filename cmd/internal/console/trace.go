package console

import (
	"net/http"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/cmd/internal/oncall"
)

type trace struct {
	oncall.Trace
	All   bool
	Fault error
}

// Offset says how long after the first event one came.
func (t trace) Offset(e oncall.Event) string {
	d := e.Time.Sub(t.Events[0].Time)
	if d < time.Minute {
		return "+" + d.Round(time.Millisecond).String()
	}
	return "+" + d.Round(time.Second).String()
}

// Local reports whether an event is from this service's database.
func (trace) Local(e oncall.Event) bool { return e.Service == oncall.Local }

// Own reports whether this service sent a message, and so has a page for it.
func (t trace) Own(id uuid.UUID) bool {
	return slices.ContainsFunc(t.Events, func(e oncall.Event) bool { return e.Message == id && e.Kind == oncall.EventSent && t.Local(e) })
}

func (c *Console) trace(w http.ResponseWriter, r *http.Request) (err error) {
	f := fieldsOf(r, "id", "all")
	query := oncall.TraceQuery{ID: f.typed("id"), All: f.choice("all", "", "yes") != ""}
	t := trace{All: query.All, Fault: f.err}
	if query.ID != "" && f.err == nil {
		if t.Trace, err = c.desk.Trace(r.Context(), query); err != nil {
			return err
		}
	}
	t.Query = query.ID
	return render(w, r, f.status(), page{"trace", "Trace", "trace"}, t)
}
