package e2e

import (
	"testing"

	"github.com/amends/amends/internal/testenv"
)

func TestSellPurgesItsOwnInboxButNotPastAnOrderThatIsHeld(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	reserve := w.startAll("AMENDS_PURGE_SCHEDULE=100ms", "AMENDS_INBOX_RETENTION=1ms")["reserve"]
	sell := func() response {
		r := post(t, reserve, oneOf(product))
		awaitStatus(t, reserve, r.ID, "sold")
		return r
	}
	remembered := func(r response) bool {
		return w.number(w.sellDB, `SELECT count(*) FROM product_message_apply WHERE message_id = $1`, r.ID) == 1
	}
	// The horizon moves only with the news that later orders bring.
	awaitPurge := func(r response) {
		testenv.Eventually(t, "the order's inbox row to be purged", func() bool {
			sell()
			return !remembered(r)
		})
	}

	before := sell()
	w.exec(w.reserveDB, `SELECT amends.send('sell', 'ProductMessage', '{"Product":"Held","Amount":1}', not_before => now() + '1 hour')`)
	after := sell()
	awaitPurge(before)
	equal(t, "the inbox has the order after the held one", remembered(after), true)

	w.exec(w.reserveDB, `UPDATE product_message SET due_time = now()`)
	awaitPurge(after)
	equal(t, "sales of the held order", w.number(w.sellDB, `SELECT count(*) FROM product_sell WHERE product = 'Held'`), 1)
}
