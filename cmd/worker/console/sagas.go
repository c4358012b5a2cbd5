package console

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/amends/amends/admin"
	"github.com/amends/amends/cmd/worker/console/diagram"
	"github.com/amends/amends/saga"
)

const shownSagas = 100

var sagaStatuses = []string{"", "stuck", "running", "compensating", "completed", "compensated", "unstarted"}

type sagaListing struct {
	saga.Filter
	Statuses  []string
	Names     []string
	Instances []saga.Summary
	Next      string
	Fault     error
}

// Link returns the address of the same search with a status, from a place on.
func (l sagaListing) Link(status, after string) string {
	var order string
	if l.OldestFirst {
		order = "oldest"
	}
	return link("/sagas", "status", status, "name", l.Name, "key", l.KeyContains, "order", order, "after", after)
}

func (c *Console) sagas(w http.ResponseWriter, r *http.Request) error {
	ctx, f := r.Context(), fieldsOf(r, "name", "key", "status", "order", "after")
	l := sagaListing{Statuses: sagaStatuses, Filter: saga.Filter{
		Name: f.exact("name"), KeyContains: f.typed("key"), Status: saga.Status(f.choice("status", sagaStatuses...)), Limit: shownSagas,
		OldestFirst: f.choice("order", "", "oldest") != "", After: f.form.Get("after"),
	}}
	var err error
	if l.Names, err = c.client.SagaNames(ctx); err != nil {
		return err
	}
	if l.Name != "" && !slices.Contains(l.Names, l.Name) {
		f.refuse(`No saga named "%s" has been registered on this database.`, l.Name)
	}
	if f.err == nil {
		found, err := c.client.Sagas(ctx, l.Filter)
		if err := f.listFault(err); err != nil {
			return err
		}
		l.Instances, l.Next = found.Items, found.Next
	}
	l.Fault = f.err
	return render(w, r, f.status(), page{"sagas", "Sagas", "sagas"}, l)
}

type sagaPage struct {
	admin.SagaDetail
	// Diagram is nil if no process has registered the saga.
	Diagram *diagram.Diagram
}

// Change returns the address of a change to the instance.
func (s sagaPage) Change(verb, task string) string {
	return link("/change/saga", "verb", verb, "name", s.Name, "key", s.Key, "task", task)
}

// markIcon names the icon of a mark, so that colour is not all that tells them apart.
func markIcon(m diagram.Mark) string {
	icons := map[diagram.Mark]string{diagram.Done: "good", diagram.End: "good", diagram.Failing: "warn", diagram.Stuck: "bad"}
	return cmp.Or(icons[m], string(m))
}

func (c *Console) saga(w http.ResponseWriter, r *http.Request) (err error) {
	ctx, f := r.Context(), fieldsOf(r, "name", "key")
	name, key := f.exact("name"), f.exact("key")
	if f.err != nil {
		return f.err
	}
	detail, err := c.lookUp(r, name, key)
	if err != nil {
		return err
	}
	s := sagaPage{SagaDetail: detail}
	graph, err := c.client.SagaGraph(ctx, name, s.Version)
	if err == nil {
		s.Diagram = diagram.New(graph)
		s.Diagram.Mark(s.Instance)
	} else if !errors.Is(err, saga.ErrNotFound) {
		return err
	}
	return render(w, r, http.StatusOK, page{"saga", name + " " + key, "sagas"}, s)
}

func (c *Console) lookUp(r *http.Request, name, key string) (admin.SagaDetail, error) {
	instance, err := c.client.Saga(r.Context(), name, key)
	if errors.Is(err, saga.ErrNotFound) {
		err = refuse(http.StatusNotFound, `The saga "%s" has no instance with the key "%s".`, name, key)
	}
	return instance, err
}

func readSagaChange(r *http.Request) (admin.SagaChange, error) {
	f := fieldsOf(r, "verb", "name", "key", "task", "reason")
	verb := f.choice("verb", string(admin.RetrySaga), string(admin.SkipSaga), string(admin.CancelSaga))
	change := admin.SagaChange{Verb: admin.SagaVerb(verb), Name: f.exact("name"), Key: f.exact("key"), Task: r.Form.Get("task")}
	return change, f.err
}

var sagaConfirmations = map[admin.SagaVerb]confirmation{
	admin.RetrySaga: {Question: "Retry this task?", Button: "Retry", Consequence: "It gets all of its attempts again."},
	admin.SkipSaga: {
		Question: "Skip this task?", Button: "Skip", Grave: true,
		Consequence: "The saga goes on as if it had succeeded. Skip it only if its work has been done by hand, or is not needed.",
	},
	admin.CancelSaga: {
		Question: "Cancel this saga?", Button: "Cancel the saga", Grave: true,
		Consequence: "A saga of steps starts to compensate once its current step has an outcome. " +
			"A state machine does what its definition says. This cannot be taken back.",
	},
}

func (c *Console) confirmSaga(w http.ResponseWriter, r *http.Request) error {
	change, err := readSagaChange(r)
	if err != nil {
		return err
	}
	instance, err := c.lookUp(r, change.Name, change.Key)
	if err != nil {
		return err
	}
	ask := sagaConfirmations[change.Verb]
	var accepted bool
	switch change.Verb {
	case admin.RetrySaga:
		accepted = instance.Status == saga.Stuck && !instance.RequestPending
	case admin.SkipSaga:
		accepted = instance.MaySkip(change.Task)
	case admin.CancelSaga:
		accepted = instance.Cancellable
	}
	if !accepted {
		ask = confirmation{Question: "Nothing to " + string(change.Verb), Consequence: "Nothing was changed. The saga does not take this request now."}
	}
	ask.Facts = [][2]string{{"Saga", change.Name}, {"Key", change.Key}, {"Status", string(instance.Status)}, {"Task", change.Task}, {"Data", ask.Payload(admin.Detail{Payload: instance.Data})}}
	ask.Action, ask.Back = ownPage(r.URL.RequestURI()), link("/saga", "name", change.Name, "key", change.Key)
	return render(w, r, http.StatusOK, page{"confirm", ask.Question, "sagas"}, ask)
}

func (c *Console) changeSaga(w http.ResponseWriter, r *http.Request) error {
	change, err := readSagaChange(r)
	if err != nil {
		return err
	}
	by := admin.Signature{Operator: visitorOf(r).operator(), Reason: strings.TrimSpace(r.Form.Get("reason"))}
	n := notice{"good", fmt.Sprintf("Asked to %s. A process that has the saga's code carries it out.", strings.TrimSpace(string(change.Verb)+" "+change.Task))}
	if err := c.client.ChangeSaga(r.Context(), change, by); err != nil {
		fault := explain(err)
		if fault.Status != http.StatusConflict {
			return err
		}
		n = notice{"bad", "Nothing was changed. " + fault.Text}
	}
	conclude(w, r, n, link("/saga", "name", change.Name, "key", change.Key))
	return nil
}
