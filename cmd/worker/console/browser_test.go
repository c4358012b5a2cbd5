package console_test

import (
	"testing"

	"github.com/amends/amends/saga"
	"github.com/amends/amends/test/harness"
)

func (b *browser) signIn(name string) {
	b.t.Helper()
	b.write("[name=name]", name)
	b.write("[name=token]", token+enterKey)
	b.sees(".who", name)
}

// The scenes share a browser, as starting one costs more than they do.
func TestAnOperatorInABrowser(t *testing.T) {
	s := newShop(t)
	b := newBrowser(t, s.url)
	b.open("/jobs")
	b.write("[name=token]", "a guess"+enterKey)
	b.sees("[role=alert]", "not this console's token")
	b.signIn("night shift")
	b.sees("h1", "Jobs")

	for name, scene := range map[string]func(*shop, *browser){
		"finds a dead message, retries it and sees it leave": retryADeadMessage,
		"revokes the messages that are selected":             revokeASelection,
		"takes stuck sagas to their ends":                    mendStuckSagas,
		"cancels a saga":                                     cancelASaga,
	} {
		t.Run(name, func(t *testing.T) {
			s.fixed.Store(false)
			scene(s, &browser{t, b.session, b.site})
		})
	}
	if lines := b.complaints(); len(lines) > 0 {
		t.Errorf("the browser logged %q", lines)
	}
	b.click("#sign-out")
	b.sees("h1", "Sign in")
}

func retryADeadMessage(s *shop, b *browser) {
	wanted, other := s.sellLamp(4711), s.sellLamp(815)
	b.open("/")
	b.sees("#charts", "2 in the outbox")
	b.click(".tile.bad[href*=dead]")
	b.counts("tbody tr", 2)
	b.write("body", "/")
	b.finds(`document.activeElement.name === "q"`)
	b.write("[name=q]", `"customer":4711`+enterKey)
	b.counts("tbody tr", 1)
	b.click("tbody .lead a")
	b.sees(".note", `no price list for product "lamp"`)
	b.sees("pre", `"Customer": 4711`)

	s.fixed.Store(true)
	b.click("[value=retry]")
	b.sees("[role=status]", "Retried 1 message.")
	b.sees(".head .badge", "applied")
	b.sees(".timeline", "retry  by night shift (console)")
	harness.Expect(b.t, s.Receiver, "applied", `SELECT verdict FROM amends.inbox WHERE message_id = $1`, wanted)

	// The list follows a change that is made elsewhere, with no reload.
	b.open("/messages?state=dead")
	b.counts("tbody tr", 1)
	s.post("/change/messages?verb=retry&message="+other.String(), nil).is(200)
	b.leave()
	b.sees(".empty", "No dead messages")
	s.Drained()
}

func revokeASelection(s *shop, b *browser) {
	first, spared, last := s.sellLamp(1), s.sellLamp(2), s.sellLamp(3)
	b.open("/messages?state=dead")
	b.counts("[value=revoke]:disabled", 1)
	b.click("#pick-all")
	b.click("[value^='" + spared.String() + "']")
	b.sees("#picked", "2 selected")
	b.click("[value=revoke]")
	b.sees("h1", "Revoke 2 messages?")
	b.write("[name=reason]", "discontinued"+enterKey)
	b.sees("[role=status]", "Asked to revoke 2 messages.")
	harness.Await(b.t, s.Receiver, 2, `SELECT count(*) FROM amends.inbox WHERE verdict = 'rejected' AND message_id IN ($1, $2)`, first, last)
	b.leave()
	harness.Expect(b.t, s.Sender, 2, `SELECT count(*) FROM amends.actions WHERE verb = 'revoke' AND reason = 'discontinued'`)
	b.counts("tbody tr", 1)

	s.fixed.Store(true)
	b.click("footer a[href*=retry]")
	b.sees("h1", "Retry 1 message?")
	b.click("#confirm")
	b.leave()
	b.sees(".empty", "No dead messages")
	s.Drained()
}

func mendStuckSagas(s *shop, b *browser) {
	s.checkOut("../order 1?", "piano", saga.Stuck)
	s.checkOut("order-2", "piano", saga.Stuck)

	b.open("/")
	b.click(".tile.bad[href*=stuck]")
	b.counts("tbody tr", 2)
	b.click("tbody .lead a")
	b.sees("h1", "order-2")
	b.sees(".box.done", "undo reserve")
	b.sees(".box.failed", "ship")
	b.sees(".box.stuck", "undo charge")
	b.click(".task a")
	b.sees("h1", "Skip this task?")
	b.write("[name=reason]", "refunded by hand"+enterKey)
	b.sees("#status", "compensated")
	b.sees(".box.skipped", "undo charge")
	b.sees(".timeline", "refunded by hand")

	s.fixed.Store(true)
	b.open("/sagas?status=stuck")
	b.click("tbody .lead a")
	b.sees(".task", "the payment gateway answered 503")
	b.click(".task .primary")
	b.sees("#status", "compensated")
	b.sees(".box.done", "undo charge")
	b.sees(".box.end", "compensated")
}

func cancelASaga(s *shop, b *browser) {
	s.tell("Asked", "order-3")
	b.open("/saga?name=returns&key=order-3")
	b.sees(".box.current", "in the post")
	b.click("#cancel")
	b.click("#confirm")
	b.sees(".box.end", "closed")
	harness.Expect(b.t, s.Sender, "night shift (console)", `SELECT operator FROM amends.actions WHERE verb = 'cancel'`)
}
