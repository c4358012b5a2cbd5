package main

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/test/harness"
)

func TestEachWayOutOfDeathSettlesTheMessageAndFreesItsKey(t *testing.T) {
	t.Parallel()
	r := harness.New(t, outbox.Consumer{MaxFailures: 1})
	d := operator{t: t, db: r.Sender}
	sale := message.Define[int, int]("Sale")
	var fixed atomic.Bool
	in, out := r.Inbox(), r.Outbox()
	harness.Must(t, inbox.Handle(in, sale, func(_ context.Context, _ message.Tx, m inbox.Message[int]) (int, error) {
		if m.Payload == 0 && !fixed.Load() {
			return 0, errors.New("broken")
		}
		return 0, nil
	}))
	harness.Exec(t, r.Sender, `CREATE TABLE restocks (key text, reason text)`)
	harness.Must(t, outbox.OnRejected(out, sale, func(ctx context.Context, tx message.Tx, m outbox.Rejected[int]) error {
		_, err := tx.ExecContext(ctx, `INSERT INTO restocks VALUES ($1, $2)`, m.Key, m.Reason)
		return err
	}))
	for _, key := range []string{"a", "b", "c", "d"} {
		r.SendMany(out, 2, sale.New, outbox.Key(key))
	}
	harness.Start(t, in)
	harness.Start(t, out)
	harness.Await(t, r.Sender, 8, `SELECT count(*) FROM amends.outbox WHERE state = 'dead' OR parked_behind IS NOT NULL`)
	d.prints("messages list --state DEAD --key b", "3 shop Sale b dead operator 1", "broken")

	fixed.Store(true)
	d.prints("messages retry 1", "Retried 1 message.")
	d.prints("messages revoke --key b --state dead --yes", "revoke 1 message.")
	d.fails("messages resolve 5 --verdict rejected", "revoke it")
	d.prints("messages resolve 5 --verdict rejected --force --reason checked --operator ops", "Resolved 1 message.")
	d.prints("messages resolve 7 --verdict applied --force --result 42", "Resolved 1 message.")

	r.Drained()
	harness.Expect(t, r.Sender, "a a r a r a a a", `SELECT string_agg(left(verdict, 1), ' ' ORDER BY id) FROM amends.history`)
	harness.Expect(t, r.Sender, "b revoked by the sender, c checked", `SELECT string_agg(key || ' ' || reason, ', ' ORDER BY key) FROM restocks`)
	d.prints("messages show 5", "state: rejected", "It settled at", "ops resolve", "rejected --force checked")
	d.prints("messages show 7 --json", `"result":42`)
	d.fails("messages retry 1", "settled already, as applied")
	harness.Expect(t, r.Sender, 4, `SELECT count(*) FROM amends.actions`)
}

func TestShowSaysWhyAMessageWaits(t *testing.T) {
	t.Parallel()
	d := newOperator(t)
	d.prints("consumers add idle", "idle")
	d.prints("consumers pause idle", "idle true")
	head := d.put(`state = 'dead', key = 'k', error = E'\x1b[2J\tboom', create_time = now() - interval '1 day'`)
	for set, want := range map[string]string{
		`key = 'k'`:                             "held up by message " + head,
		`consumer = 'idle'`:                     "paused",
		`due_time = 'infinity'`:                 "delayed",
		`failures = 1, due_time = '2999-01-01'`: "backoff until",
		`send_time = '2001-01-01', attempt = 1`: "silent",
		`send_time = '2999-01-01', attempt = 1`: "awaits the reply",
		`state = 'rejected'`:                    "has the handler",
		`create_time = '-infinity'`:             "It is due",
	} {
		d.prints("messages show "+d.put(set), want, `payload: {"N":1}`)
	}
	d.prints("messages show "+strings.ToUpper(head), `\x1b[2J\tboom`)
	d.prints("messages list --json", `"waiting":"key","behind":"`+head, `"more":false`)
	d.prints("messages list --limit 2", "There are more")
	if got, err := d.run("status"); err != nil || strings.Contains(got, "horizon") {
		t.Errorf("a message within the retention matters: %v: %s", err, got)
	}
	harness.Exec(t, d.db, `UPDATE amends.outbox SET create_time = now() - interval '8 days' WHERE message_id = $1`, head)
	d.prints("status", "shop's purge horizon cannot pass message "+head+" (Sale, dead)", "idle is paused")
	d.prints("status --json", `"oldest_message":{"id":"`+head)
}

func TestAChangeThatIsUnsafeOrUnclearIsRefused(t *testing.T) {
	t.Parallel()
	d := newOperator(t)
	d.prints("consumers add old --format bare --bare-type Sale", "bare")
	delayed, stored := d.put(`due_time = '2999-01-01'`), d.put(`state = 'rejected'`)
	awaited, bare := d.put(`state = 'applied', listener = '@saga'`), d.put(`consumer = 'old', state = 'dead'`)
	event := d.put(`state = 'dead'`)
	d.put(`state = 'dead', consumer = 'old', message_id = '` + event + `'`)
	const rows = `SELECT string_agg(o::text, '' ORDER BY id) FROM amends.outbox o`
	before := harness.Value[string](t, d.db, rows)

	for line, cause := range map[string]string{
		"retry " + delayed: "no attempt to repeat",
		"resolve --force --verdict applied " + delayed: "not dead",
		"dismiss --force " + delayed:                   "no verdict",
		"revoke " + stored:                             "has its verdict",
		"resolve --verdict applied " + stored:          "has its verdict",
		"dismiss " + awaited:                           "saga",
		"revoke " + bare:                               "bare format",
		"resolve --verdict applied " + event:           "--consumer",
		"resolve " + bare:                              "--verdict",
		"resolve 4 --verdict applied --result {":       "--result",
		"retry " + bare + " 999":                       "no such message",
		"retry " + bare + " --type Other":              "does not match",
		"retry --yes":                                  "give a message's id",
		"retry --yes --state dead --key=":              "empty",
		"retry --state dead":                           "retry 3 messages, as there is no terminal",
		"show soon":                                    "UUID",
		"list --state stuck":                           "pending, dead",
		"list --limit 10001":                           "10000",
	} {
		d.fails("messages "+line, cause)
	}
	harness.Expect(t, d.db, before, rows)

	d.prints("messages dismiss --state unsettled --yes", "Dismissed 1 message. Skipped 1:")
	harness.Expect(t, d.db, "rejected", `SELECT verdict FROM amends.history`)
}

// typing is an operator who does something else before answering.
type typing struct {
	meanwhile func()
	io.Reader
}

func (k typing) Read(p []byte) (int, error) {
	k.meanwhile()
	return k.Reader.Read(p)
}

func TestAChangeByFilterCoversWhatWasAgreedTo(t *testing.T) {
	t.Parallel()
	d := newOperator(t)
	harness.Exec(t, d.db, `INSERT INTO amends.outbox (consumer, type, payload, state)
		SELECT 'shop', 'Sale', '{}', CASE WHEN n % 2 = 0 THEN 'dead' ELSE 'pending' END FROM generate_series(1, 2400) n`)
	const dead = `SELECT count(*) FROM amends.outbox WHERE state = 'dead'`

	d.prints("messages retry --state dead --dry-run", "Would retry 1200 messages.", "and 1190 more")
	d.terminal = terminal{strings.NewReader("\n"), io.Discard}
	d.fails("messages retry --state dead", "nothing was changed")
	harness.Expect(t, d.db, 1200, dead)

	d.terminal.keys = typing{func() { d.put(`state = 'dead'`) }, strings.NewReader("Y\r\n")}
	d.prints("messages retry --state dead --json", `"changed":1200`)
	harness.Expect(t, d.db, 1, dead)
	harness.Expect(t, d.db, 1200, `SELECT count(*) FROM amends.actions WHERE verb = 'retry'`)

	die := func() {
		harness.Exec(t, d.db, `UPDATE amends.outbox SET state = 'dead', update_time = now() WHERE id = 1`)
	}
	d.terminal.keys = typing{die, strings.NewReader("yes\n")}
	d.prints("messages resolve --state dead --verdict applied --force", "Resolved 1 message.")
}

func TestARejectionThatComesWhileTheOperatorIsAskedIsNotDismissed(t *testing.T) {
	t.Parallel()
	d := newOperator(t)
	late := d.put(`state = 'pending'`)
	d.put(`state = 'rejected'`)
	reject := func() {
		harness.Exec(t, d.db, `UPDATE amends.outbox SET state = 'rejected', update_time = now() WHERE message_id = $1`, late)
	}
	d.terminal = terminal{typing{reject, strings.NewReader("yes\n")}, io.Discard}
	d.prints("messages dismiss --state rejected", "Dismissed 1 message.")
	harness.Expect(t, d.db, late, `SELECT message_id::text FROM amends.outbox`)
}

func TestABareMessageThatIsNeverAnsweredCanBeResolved(t *testing.T) {
	t.Parallel()
	d := newOperator(t)
	harness.Exec(t, d.db, `UPDATE amends.consumers SET format = 'bare', bare_type = 'Sale'`)
	id := d.put(`attempt = 9, send_time = now()`)
	d.fails("messages resolve --verdict rejected "+id, "--force")
	d.prints("messages resolve --force --verdict rejected "+id, "Resolved 1 message.")
	harness.Expect(t, d.db, "rejected", `SELECT state FROM amends.outbox`)
}

func TestARowThatACallerHoldsIsReportedAndTheRestChange(t *testing.T) {
	t.Parallel()
	d := newOperator(t)
	held := d.put(`state = 'dead'`)
	d.put(`state = 'dead'`)
	_, err := harness.Begin(t, d.db).ExecContext(t.Context(), `SELECT FROM amends.outbox WHERE message_id = $1 FOR UPDATE`, held)
	harness.Must(t, err)

	d.fails("messages retry --state dead --yes", "1 message left alone: another transaction")

	harness.Expect(t, d.db, held, `SELECT string_agg(message_id::text, ' ') FROM amends.outbox WHERE state = 'dead'`)
}

func TestConsumersAreSteeredAndEachStepIsRecorded(t *testing.T) {
	t.Parallel()
	d := newOperator(t)
	d.prints("consumers pause shop --reason deploy", "shop true")
	d.prints("consumers add shop --retry-after 3s --json", `"paused":true`, `"resend_after":"5s","retry_after":"3s"`)
	d.prints("consumers route shop Paid Placed", "Paid, Placed")
	d.prints("consumers unroute shop Paid --json", `"events":["Placed"]`)
	d.prints("consumers resume shop", "shop false")
	d.fails("consumers unroute shop Placed Paid", "not routed")
	d.fails("consumers pause shp", "undeclared")
	d.fails("consumers route shp Paid", "undeclared")
	d.fails("consumers add mail --max-failures 0", "--max-failures")
	d.fails("consumers add mail --format bare", "one type")

	d.prints("consumers list --json", `{"consumers":[{"name":"shop","paused":false,"events":["Placed"]`)
	d.prints("actions", "pause consumer shop - deploy", "--retry-after=3s")
	harness.Expect(t, d.db, "add pause add route unroute resume", `SELECT string_agg(verb, ' ' ORDER BY id) FROM amends.actions`)
}

func TestUnroutedEventsAreCountedUntilTheyArePurged(t *testing.T) {
	t.Parallel()
	d := newOperator(t)
	harness.Exec(t, d.db, `
		INSERT INTO amends.unrouted VALUES (gen_random_uuid(), now(), 'Paid'), (gen_random_uuid(), '2001-01-01', 'Paid');
		INSERT INTO amends.sources VALUES ('mail', gen_random_uuid(), '2001-01-01Z')`)

	d.prints("status", "Paid 2")
	d.prints("purge --json", `"unrouted":1`)
	d.prints("status --json", `"unrouted":[{"type":"Paid","count":1}]`, `"horizon":"2001-01-01T00:00:00Z"`)
}

func TestAMisspeltNameIsNotTakenForOneWithNothingStuck(t *testing.T) {
	t.Parallel()
	d := newOperator(t)
	for _, command := range []string{"list", "retry --dry-run", "revoke --yes", "resolve --yes --verdict applied", "dismiss --yes"} {
		d.fails("messages "+command+" --consumer shpo", `consumer: "shpo" is unknown to this database, which has ["shop"]`)
	}
	d.prints("messages revoke --yes --consumer shop", "0 messages")
	d.put(`consumer = 'undeclared', state = 'dead'`)
	d.prints("messages list --consumer undeclared --state pending", "No message matches")
	d.prints("messages resolve --yes --verdict applied --consumer undeclared", "Resolved 1 message")

	d.fails("sagas list --name trip", `saga: "trip" is unknown to this database, which has none`)
	d.trips(new(atomic.Bool))
	d.prints("sagas list --name trip", "No saga matches")
}

func TestJSONCannotSteerATerminal(t *testing.T) {
	t.Parallel()
	d := newOperator(t)
	id := d.put("key = '£\u009b2J', payload = '\"\u009d0;title\u009c\"'")
	d.prints("messages show --json "+id, `"key":"£\u009b2J"`, `"payload":"\u009d0;title\u009c"`)
}
