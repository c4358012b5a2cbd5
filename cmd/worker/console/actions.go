package console

import (
	"net/http"
	"strings"

	"github.com/google/uuid"

	"github.com/amends/amends/admin"
)

type actionListing struct {
	admin.Page[admin.Action]
	Query admin.ActionQuery
	Batch string
	Fault error
}

// Link returns the address of the same search, from a place on.
func (l actionListing) Link(after string) string {
	return link("/actions", "q", l.Query.Text, "verb", l.Query.Verb, "kind", l.Query.Kind, "batch", l.Batch, "after", after)
}

// Subject returns the address of what an action changed, or "".
func (actionListing) Subject(a admin.Action) string {
	if name, key, ok := a.Saga(); ok {
		return link("/saga", "name", name, "key", key)
	}
	switch a.Kind {
	case "message":
		return "/messages/" + a.Subject
	case "consumer":
		return link("/messages", "consumer", a.Subject)
	}
	return ""
}

func (c *Console) actions(w http.ResponseWriter, r *http.Request) (err error) {
	f := fieldsOf(r, "q", "verb", "kind", "batch", "after")
	l := actionListing{Batch: f.typed("batch"), Query: admin.ActionQuery{
		Text: strings.TrimSpace(f.form.Get("q")), Verb: strings.ToLower(f.typed("verb")), Kind: f.typed("kind"), After: f.form.Get("after"), Limit: pageSize,
	}}
	if l.Batch != "" {
		if l.Query.Batch, err = uuid.Parse(l.Batch); err != nil {
			f.refuse("The batch is not one that the console gave.")
		}
	}
	if f.err == nil {
		l.Page, err = c.client.Actions(r.Context(), l.Query)
		if err := f.listFault(err); err != nil {
			return err
		}
	}
	l.Fault = f.err
	return render(w, r, f.status(), page{"actions", "Actions", "actions"}, l)
}
