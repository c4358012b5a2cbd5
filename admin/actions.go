package admin

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/lib/pq"

	"github.com/amends/amends/admin/internal/adminsql"
	"github.com/amends/amends/internal/identitysql"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/wire"
)

const (
	kindMessage  = "message"
	kindConsumer = "consumer"
	kindSaga     = "saga"
	kindHandler  = "handler"
)

// These are all the kinds and verbs that are recorded. A query refuses any other.
var (
	actionKinds = []string{kindMessage, kindSaga, kindConsumer, kindSchedule, kindHandler, identitysql.KindDatabase}
	actionVerbs = []string{
		"add", "cancel", "dismiss", "new", "pair", "pause", "recheck", "remove",
		"repair", "resolve", "resume", "retry", "revoke", "route", "run", "skip", "unroute",
	}
)

// A Signature says who makes a change, and why. It is stored with the change.
type Signature struct {
	Operator, Reason string

	batch uuid.NullUUID
}

// batched returns a signature whose records are listed as one entry.
func (s Signature) batched() Signature {
	s.batch = uuid.NullUUID{UUID: uuid.New(), Valid: true}
	return s
}

// An Action is the record of one change by an operator.
type Action struct {
	Time     time.Time `json:"time"`
	Operator string    `json:"operator"`
	Verb     string    `json:"verb"`
	// Kind is what Subject names: a message, consumer, saga, schedule, handler or database.
	Kind string `json:"kind"`
	// Consumer tells apart the rows of one event.
	Consumer string `json:"consumer,omitempty"`
	// Detail is the action's argument, and Reason the operator's own words.
	Detail  string `json:"detail,omitempty"`
	Reason  string `json:"reason,omitempty"`
	Subject string `json:"subject"`
	// Role is the database role that the operator had logged in as.
	Role string `json:"role"`
	// Count is how many messages the entry stands for. If that is more than one, Subject
	// and Consumer are those of the first, and a query for its Batch lists them all.
	Count int       `json:"count"`
	Batch uuid.UUID `json:"batch,omitzero"`

	id int64
}

func (a *Action) fields() []any {
	return []any{
		&a.id, pg.Finite(&a.Time), &a.Operator, &a.Role, &a.Verb, &a.Kind, &a.Subject,
		pg.OrZero(&a.Consumer), pg.OrZero(&a.Detail), pg.OrZero(&a.Reason), pg.OrZero(&a.Batch), &a.Count,
	}
}

// An ActionQuery selects actions. An empty field matches all.
type ActionQuery struct {
	// A Verb or Kind that no action can have is a [UsageError].
	Verb, Kind string
	// Text is looked for in the operator, verb, kind, subject, consumer, detail and reason.
	Text string
	// Batch lists each message of one change to many.
	Batch uuid.UUID
	// After is the Next of the previous page, if any.
	After string
	// Limit is the size of the page. The default is 100.
	Limit int
}

// Actions lists what operators have done, newest first. A change to many messages is one entry.
func (c *Client) Actions(ctx context.Context, q ActionQuery) (Page[Action], error) {
	q.Verb, q.Kind = strings.ToLower(q.Verb), strings.ToLower(q.Kind)
	if err := cmp.Or(checkSearch(q.Text), checkChoice("verb", q.Verb, actionVerbs), checkChoice("kind", q.Kind, actionKinds)); err != nil {
		return Page[Action]{}, err
	}
	before, err := strconv.ParseInt(cmp.Or(q.After, strconv.FormatInt(math.MaxInt64, 10)), 10, 64)
	if err != nil {
		return Page[Action]{}, errPlace
	}
	limit := pageSize(q.Limit)
	statement, args := adminsql.ListActions, []any{q.Verb, q.Kind, pg.FreeTexts(storedForms(strings.Trim(q.Text, "… "))), before, limit + 1}
	if q.Batch != uuid.Nil {
		statement, args = adminsql.ListBatch, append(args, q.Batch)
	}
	actions, err := read(ctx, c.db, func(tx *pg.Tx) ([]Action, error) {
		return pg.Collect(ctx, tx, (*Action).fields, statement, args...)
	})
	return newPage(actions, limit, func(a Action) string { return strconv.FormatInt(a.id, 10) }), err
}

// checkChoice refuses a word that is neither empty nor one of the choices.
func checkChoice(what, word string, choices []string) error {
	if word == "" || slices.Contains(choices, word) {
		return nil
	}
	return usageError(what, fmt.Sprintf(`want one of %s, not "%.40s"`, strings.Join(choices, ", "), word))
}

// actionsOn returns the actions on one subject, newest first.
func actionsOn(ctx context.Context, tx *pg.Tx, kind, subject string) ([]Action, error) {
	actions, err := pg.Collect(ctx, tx, (*Action).fields, adminsql.ListActionsOn, kind, pq.StringArray{subject})
	slices.Reverse(actions)
	return orEmpty(actions), err
}

// record stores an action once for each subject. Call it in the transaction that
// makes the change, so that both commit or neither does. Its verb must be in actionVerbs.
func (s Signature) record(ctx context.Context, tx *pg.Tx, a Action, subjects ...string) error {
	text := func(text string) any { return pg.FreeText(wire.Clean(text)) }
	_, err := tx.Exec(ctx, adminsql.InsertActions,
		text(cmp.Or(s.Operator, "unknown")), a.Verb, a.Kind, a.Consumer, text(a.Detail), text(s.Reason), pq.StringArray(subjects), s.batch)
	return err
}
