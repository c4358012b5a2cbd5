package console_test

import (
	"context"
	"database/sql"
	"flag"
	"path/filepath"
	"testing"
	"time"

	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/saga"
	"github.com/amends/amends/test/harness"
)

var screenshots = flag.String("screenshots", "", "save pictures of every page in this `directory`")

// returns is a machine with a loop, a jump and a way back.
func returns() saga.Machine[order] {
	type on = []saga.Transition[order]
	event := func(name string) message.Type[order, message.None] { return message.Define[order, message.None](name) }
	asked, arrived, damaged, fine := event("Asked"), event("Arrived"), event("Damaged"), event("Fine")
	id := func(o order) string { return o.ID }
	return saga.Machine[order]{
		Name:   "returns",
		Events: []saga.Event{saga.StartOn(asked, id), saga.Correlate(arrived, id), saga.Correlate(damaged, id), saga.Correlate(fine, id)},
		States: []saga.State[order]{
			{Name: "new", On: on{saga.On[order](asked, nil).To("in the post")}},
			{Name: "in the post", On: on{
				saga.On[order](arrived, nil).To("inspecting"), saga.On[order](fine, nil).To("refunded"),
				saga.OnTimeout(time.Hour, func(context.Context, *saga.Turn[order]) error { return nil }),
				saga.OnCancel[order](nil).To("closed"),
			}},
			{Name: "inspecting", On: on{
				saga.On[order](fine, nil).To("refunded"), saga.On[order](damaged, nil).To("sending back"), saga.On[order](asked, nil).To("in the post"),
			}},
			{Name: "refunded", Status: saga.Completed},
			{Name: "sending back", Status: saga.Compensating, On: on{saga.On[order](arrived, nil).To("closed")}},
			{Name: "closed", Status: saga.Compensated},
		},
	}
}

// tell delivers one of the events of returns.
func (s *shop) tell(event, key string) {
	t := s.t
	t.Helper()
	harness.InTx(t, s.Sender, func(tx *sql.Tx) error {
		return s.engine.Deliver(t.Context(), tx, message.Define[order, message.None](event).New(order{ID: key}))
	})
}

// someTraffic is five minutes of settled messages, with an outage in the middle.
const someTraffic = `
	INSERT INTO amends.history (id, message_id, create_time, settle_time, attempt, failures, revoked, verdict, consumer, type, key, reason, payload)
	SELECT nextval('amends.outbox_id'), amends.new_message_id(), now() - make_interval(secs => age),
	       now() - make_interval(secs => CASE WHEN age BETWEEN 110 AND 190 THEN 110 + (age - 110) * 0.4 ELSE age - 0.4 END),
	       1, 0, false, CASE WHEN i % 13 = 0 THEN 'rejected' ELSE 'applied' END, 'shop', 'RecordSale', 'customer-' || i % 97,
	       CASE WHEN i % 13 = 0 THEN 'the customer is blocked' END, '{}'
	FROM generate_series(1, 3000) i, LATERAL (SELECT 1 + i / 10.0 + 3 * sin(i / 90.0) + 0.6 * sin(i / 17.0) AS age) a`

func TestEveryPageFitsAPhoneAndBreaksNoPolicy(t *testing.T) {
	s := newShop(t)
	harness.Exec(t, s.Sender, someTraffic)
	s.checkOut("order-1041", "desk", saga.Completed)
	s.checkOut("order-1042", "piano", saga.Stuck)
	s.tell("Asked", "order-977")
	s.tell("Arrived", "order-977")
	dead := s.sellLamp(123, outbox.Key("customer-123")).String()
	s.post("/change/messages?verb=retry&reason=The+price+list+was+reloaded&message="+dead, nil).is(200)
	s.sellLamp(456)
	s.SendMany(s.out, 3, func(int) message.Message { return sale.New(order{}) }, outbox.Key("customer-123"))

	b := newBrowser(t, s.url)
	b.open("/")
	b.inspect("sign-in")
	b.signIn("night shift")
	for name, path := range map[string]string{
		"overview": "/", "messages": "/messages", "settled": "/messages?state=rejected&key=customer-5", "empty": "/messages?q=nothing",
		"message": "/messages/" + dead, "confirm": "/change/messages?verb=revoke&state=dead", "bad-filter": "/messages?state=gone",
		"bad-id": "/messages/abc", "sagas": "/sagas", "saga": "/saga?name=checkout&key=order-1042",
		"machine": "/saga?name=returns&key=order-977", "trace": "/trace?id=order-1042", "trace-empty": "/trace", "jobs": "/jobs", "actions": "/actions",
	} {
		b.open(path)
		b.counts(".waiting", 0)
		b.inspect(name)
	}
	if lines := b.complaints(); len(lines) > 0 {
		t.Errorf("the browser logged %q", lines)
	}
}

func (b *browser) inspect(name string) {
	b.t.Helper()
	b.resize(375, 700)
	styled, err := evaluate[bool](b, `getComputedStyle(document.body).margin === "0px"`)
	harness.Must(b.t, err)
	excess, err := evaluate[int](b, `document.documentElement.scrollWidth - innerWidth`)
	harness.Must(b.t, err)
	if !styled || excess > 0 {
		b.t.Errorf("%s: styled is %t, and it is %d pixels too wide", name, styled, excess)
	}
	if *screenshots == "" {
		return
	}
	for _, look := range []struct {
		name, scheme string
		width        int
	}{{"phone", "light", 375}, {"dark", "dark", 1280}, {"light", "light", 1280}} {
		b.emulate("setEmulatedMedia", object{"features": []object{{"name": "prefers-color-scheme", "value": look.scheme}}})
		b.resize(look.width, 480)
		height, err := evaluate[int](b, `document.documentElement.scrollHeight`)
		harness.Must(b.t, err)
		b.resize(look.width, height+1)
		b.screenshot(filepath.Join(*screenshots, name+"-"+look.name+".png"))
	}
}
