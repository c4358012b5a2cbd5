package main

import (
	"context"
	"database/sql"
	"errors"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/internal/cli"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/saga"
	"github.com/amends/amends/test/harness"
)

func TestATraceIsOneTimelineFromAnyOfItsIds(t *testing.T) {
	t.Parallel()
	r := harness.New(t, outbox.Consumer{})
	d := operator{t: t, db: r.Sender, peers: []cli.Peer{{Name: "shop", DB: r.Receiver}, {Name: "self", DB: r.Sender}}}
	sale := message.Define[int, int]("Sale")
	var tried sync.Map
	in, out := r.Inbox(), r.Outbox()
	harness.Must(t, inbox.Handle(in, sale, func(_ context.Context, _ message.Tx, m inbox.Message[int]) (int, error) {
		if _, again := tried.LoadOrStore(m.ID, true); !again {
			return 0, errors.New("\x1b[2Jboom")
		}
		return 0, nil
	}))
	engine := saga.New(r.Sender, saga.Config{Outbox: out, Logger: testenv.Logger(t)})
	order, err := saga.Register(t.Context(), engine, saga.Steps[int]{Name: "order", Steps: []saga.Step[int]{
		{Name: "sell", Do: saga.Remote("shop", sale, func(n int) int { return n }, nil)},
	}})
	harness.Must(t, err)
	harness.Start(t, in)
	harness.Start(t, out)
	harness.Start(t, engine)
	for _, key := range []string{"o-1", "o-2"} {
		harness.InTx(t, r.Sender, func(tx *sql.Tx) error {
			_, err := order.Start(message.WithCorrelationID(t.Context(), "cart"+key), tx, key, 1)
			return err
		})
	}
	harness.Await(t, r.Sender, 2, `SELECT count(*) FROM amends.sagas WHERE status = 'completed'`)
	r.Send(out, sale.New(0), outbox.Key("retried"))
	r.Drained()
	got, err := d.run("trace retried")
	if want := regexp.MustCompile(`Sent Sale .* last with: \\x1b\[2Jboom .* Applied Sale\. .* after \d+ attempts`); err != nil || !want.MatchString(got) {
		t.Errorf("%v: %s", err, got)
	}
	later := d.put(`key = 'parcel-1', correlation_id = 'carto-1', due_time = '2999-01-01'`)
	d.prints("consumers pause shop", "shop true")
	d.prints("messages revoke --operator ops --reason mistake "+later, "revoke 1 message")

	timeline := regexp.MustCompile(`^correlation: carto-1 .*Saga order o-1: started .* here \S+ Sent Sale to shop\. .* shop \S+ Applied Sale\. ` +
		`.*Settled Sale after \d+ attempts, as applied\. .*with the key parcel-1\. .*ops asked to revoke the message: mistake\. .*Its consumer is paused`)
	for _, id := range []string{"o-1", "carto-1", "parcel-1", strings.ToUpper(later)} {
		got, err := d.run("trace " + id)
		if err != nil || !timeline.MatchString(got) || strings.Count(got, "Applied Sale") != 1 || strings.Count(got, "Settled") != 1 ||
			strings.Contains(got, "sent Sale") {
			t.Errorf("trace %s: %v: %s", id, err, got)
		}
	}
	d.fails("trace o-3", `found no message id, correlation id, key or saga key "o-3"`)
	d.fails("trace "+strings.Repeat("x", 256), "255")

	harness.Await(t, r.Receiver, 1, `SELECT count(*) FROM amends.sources`)
	operator{t: t, db: r.Receiver}.prints("trace carto-2 --json", `"service":"here","kind":"applied"`)
}

func TestATraceOfTooMuchSaysSo(t *testing.T) {
	t.Parallel()
	d := newOperator(t)
	harness.Exec(t, d.db, `SELECT amends.send('shop', 'Sale', '1', key => 'busy') FROM generate_series(1, 201)`)

	d.prints("trace busy", "More than 200 messages")
}
