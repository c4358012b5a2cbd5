package adminsql

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/outboxsql"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/message"
)

// A Filter picks messages of the outbox. A field that is left empty picks all.
type Filter struct {
	Consumer, Type, Key string
	// State is a row's state, or "unsettled" for either verdict.
	State string
}

// picked is a Filter's condition, on $1 to $4. No index can serve it, so a query
// that has it walks the primary key, once, however the statistics stand.
const picked = `($1 IN ('', consumer) AND $2 IN ('', type) AND $3 IN ('', key)
	AND ($4 IN ('', state) OR $4 = 'unsettled' AND NOT (` + outboxsql.IsUndecided + `))) IS TRUE`

func (f Filter) args(more ...any) []any {
	return append([]any{f.Consumer, f.Type, f.Key, f.State}, more...)
}

// A Wait is why a message is still in the outbox.
type Wait string

// The reasons, in the order in which they are looked for.
const (
	WaitOperator Wait = "operator" // it is dead
	WaitHandler  Wait = "handler"  // its verdict's handler has not succeeded
	WaitPause    Wait = "pause"    // its consumer is paused
	WaitBackoff  Wait = "backoff"  // it has failed, and is not due again yet
	WaitDelay    Wait = "delay"    // its sender asked for a later time
	WaitKey      Wait = "key"      // an earlier message of its key has no verdict
	WaitSilence  Wait = "silence"  // its consumer does not answer
	WaitReply    Wait = "reply"    // it was sent a moment ago
	WaitRelay    Wait = "relay"    // it is due
)

// A Message is a row of the outbox or the history, as an operator sees it.
type Message struct {
	outboxsql.Ref
	// Row is the table's integer id.
	Row   int64  `json:"row"`
	Type  string `json:"type"`
	Key   string `json:"key,omitempty"`
	State string `json:"state"`
	// Waiting is empty once the message has settled.
	Waiting Wait `json:"waiting,omitempty"`
	// Behind is the first message of its key that has no verdict, if that is another.
	Behind        uuid.UUID `json:"behind,omitzero"`
	Revoked       bool      `json:"revoked"`
	Attempt       int       `json:"attempt"`
	Failures      int       `json:"failures"`
	Error         string    `json:"error,omitempty"`
	Reason        string    `json:"reason,omitempty"`
	CorrelationID string    `json:"correlation_id,omitempty"`
	Created       time.Time `json:"create_time,omitzero"`
	Due           time.Time `json:"due_time,omitzero"`
	Sent          time.Time `json:"send_time,omitzero"`
	Deadline      time.Time `json:"deadline,omitzero"`
	Settled       time.Time `json:"settle_time,omitzero"`
}

func (m *Message) fields() []any {
	return []any{
		&m.ID, &m.Consumer, &m.Row, &m.Type, pg.OrZero(&m.Key), &m.Revoked, &m.Attempt, &m.Failures, pg.OrZero(&m.Error),
		pg.OrZero(&m.Reason), pg.OrZero(&m.CorrelationID), pg.Finite(&m.Created),
		&m.State, pg.Finite(&m.Due), pg.Finite(&m.Sent), pg.Finite(&m.Deadline), pg.Finite(&m.Settled), pg.OrZero(&m.Behind), pg.OrZero(&m.Waiting),
	}
}

const (
	sharedColumns  = `message_id, consumer, id, type, key, revoked, attempt, failures, error, reason, correlation_id, create_time`
	historyColumns = sharedColumns + `, verdict, NULL, NULL, NULL, settle_time, NULL, NULL`
	outboxColumns  = sharedColumns + `, state, due_time, send_time, deadline, NULL, ` + keyHead + `, CASE
		WHEN state = 'dead' THEN 'operator'
		WHEN state <> 'pending' THEN 'handler'
		WHEN (SELECT paused FROM amends.consumers WHERE name = o.consumer) THEN 'pause'
		WHEN send_time IS NULL AND due_time > statement_timestamp() THEN CASE WHEN failures > 0 THEN 'backoff' ELSE 'delay' END
		WHEN send_time IS NULL AND (parked_behind IS NOT NULL OR ` + keyHead + ` IS NOT NULL) THEN 'key'
		WHEN send_time <= ` + overdueAt + ` OR send_time IS NOT NULL AND attempt - 1 > failed_attempt THEN 'silence'
		WHEN send_time IS NOT NULL THEN 'reply'
		WHEN (SELECT true FROM amends.outbox WHERE ` + outboxsql.IsUnanswered + ` AND consumer = o.consumer AND type = o.type
		        AND send_time > (SELECT reply_time FROM amends.flows WHERE consumer = o.consumer AND type = o.type)
		        AND send_time <= ` + overdueAt + ` ORDER BY send_time LIMIT 1) THEN 'silence'
		ELSE 'relay' END`

	keyHead = `CASE WHEN key IS NOT NULL AND NOT revoked AND state = 'pending' THEN (
		SELECT p.message_id FROM amends.outbox p
		WHERE p.consumer = o.consumer AND p.key = o.key AND p.id < o.id AND p.state IN ('pending', 'dead')
		ORDER BY p.id LIMIT 1) END`
	overdueAt = `(SELECT statement_timestamp() - least(resend_after, '5 seconds') FROM amends.consumers WHERE name = o.consumer)`
)

// Messages returns up to limit of the outbox's messages after a Ref. They come
// in the order of their ids, which is by age to the millisecond.
func Messages(ctx context.Context, tx *pg.Tx, f Filter, after outboxsql.Ref, limit int) ([]Message, error) {
	return pg.Collect(ctx, tx, (*Message).fields, `
		SELECT `+outboxColumns+` FROM amends.outbox o WHERE `+picked+` AND (message_id, consumer) > ($5, $6)
		ORDER BY message_id, consumer LIMIT $7`, f.args(after.ID, after.Consumer, limit)...)
}

// A Handle is how an operator names a message: by its id, or else by its row's.
type Handle struct {
	ID  uuid.UUID
	Row int64
}

// Find returns what a handle names: one row of the outbox or the history, or for
// an event one for each consumer. It returns ErrNotFound if there is none.
func Find(ctx context.Context, tx *pg.Tx, h Handle) ([]Message, error) {
	if h.Row != 0 {
		return findRow(ctx, tx, h.Row)
	}
	// One snapshot, so that a message that is being settled is found once.
	found, err := pg.Collect(ctx, tx, (*Message).fields, `
		SELECT `+outboxColumns+` FROM amends.outbox o WHERE message_id = $1
		UNION ALL SELECT `+historyColumns+` FROM amends.history WHERE message_id = $1`, h.ID)
	if err == nil && len(found) == 0 {
		err = outboxsql.ErrNotFound
	}
	return found, err
}

// findRow reads whole tables: an index on the row's id would cost every Send.
func findRow(ctx context.Context, tx *pg.Tx, row int64) ([]Message, error) {
	ids, err := pg.SelectAll[uuid.UUID](ctx, tx, `
		SELECT message_id FROM amends.outbox WHERE id = $1 UNION ALL SELECT message_id FROM amends.history WHERE id = $1 LIMIT 1`, row)
	if err != nil {
		return nil, err
	}
	if len(ids) == 0 {
		return nil, outboxsql.ErrNotFound
	}
	found, err := Find(ctx, tx, Handle{ID: ids[0]})
	return slices.DeleteFunc(found, func(m Message) bool { return m.Row != row }), err
}

// Contents are the large parts of a message. One that is past the limit, as only
// in a row put in by hand, is left out.
type Contents struct {
	Payload json.RawMessage `json:"payload,omitempty"`
	Result  json.RawMessage `json:"result,omitempty"`
}

// ReadContents returns a message's payload and result.
func ReadContents(ctx context.Context, tx *pg.Tx, ref outboxsql.Ref) (Contents, error) {
	const columns = `CASE WHEN octet_length(payload::text) <= $3 THEN payload END, CASE WHEN octet_length(result::text) <= $3 THEN result END`
	return pg.One(ctx, tx, func(c *Contents) []any { return []any{pg.RawJSON(&c.Payload), pg.RawJSON(&c.Result)} }, `
		SELECT `+columns+` FROM amends.outbox WHERE message_id = $1 AND consumer = $2
		UNION ALL SELECT `+columns+` FROM amends.history WHERE message_id = $1 AND consumer = $2
		LIMIT 1`, ref.ID, ref.Consumer, message.MaxPayloadBytes)
}
