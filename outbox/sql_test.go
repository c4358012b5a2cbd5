package outbox_test

import (
	"database/sql"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/test/harness"
)

func TestSQLSendsAndPublishes(t *testing.T) {
	t.Parallel()
	s := newShop(t, outbox.Consumer{Events: []string{harness.Sale.Name()}})
	s.StartSeller(nil)
	s.StartSender()

	start := time.Now()
	id := harness.Value[uuid.UUID](t, s.Sender, `
		SELECT amends.send('shop', 'Sale', json_build_object('N', 1), key => 'k', correlation_id => 'request-1',
		                   not_before => now() + interval '300ms', deadline => now() + interval '1 hour')`)
	harness.Exec(t, s.Sender, `SELECT amends.publish('Sale', '{"N":2,"Note":"\u0000"}', key => 'k')`)
	harness.Exec(t, s.Sender, `SELECT amends.publish('Sale', '{"N":3}', deadline => now())`)
	unheard := harness.Value[uuid.UUID](t, s.Sender, `SELECT amends.publish('Rumour', 'null')`)

	s.CheckBooks(2, 1)
	harness.Expect(t, s.Receiver, "1 2", soldInOrder)
	harness.Expect(t, s.Receiver, "request-1",
		`SELECT correlation_id FROM amends.inbox WHERE message_id = $1 AND create_time >= $2`, id, start.Add(300*time.Millisecond))
	harness.Expect(t, s.Sender, unheard.String(), `SELECT string_agg(message_id::text, ' ') FROM amends.unrouted`)
	if id.Version() != 7 {
		t.Errorf("%s is not a UUIDv7", id)
	}
}

// A posting is the arguments of a Send, or with no consumer of a Publish.
type posting struct {
	consumer, messageType, payload, key, correlationID string
	notBefore, deadline                                time.Time
}

func (p posting) inGo(t *testing.T, out *outbox.Outbox, tx *sql.Tx) (err error) {
	m := message.Message{Type: p.messageType, Payload: json.RawMessage(p.payload)}
	options := []outbox.Option{outbox.Key(p.key), outbox.CorrelationID(p.correlationID), outbox.NotBefore(p.notBefore), outbox.Deadline(p.deadline)}
	if p.consumer == "" {
		_, err = out.Publish(t.Context(), tx, m, options...)
	} else {
		_, err = out.Send(t.Context(), tx, p.consumer, m, options...)
	}
	return err
}

func (p posting) inSQL(t *testing.T, db *sql.DB) (err error) {
	orNull := func(t time.Time) sql.NullTime { return sql.NullTime{Time: t, Valid: !t.IsZero()} }
	args := []any{p.messageType, p.payload, p.key, orNull(p.notBefore), orNull(p.deadline), p.correlationID}
	if p.consumer == "" {
		_, err = db.ExecContext(t.Context(), `SELECT amends.publish($1, $2, $3, $4, $5, $6)`, args...)
	} else {
		_, err = db.ExecContext(t.Context(), `SELECT amends.send($7, $1, $2, $3, $4, $5, $6)`, append(args, p.consumer)...)
	}
	return err
}

func nested(depth int, inner string) string {
	return strings.Repeat("[", depth) + inner + strings.Repeat("]", depth)
}

func TestGoAndSQLRefuseTheSameMessages(t *testing.T) {
	t.Parallel()
	db, _ := harness.Database(t)
	out := outbox.New(db, nil, outbox.Config{})
	events := []string{"Sale"}
	harness.Must(t, out.Declare(t.Context(), outbox.Consumer{Name: "shop", Events: events}))
	harness.Must(t, out.Declare(t.Context(), outbox.Consumer{Name: "till", Events: events, Format: message.Bare, BareType: "Sale"}))
	longest, tooLong := strings.Repeat("é", 127)+"x", strings.Repeat("é", 128)
	largest, far := `"`+strings.Repeat("x", message.MaxPayloadBytes-2)+`"`, time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC)

	tx := harness.Begin(t, db)
	for _, c := range []struct {
		refusal string
		change  func(*posting)
	}{
		{"", func(p *posting) {
			p.messageType, p.key, p.correlationID, p.payload = longest, longest, longest, largest
		}},
		{"", func(p *posting) { p.payload = nested(9999, `"\\","[\"[{"`) }},
		{"", func(p *posting) { p.payload = nested(1, strings.Repeat(`{"a":[]},`, 10000)+"1") }},
		{"nested deeper than the limit of 9999", func(p *posting) { p.payload = nested(9999, `"\\","\"]]",{}`) }},
		{"", func(p *posting) { p.consumer = "" }},
		{"payload: it has 1048577 bytes, and the limit is 1048576", func(p *posting) { p.payload = `"x` + largest[1:] }},
		{"type: it is empty", func(p *posting) { p.messageType = "" }},
		{"type: it must not begin with @", func(p *posting) { p.messageType = "@saga" }},
		{"type: it has 256 bytes, and the limit is 255", func(p *posting) { p.consumer, p.messageType = "", tooLong }},
		{"key: it has 256 bytes", func(p *posting) { p.key = tooLong }},
		{"correlation id: it has 256 bytes", func(p *posting) { p.correlationID = tooLong }},
		{"consumer: it has 256 bytes", func(p *posting) { p.consumer = tooLong }},
		{"deadline: the year", func(p *posting) { p.deadline = far }},
		{"not-before time: the year", func(p *posting) { p.notBefore = far }},
		{`undeclared consumer "Shop"`, func(p *posting) { p.consumer = "Shop" }},
		{`carries only the type "Sale"`, func(p *posting) { p.consumer, p.messageType = "till", "Gift" }},
		{"takes no deadline", func(p *posting) { p.consumer, p.deadline = "till", time.Now() }},
		{"bare format", func(p *posting) { p.consumer, p.deadline = "", time.Now() }},
	} {
		p := posting{consumer: "shop", messageType: "Sale", payload: `{}`}
		c.change(&p)
		inGo := p.inGo(t, out, tx)
		for language, err := range map[string]error{"Go": inGo, "SQL": p.inSQL(t, db)} {
			if (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
				t.Errorf("%s gives %v, want %q", language, err, c.refusal)
			}
		}
		if inGo != nil && !errors.Is(inGo, message.ErrInvalid) && !errors.Is(inGo, outbox.ErrUndeclared) {
			t.Errorf("%v does not say that the transaction is usable", inGo)
		}
	}

	harness.Must(t, tx.Commit())
	harness.Expect(t, db, "10 rows, 2 for till",
		`SELECT count(*) || ' rows, ' || count(*) FILTER (WHERE consumer = 'till') || ' for till' FROM amends.outbox`)
}
