package admin

import (
	"cmp"
	"context"
	"time"

	"github.com/lib/pq"

	"github.com/amends/amends/admin/internal/adminsql"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/wire"
)

const (
	kindMessage  = "message"
	kindConsumer = "consumer"
	kindSaga     = "saga"
	kindHandler  = "handler"
)

// A Signature says who makes a change, and why. It is stored with the change.
type Signature struct{ Operator, Reason string }

// An Action is the record of one change by an operator.
type Action struct {
	Time     time.Time `json:"time"`
	Operator string    `json:"operator"`
	Verb     string    `json:"verb"`
	// Kind is what Subject names: a message, consumer, saga, handler or database.
	Kind string `json:"kind"`
	// Consumer tells apart the rows of one event.
	Consumer string `json:"consumer,omitempty"`
	// Detail is the action's argument, and Reason the operator's own words.
	Detail  string `json:"detail,omitempty"`
	Reason  string `json:"reason,omitempty"`
	Subject string `json:"subject"`
	// Role is the database role that the operator had logged in as.
	Role string `json:"role"`
}

func (a *Action) fields() []any {
	return []any{pg.Finite(&a.Time), &a.Operator, &a.Role, &a.Verb, &a.Kind, &a.Subject, pg.OrZero(&a.Consumer), pg.OrZero(&a.Detail), pg.OrZero(&a.Reason)}
}

// An ActionQuery selects actions.
type ActionQuery struct {
	// Limit is the size of the page. The default is 100.
	Limit int
}

// Actions lists what operators have done, newest first.
func (c *Client) Actions(ctx context.Context, q ActionQuery) (Page[Action], error) {
	limit := pageSize(q.Limit)
	actions, err := read(ctx, c.db, func(tx *pg.Tx) ([]Action, error) {
		return pg.Collect(ctx, tx, (*Action).fields, adminsql.ListActions, limit+1)
	})
	return newPage(actions, limit), err
}

// actionsOn returns the latest actions on one subject, newest first.
func actionsOn(ctx context.Context, tx *pg.Tx, kind, subject string) ([]Action, error) {
	actions, err := pg.Collect(ctx, tx, (*Action).fields, adminsql.ListActionsOn, kind, subject, defaultPageSize)
	return orEmpty(actions), err
}

// record stores an action once for each subject. Call it in the transaction that
// makes the change, so that both commit or neither does.
func (s Signature) record(ctx context.Context, tx *pg.Tx, a Action, subjects ...string) error {
	text := func(text string) any { return pg.FreeText(wire.Clean(text)) }
	_, err := tx.Exec(ctx, adminsql.InsertActions,
		text(cmp.Or(s.Operator, "unknown")), a.Verb, a.Kind, a.Consumer, text(a.Detail), text(s.Reason), pq.StringArray(subjects))
	return err
}
