package console

import (
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/amends/amends/admin"
	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/outbox"
)

const pageSize = 50

// A tab is a state that messages can be listed by.
type tab struct {
	State, Label string
	// Settled means that it lists the history.
	Settled bool
	// Title and Help are for when it is empty.
	Title, Help string
}

var tabs = []tab{
	{"", "Outbox", false, "The outbox is empty", "Every message has its verdict and has settled."},
	{"pending", "Pending", false, "Nothing is pending", "A message is pending from its commit until its verdict comes."},
	{"dead", "Dead", false, "No dead messages", "A message that fails too often waits here for you to retry or revoke it."},
	{"unsettled", "Unsettled", false, "No unsettled verdicts", "A verdict waits here until a process that has its handler runs it."},
	{"settled", "Settled", true, "Nothing has settled", "Messages are kept here after their verdicts, until they are purged."},
	{"applied", "Applied", true, "Nothing was applied", "Applied messages are kept here once they have settled."},
	{"rejected", "Rejected", true, "Nothing was rejected", "Rejected and revoked messages are kept here once they have settled."},
}

type listing struct {
	Query admin.MessageQuery
	// Header is the query's header as it was typed.
	Header    string
	Tab       tab
	Tabs      []tab
	Consumers []string
	Messages  []admin.Message
	// Next is where the next page begins, if there is one.
	Next  string
	Fault error
}

// Link returns the address of the same search in a state, from a place on.
func (l listing) Link(state, after string) string {
	return link("/messages", "state", state, "q", l.Query.Text, "consumer", l.Query.Filter.Consumer, "type", l.Query.Filter.Type, "key", l.Query.Filter.Key, "header", l.Header, "after", after)
}

// Narrowed reports whether more than the state picks the messages.
func (l listing) Narrowed() bool {
	return l.Query.Text+l.Query.Filter.Consumer+l.Query.Filter.Type+l.Query.Filter.Key+l.Header != ""
}

// Paged reports whether this is a later page.
func (l listing) Paged() bool { return l.Query.After != "" }

// Allows reports whether a change would do anything to a message on this page.
func (l listing) Allows(verb admin.Verb) bool {
	return slices.ContainsFunc(l.Messages, func(m admin.Message) bool { return m.Allows(verb) })
}

// All returns the address of a change to every message that matches, or "" if a
// change cannot pick the same ones.
func (l listing) All(verb string) string {
	if !l.Allows(admin.Verb(verb)) && l.Next == "" && !l.Paged() {
		return ""
	}
	if l.Query.Settled || l.Query.Text != "" || l.Query.Filter.IsZero() {
		return ""
	}
	return link("/change/messages", "verb", verb, "state", l.Query.Filter.State, "consumer", l.Query.Filter.Consumer, "type", l.Query.Filter.Type, "key", l.Query.Filter.Key, "header", l.Header, "back", l.Link(l.Query.Filter.State, ""))
}

func readListing(f *fields) listing {
	l := listing{Tabs: tabs}
	states := make([]string, len(tabs))
	for i, t := range tabs {
		states[i] = t.State
	}
	l.Tab = tabs[slices.Index(states, f.choice("state", states...))]
	l.Query = admin.MessageQuery{
		Filter:  admin.Filter{Consumer: f.exact("consumer"), Type: f.typed("type"), Key: f.typed("key"), State: l.Tab.State},
		Settled: l.Tab.Settled, Text: strings.TrimSpace(f.form.Get("q")), After: f.form.Get("after"), Limit: pageSize,
	}
	if l.Query.Filter.State == "settled" {
		l.Query.Filter.State = ""
	}
	l.Header = f.form.Get("header")
	l.Query.Filter.Headers = f.header()
	return l
}

// header reads the field that filters by one header.
func (f *fields) header() map[string]string {
	pair := f.form.Get("header")
	if pair == "" {
		return nil
	}
	headers, err := admin.ParseHeaders(pair)
	if err != nil {
		f.refuse(`The header "%.60s" is not a valid NAME=VALUE.`, pair)
	}
	return headers
}

func (c *Console) messages(w http.ResponseWriter, r *http.Request) error {
	ctx, f := r.Context(), fieldsOf(r, "state", "q", "consumer", "type", "key", "header", "after")
	l := readListing(f)
	// A correlation id can look like a message id, so an id that names no message is searched for.
	id, err := uuid.Parse(l.Query.Text)
	// Without its ellipsis, a shortened id could be any other number.
	if strings.HasPrefix(l.Query.Text, "…") || strings.HasPrefix(l.Query.Text, "...") {
		if id, err = c.client.ExpandID(ctx, l.Query.Text); err != nil {
			return err
		}
	}
	if err == nil && id != uuid.Nil {
		_, err := c.client.Message(ctx, admin.Handle{ID: id}, "")
		if err == nil {
			http.Redirect(w, r, "/messages/"+id.String(), http.StatusSeeOther)
		}
		if !errors.Is(err, outbox.ErrNotFound) {
			return err
		}
	}
	declared, err := c.client.Consumers(ctx)
	if err != nil {
		return err
	}
	for _, consumer := range declared {
		l.Consumers = append(l.Consumers, consumer.Name)
	}
	var found admin.Page[admin.Message]
	if f.err == nil {
		found, err = c.client.Messages(ctx, l.Query)
	}
	if name := l.Query.Filter.Consumer; name != "" && !slices.Contains(l.Consumers, name) {
		l.Consumers = append(l.Consumers, name)
		if _, unknown := errors.AsType[*admin.UsageError](err); unknown {
			f.refuse(`No consumer named "%s" is declared.`, name)
		}
	}
	if err := f.listFault(err); err != nil {
		return err
	}
	l.Messages, l.Next, l.Fault = found.Items, found.Next, f.err
	return render(w, r, f.status(), page{"messages", "Messages", "messages"}, l)
}

func (c *Console) message(w http.ResponseWriter, r *http.Request) error {
	handle, err := admin.ParseHandle(r.PathValue("id"))
	if err != nil {
		return refuse(http.StatusBadRequest, "That is not a message id: %v.", err)
	}
	details, err := c.client.Message(r.Context(), handle, "")
	if errors.Is(err, outbox.ErrNotFound) {
		return refuse(http.StatusNotFound, "There is no message %s in this service's outbox or history. Another service may have sent it, or it has been purged.", handle)
	}
	if err != nil {
		return err
	}
	return render(w, r, http.StatusOK, page{"message", details[0].Type, "messages"}, details)
}

// pickText names a message in a form: its id, a slash and its consumer.
func pickText(ref admin.Ref) string { return ref.ID.String() + "/" + url.PathEscape(ref.Consumer) }

func parsePick(text string) (p admin.Pick, err error) {
	id, consumer, _ := strings.Cut(text, "/")
	if p.Handle, err = admin.ParseHandle(id); err != nil {
		return p, err
	}
	if p.Consumer, err = url.PathUnescape(consumer); err != nil {
		return p, err
	}
	return p, wire.CheckOptionalName("consumer", p.Consumer)
}

// waitingText says what a message waits for, in the few words that fit in a table.
func waitingText(wait admin.Wait) string {
	return map[admin.Wait]string{
		admin.WaitOperator: "needs you", admin.WaitHandler: "awaits handler", admin.WaitPause: "consumer paused",
		admin.WaitPostponed: "postponed", admin.WaitBackoff: "in backoff", admin.WaitDelay: "delayed", admin.WaitKey: "behind its key",
		admin.WaitSilence: "consumer silent", admin.WaitReply: "awaits reply", admin.WaitRelay: "due",
	}[wait]
}
