package adminsql

import (
	"context"
	"fmt"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/internal/pg"
)

// A Search picks messages of the outbox, oldest first, or of the history, newest first.
type Search struct {
	// In the history, the Filter's State is the verdict.
	Filter
	Settled bool
	// Text is looked for in the key, the correlation id, the error, the reason and
	// the payload as it was written. The case of ASCII letters does not matter.
	Text string
	// After is the last message of the page before, if any.
	After outboxsql.Ref
}

// nearby is how far a search follows the index. Past that, matches are so rare
// that reading the table in its own order is quicker.
const nearby = 5000

// A shelf is a table of messages, as a search reads it.
type shelf struct{ table, columns, order, beyond, picked string }

var (
	outboxShelf = shelf{
		`amends.outbox`, outboxColumns, `message_id, consumer`, `(message_id, consumer) > ($6::uuid, $7::text)`, picked,
	}
	historyShelf = shelf{
		`amends.history`, historyColumns, `message_id DESC, consumer DESC`,
		`message_id <= $6::uuid AND (message_id, consumer) < ($6, $7::text)`,
		`($1 IN ('', consumer) AND $2 IN ('', type) AND $3 IN ('', key) AND $4 IN ('', verdict)) IS TRUE`,
	}
)

const mentions = `($5 = '' OR strpos(lower(concat_ws(E'\n', key, correlation_id, error, reason, payload::text) COLLATE "C"), lower($5 COLLATE "C")) > 0)`

// SearchMessages returns up to limit of the messages that s picks.
func SearchMessages(ctx context.Context, tx *pg.Tx, s Search, limit int) ([]Message, error) {
	from := outboxShelf
	if s.Settled {
		if from = historyShelf; s.After.ID == uuid.Nil {
			s.After.ID = uuid.Max
		}
	}
	matches := from.picked + ` AND ` + mentions
	args := s.args(s.Text, s.After.ID, s.After.Consumer, limit)
	ids, err := pg.Collect(ctx, tx, pg.Scalar[uuid.UUID], fmt.Sprintf(`
		SELECT message_id FROM (SELECT * FROM %s WHERE %s ORDER BY %s LIMIT %d) near WHERE %s ORDER BY %[3]s LIMIT $8`,
		from.table, from.beyond, from.order, nearby, matches), args...)
	if err == nil && len(ids) < limit {
		// The first term of the order keeps the planner off the index.
		ids, err = pg.SelectAllWithoutJIT[uuid.UUID](ctx, tx, fmt.Sprintf(`
			SELECT message_id FROM %s WHERE (%s) IS TRUE AND %s ORDER BY revoked IS NULL, %s LIMIT $8`,
			from.table, from.beyond, matches, from.order), args...)
	}
	if err != nil {
		return nil, err
	}
	return pg.Collect(ctx, tx, (*Message).fields, fmt.Sprintf(`
		SELECT %s FROM %s o WHERE message_id = ANY ($9) AND (%s) IS TRUE AND %s ORDER BY %s LIMIT $8`,
		from.columns, from.table, from.beyond, matches, from.order), append(args, pg.IDArray(ids))...)
}

// A MessageCount counts the messages that a filter picks.
type MessageCount struct {
	Count int `db:"count"`
	// LastRow is the highest row among them, for [Plan.StopAt].
	LastRow int64 `db:"last_row"`
}

// CountMessages reads the whole outbox, but far sooner than a Plan does.
func CountMessages(ctx context.Context, tx *pg.Tx, f Filter) (MessageCount, error) {
	rows, err := pg.SelectAllWithoutJIT[MessageCount](ctx, tx, `SELECT count(*), coalesce(max(id), 0) AS last_row FROM amends.outbox WHERE `+picked, f.args()...)
	if err != nil {
		return MessageCount{}, err
	}
	return rows[0], nil
}

// StopAt leaves out of the plan the rows after one, which its operator has not seen.
func (p *Plan) StopAt(row int64) { p.lastRow = min(p.lastRow, row) }
