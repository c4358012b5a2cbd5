package adminsql

import (
	"context"
	"time"

	"github.com/lib/pq"

	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/wire"
)

// The kinds of thing that an operator acts on.
const (
	KindMessage  = "message"
	KindConsumer = "consumer"
	KindSaga     = "saga"
	KindHandler  = "handler"
)

// An Action is what an operator did to one thing.
type Action struct {
	Operator string `json:"operator"`
	Verb     string `json:"verb"`
	Kind     string `json:"kind"`
	// Consumer tells apart the rows of one event.
	Consumer string `json:"consumer,omitempty"`
	// Detail is the action's argument, and Reason the operator's own words.
	Detail string `json:"detail,omitempty"`
	Reason string `json:"reason,omitempty"`
}

// A Record is an Action as it was stored.
type Record struct {
	Time time.Time `json:"time"`
	Action
	Subject string `json:"subject"`
	// Role is the database role that the operator had logged in as.
	Role string `json:"role"`
}

func (r *Record) fields() []any {
	return []any{pg.Finite(&r.Time), &r.Operator, &r.Role, &r.Verb, &r.Kind, &r.Subject, pg.OrZero(&r.Consumer), pg.OrZero(&r.Detail), pg.OrZero(&r.Reason)}
}

const recordColumns = `create_time, operator, role, verb, kind, subject, consumer, detail, reason`

// RecordAction stores an action once for each subject. Call it in the transaction that
// makes the change, so that neither stands without the other.
func RecordAction(ctx context.Context, tx *pg.Tx, a Action, subjects ...string) error {
	_, err := tx.Exec(ctx, `
		INSERT INTO amends.actions (operator, verb, kind, consumer, detail, reason, subject)
		SELECT $1, $2, $3, nullif($4, ''), nullif($5, ''), nullif($6, ''), unnest($7::text[])`,
		pg.FreeText(wire.Clean(a.Operator)), a.Verb, a.Kind, a.Consumer, pg.FreeText(wire.Clean(a.Detail)), pg.FreeText(wire.Clean(a.Reason)), pq.StringArray(subjects))
	return err
}

// Records returns the latest actions, newest first.
func Records(ctx context.Context, tx *pg.Tx, limit int) ([]Record, error) {
	return pg.Collect(ctx, tx, (*Record).fields, `SELECT `+recordColumns+` FROM amends.actions ORDER BY id DESC LIMIT $1`, limit)
}

// RecordsOf returns the latest actions on one thing, newest first.
func RecordsOf(ctx context.Context, tx *pg.Tx, kind, subject string, limit int) ([]Record, error) {
	// The range keeps the plan from walking the primary key instead.
	return pg.Collect(ctx, tx, (*Record).fields, `
		SELECT `+recordColumns+` FROM amends.actions WHERE kind = $1 AND subject BETWEEN $2 AND $2
		ORDER BY subject DESC, id DESC LIMIT $3`, kind, subject, limit)
}
