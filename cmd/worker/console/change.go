package console

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/amends/amends/admin"
)

const (
	maxPicks = 500
	// maxSelectionInURL keeps an address within what proxies accept.
	maxSelectionInURL = 2000
	// shownPayload is how many characters of each payload a confirmation shows.
	shownPayload = 2000
)

// A confirmation asks before a change that cannot be taken back, or is to many
// things. Its form posts to Action.
type confirmation struct {
	Question, Consequence string
	Facts                 [][2]string
	Button                string
	Grave                 bool
	Action, Back          string
	Reason                string
	// Messages are the first of those that it will change, and Others counts the rest.
	Messages []admin.Detail
	Others   int
	// Counted is a selection that is too long for Action.
	Counted string
}

// Payload returns the start of a message's payload.
func (confirmation) Payload(d admin.Detail) string {
	if text := fmt.Sprintf("%.*s", shownPayload, d.Payload); len(text) < len(d.Payload) {
		return text + "…"
	}
	return string(d.Payload)
}

// A changeRequest is a change to the picked messages, or to all that a filter picks.
type changeRequest struct {
	change admin.Change
	picks  []admin.Pick
	filter admin.Filter
	// counted is what its operator was asked about, or nil if there was no question.
	counted *admin.Selection
}

func readChangeRequest(r *http.Request) (changeRequest, error) {
	f := fieldsOf(r, "verb", "message", "state", "consumer", "type", "key", "header", "counted", "reason", "back")
	var o changeRequest
	o.change.Verb = admin.Verb(f.choice("verb", string(admin.Retry), string(admin.Revoke)))
	o.change.By = f.signature(r)
	o.filter = admin.Filter{
		Consumer: f.exact("consumer"), Type: f.exact("type"), Key: f.exact("key"), Headers: f.header(),
		State: f.choice("state", "", "pending", "dead", "unsettled"),
	}
	// A script's unset variable would otherwise widen the filter.
	for _, field := range []string{"state", "consumer", "type", "key", "header", "counted"} {
		if r.Form.Has(field) && r.Form.Get(field) == "" {
			f.refuse("The field %s is empty. Give it a value, or leave it out.", field)
		}
	}
	for _, text := range slices.Compact(slices.Sorted(slices.Values(r.Form["message"]))) {
		p, err := parsePick(text)
		o.picks = append(o.picks, p)
		if err != nil {
			f.refuse("That is not a message id: %v.", err)
		}
	}
	if text := r.Form.Get("counted"); text != "" {
		counted, err := admin.ParseSelection(text)
		o.counted = &counted
		if err != nil {
			f.refuse("The field counted is not one that the console gave.")
		}
	}
	switch filtered := !o.filter.IsZero(); {
	case len(o.picks) > maxPicks:
		f.refuse("Select %d messages at most, or use a filter.", maxPicks)
	case filtered == (len(o.picks) > 0):
		f.refuse("Either select some messages, or give a filter by state, consumer, type, key or header.")
	}
	return o, f.err
}

var consequences = map[admin.Verb]string{
	admin.Retry: "Each one's failures are forgotten, and it is tried again now. One that has never been tried is left alone.",
	admin.Revoke: "The consumer is asked to reject each one, and the sender then undoes its own part. " +
		"One that was applied already stays applied. A revoke cannot be taken back.",
}

func (c *Console) plan(ctx context.Context, o changeRequest) (*admin.Plan, error) {
	if len(o.picks) > 0 {
		return c.client.PlanPicks(ctx, o.change, o.picks...)
	}
	return c.client.Plan(ctx, o.change, o.filter)
}

func (c *Console) confirmMessages(w http.ResponseWriter, r *http.Request) error {
	o, err := readChangeRequest(r)
	if err != nil {
		return err
	}
	liftWriteDeadline(w)
	plan, err := c.plan(r.Context(), o)
	if err != nil {
		return err
	}
	preview := plan.Preview()
	verb := strings.TrimSuffix(sentence(string(o.change.Verb)), ".")
	ask := confirmation{
		Question: fmt.Sprintf("%s %s?", verb, messageCount(preview.Changed)), Consequence: consequences[o.change.Verb],
		Button: verb, Grave: o.change.Verb == admin.Revoke, Reason: o.change.By.Reason, Back: cmp.Or(ownPage(r.Form.Get("back")), "/messages"),
		Facts: [][2]string{
			{"State", o.filter.State}, {"Consumer", o.filter.Consumer}, {"Type", o.filter.Type}, {"Key", o.filter.Key}, {"Header", r.Form.Get("header")},
			{"Left alone", skippedText(preview)},
		},
	}
	if preview.Changed == 0 {
		ask.Question, ask.Consequence, ask.Button = "Nothing to "+string(o.change.Verb), "Nothing was changed.", ""
	}
	if ask.Messages, err = c.client.Details(r.Context(), preview.Sample); err != nil {
		return err
	}
	ask.Others = preview.Changed - len(ask.Messages)

	query := r.URL.Query()
	query.Del("reason")
	query.Del("counted")
	if counted := plan.Selection().String(); len(counted) > maxSelectionInURL {
		ask.Counted = counted
	} else {
		query.Set("counted", counted)
	}
	ask.Action = r.URL.Path + "?" + query.Encode()
	return render(w, r, http.StatusOK, page{"confirm", ask.Question, "messages"}, ask)
}

// liftWriteDeadline is for work on a large backlog, which takes minutes.
func liftWriteDeadline(w http.ResponseWriter) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Time{}) // It fails only where there is no deadline.
}

func (c *Console) changeMessages(w http.ResponseWriter, r *http.Request) error {
	o, err := readChangeRequest(r)
	if err != nil {
		return err
	}
	liftWriteDeadline(w)
	plan, err := c.plan(r.Context(), o)
	if err != nil {
		return err
	}
	if o.counted != nil {
		plan.Restrict(*o.counted)
	}
	outcome, err := plan.Apply(r.Context())
	if err != nil && outcome.Changed == 0 {
		return err
	}
	conclude(w, r, outcomeNotice(outcome, err), "/messages")
	return nil
}

// skippedText gives the total of the messages that are left alone, and then each cause.
func skippedText(o admin.Outcome) string {
	var total int
	var causes []string
	for _, s := range o.Skipped {
		total += s.Count
		causes = append(causes, count(s.Count)+": "+s.Why)
	}
	switch len(causes) {
	case 0:
		return ""
	case 1:
		causes[0] = o.Skipped[0].Why
	}
	return fmt.Sprintf("%s (%s)", messageCount(total), strings.Join(causes, ", "))
}

// outcomeNotice says in one sentence what a change did.
func outcomeNotice(o admin.Outcome, stopped error) notice {
	n := notice{"good", "Retried " + messageCount(o.Changed)}
	switch {
	case o.Changed == 0:
		n = notice{"warn", "Nothing was changed"}
	case o.Verb == admin.Revoke:
		n.Text = "Asked to revoke " + messageCount(o.Changed)
	}
	switch skipped := skippedText(o); {
	case skipped == "":
	case o.Changed == 0:
		n = notice{"bad", n.Text + ": skipped " + skipped}
	default:
		n = notice{"warn", n.Text + ", and skipped " + skipped}
	}
	n.Text += "."
	if stopped != nil {
		n = notice{"bad", n.Text + " " + sentence(stopped.Error())}
	}
	return n
}

func messageCount(n int) string {
	if n == 1 {
		return "1 message"
	}
	return count(n) + " messages"
}
