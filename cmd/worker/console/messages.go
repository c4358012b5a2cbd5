package console

import (
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/amends/amends/admin"
	"github.com/amends/amends/internal/adminsql"
	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/wire"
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
	adminsql.Search
	Tab       tab
	Tabs      []tab
	Consumers []string
	Messages  []adminsql.Message
	// Next is where the next page begins, if there is one.
	Next  string
	Fault error
}

// Link returns the address of the same search in a state, from a place on.
func (l listing) Link(state, after string) string {
	return link("/messages", "state", state, "q", l.Text, "consumer", l.Consumer, "type", l.Type, "key", l.Key, "after", after)
}

// Narrowed reports whether more than the state picks the messages.
func (l listing) Narrowed() bool { return l.Text+l.Consumer+l.Type+l.Key != "" }

// Paged reports whether this is a later page.
func (l listing) Paged() bool { return l.After.ID != uuid.Nil }

// All returns the address of a change to every message that matches, or "" if a
// change cannot pick the same ones.
func (l listing) All(verb string) string {
	if l.Settled || l.Text != "" || l.Filter == (adminsql.Filter{}) {
		return ""
	}
	return link("/change/messages", "verb", verb, "state", l.State, "consumer", l.Consumer, "type", l.Type, "key", l.Key, "back", l.Link(l.State, ""))
}

func readListing(f *fields) listing {
	l := listing{Tabs: tabs}
	states := make([]string, len(tabs))
	for i, t := range tabs {
		states[i] = t.State
	}
	l.Tab = tabs[slices.Index(states, f.choice("state", states...))]
	l.Search = adminsql.Search{
		Filter:  adminsql.Filter{Consumer: f.exact("consumer"), Type: f.typed("type"), Key: f.typed("key"), State: l.Tab.State},
		Settled: l.Tab.Settled, Text: f.typed("q"),
	}
	if l.State == "settled" {
		l.State = ""
	}
	if after := f.form.Get("after"); after != "" {
		p, err := parsePick(after)
		if l.After = (outboxsql.Ref{ID: p.ID, Consumer: p.consumer}); err != nil || p.Row != 0 {
			f.refuse("The place in the list, %.60q, is not one that the console gave.", after)
		}
	}
	l.Fault = f.err
	return l
}

func (c *Console) messages(w http.ResponseWriter, r *http.Request) error {
	ctx, f := r.Context(), fieldsOf(r, "state", "q", "consumer", "type", "key", "after")
	l := readListing(f)
	var named []adminsql.Message
	err := c.db.InTx(ctx, func(tx *pg.Tx) error {
		// A correlation id may look the same, so an id that names nothing is searched for.
		if id, err := uuid.Parse(l.Text); err == nil {
			if named, err = adminsql.Find(ctx, tx, adminsql.Handle{ID: id}); !errors.Is(err, outboxsql.ErrNotFound) {
				return err
			}
		}
		declared, err := outboxsql.Consumers(ctx, tx)
		for _, consumer := range declared {
			l.Consumers = append(l.Consumers, consumer.Name)
		}
		if err == nil && l.Fault == nil {
			l.Messages, err = adminsql.SearchMessages(ctx, tx, l.Search, pageSize+1)
		}
		return err
	})
	if err != nil {
		return err
	}
	if len(named) > 0 {
		http.Redirect(w, r, "/messages/"+named[0].ID.String(), http.StatusSeeOther)
		return nil
	}
	if l.Consumer != "" && !slices.Contains(l.Consumers, l.Consumer) {
		if l.Consumers = append(l.Consumers, l.Consumer); len(l.Messages) == 0 {
			f.refuse("No consumer named %q is declared.", l.Consumer)
			l.Fault = f.err
		}
	}
	if len(l.Messages) > pageSize {
		l.Messages, l.Next = l.Messages[:pageSize], pickText(l.Messages[pageSize-1].Ref)
	}
	return render(w, r, f.status(), page{"messages", "Messages", "messages"}, l)
}

func (c *Console) message(w http.ResponseWriter, r *http.Request) error {
	handle, err := admin.ParseHandle(r.PathValue("id"))
	if err != nil {
		return refuse(http.StatusBadRequest, "That is no message id: %v.", err)
	}
	details, err := c.desk.Message(r.Context(), handle, "")
	if errors.Is(err, outboxsql.ErrNotFound) {
		return refuse(http.StatusNotFound, "There is no message %s in this service's outbox or history. Another service may have sent it, or it has been purged.", handle)
	}
	if err != nil {
		return err
	}
	return render(w, r, http.StatusOK, page{"message", details[0].Type, "messages"}, details)
}

// A pick names a message in a form: its id, and for one row of an event a slash
// and the consumer.
type pick struct {
	admin.Handle
	consumer string
}

func pickText(ref outboxsql.Ref) string { return ref.ID.String() + "/" + url.PathEscape(ref.Consumer) }

func parsePick(text string) (p pick, err error) {
	id, consumer, _ := strings.Cut(text, "/")
	if p.Handle, err = admin.ParseHandle(id); err != nil {
		return p, err
	}
	if p.consumer, err = url.PathUnescape(consumer); err != nil {
		return p, err
	}
	return p, wire.CheckOptionalName("consumer", p.consumer)
}

// waitingText is admin.Why, in the few words that a table has room for.
func waitingText(wait adminsql.Wait) string {
	return map[adminsql.Wait]string{
		adminsql.WaitOperator: "needs you", adminsql.WaitHandler: "awaits handler", adminsql.WaitPause: "consumer paused",
		adminsql.WaitBackoff: "in backoff", adminsql.WaitDelay: "delayed", adminsql.WaitKey: "behind its key",
		adminsql.WaitSilence: "consumer silent", adminsql.WaitReply: "awaits reply", adminsql.WaitRelay: "due",
	}[wait]
}
