package console

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/amends/amends/admin"
)

const maxPicks = 500

// A confirmation asks before a change that cannot be taken back, or is to many
// things. Its form posts to Action.
type confirmation struct {
	Question, Consequence string
	Facts                 [][2]string
	Button                string
	Grave                 bool
	Action, Back          string
}

// A changeRequest is a change to the picked messages, or to all that a filter picks.
type changeRequest struct {
	change admin.Change
	picks  []pick
	filter admin.Filter
	// lastRow keeps the change from what was sent after its operator was asked.
	lastRow int64
}

func readChangeRequest(r *http.Request) (changeRequest, error) {
	f := fieldsOf(r, "verb", "message", "state", "consumer", "type", "key", "through", "reason", "back")
	o := changeRequest{lastRow: math.MaxInt64}
	o.change.Verb = admin.Verb(f.choice("verb", string(admin.Retry), string(admin.Revoke)))
	o.change.By = admin.Signature{Operator: visitorOf(r).operator(), Reason: strings.TrimSpace(r.Form.Get("reason"))}
	o.filter = admin.Filter{
		Consumer: f.exact("consumer"), Type: f.exact("type"), Key: f.exact("key"),
		State: f.choice("state", "", "pending", "dead", "unsettled"),
	}
	// A script's unset variable would otherwise widen the filter.
	for _, field := range []string{"state", "consumer", "type", "key", "through"} {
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
	if text := r.Form.Get("through"); text != "" {
		var err error
		if o.lastRow, err = strconv.ParseInt(text, 10, 64); err != nil {
			f.refuse("The field through must be a row's integer id, not %.40q.", text)
		}
	}
	switch filtered := o.filter != (admin.Filter{}); {
	case len(o.picks) > maxPicks:
		f.refuse("Select %d messages at most, or use a filter.", maxPicks)
	case filtered == (len(o.picks) > 0):
		f.refuse("Either select some messages, or give a filter by state, consumer, type or key.")
	}
	return o, f.err
}

var consequences = map[admin.Verb]string{
	admin.Retry: "Each one's failures are forgotten, and it is tried again now. One that has never been tried is left alone.",
	admin.Revoke: "The consumer is asked to reject each one, and the sender then undoes its own part. " +
		"One that was applied already stays applied. A revoke cannot be taken back.",
}

func (c *Console) confirmMessages(w http.ResponseWriter, r *http.Request) error {
	o, err := readChangeRequest(r)
	if err != nil {
		return err
	}
	verb := strings.TrimSuffix(sentence(string(o.change.Verb)), ".")
	query := r.URL.Query()
	n := len(o.picks)
	ask := confirmation{Consequence: consequences[o.change.Verb], Button: verb, Grave: o.change.Verb == admin.Revoke}
	for _, p := range o.picks {
		ask.Facts = append(ask.Facts, [2]string{cmp.Or(p.consumer, "Message"), p.String()})
	}
	if n == 0 {
		matching, err := c.client.Count(r.Context(), o.filter)
		if err != nil {
			return err
		}
		n = matching.Messages
		query.Set("through", strconv.FormatInt(matching.LastRow, 10))
		ask.Facts = [][2]string{{"State", o.filter.State}, {"Consumer", o.filter.Consumer}, {"Type", o.filter.Type}, {"Key", o.filter.Key}}
	}
	ask.Question = fmt.Sprintf("%s %s?", verb, messageCount(n))
	ask.Action, ask.Back = r.URL.Path+"?"+query.Encode(), cmp.Or(ownPage(r.Form.Get("back")), "/messages")
	return render(w, r, http.StatusOK, page{"confirm", ask.Question, "messages"}, ask)
}

func (c *Console) changeMessages(w http.ResponseWriter, r *http.Request) error {
	o, err := readChangeRequest(r)
	if err != nil {
		return err
	}
	// A change to a large backlog takes minutes. This fails only where there is no deadline.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Time{})

	done := tally{left: map[string]int{}}
	if len(o.picks) == 0 {
		err = c.applyChange(r.Context(), o, o.filter, nil, &done)
	}
	// One at a time, so that one which has settled meanwhile does not stop the rest.
	for _, p := range o.picks {
		if err = c.applyChange(r.Context(), o, admin.Filter{Consumer: p.consumer}, []admin.Handle{p.Handle}, &done); err != nil {
			break
		}
	}
	if err != nil && done.changed == 0 {
		return err
	}
	conclude(w, r, done.notice(o.change.Verb, err), "/messages")
	return nil
}

func (c *Console) applyChange(ctx context.Context, o changeRequest, f admin.Filter, ids []admin.Handle, done *tally) error {
	plan, err := c.client.Plan(ctx, o.change, f, ids...)
	if err != nil && len(ids) > 0 && explain(err).Status != http.StatusServiceUnavailable {
		done.left[err.Error()]++
		return nil
	}
	if err != nil {
		return err
	}
	plan.StopAt(o.lastRow)
	outcome, err := plan.Apply(ctx)
	done.changed += outcome.Changed
	for _, s := range outcome.Skipped {
		done.left[s.Why] += s.Count
	}
	return err
}

// A tally counts the messages that were changed, and by cause those that were not.
type tally struct {
	changed int
	left    map[string]int
}

func (t tally) notice(verb admin.Verb, stopped error) notice {
	n := notice{"good", "Retried " + messageCount(t.changed) + "."}
	if verb == admin.Revoke {
		n.Text = "Asked to revoke " + messageCount(t.changed) + "."
	}
	for _, why := range slices.Sorted(maps.Keys(t.left)) {
		n.Tone, n.Text = "warn", fmt.Sprintf("%s Left %s alone: %s.", n.Text, count(t.left[why]), why)
	}
	if stopped != nil {
		n.Text += " " + sentence(stopped.Error())
	}
	if stopped != nil || t.changed == 0 && len(t.left) > 0 {
		n.Tone = "bad"
	}
	return n
}

func messageCount(n int) string {
	if n == 1 {
		return "1 message"
	}
	return count(n) + " messages"
}
