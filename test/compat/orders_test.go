package compat

import (
	"strings"
	"testing"

	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/test/harness"
)

// Each order is known by its amount. They are powers of two, so that a sum of
// them says which it counts.
const (
	sold      = 1 << iota // and settled
	restocked             // rejected, and settled
	unheard               // sold, but the reply was lost
	unsettled             // rejected, and waiting for a process that can restock
	dead
	parked // behind the dead one
	unsent
	expired

	startingStock   = 1000
	blockedCustomer = 13
	soldOrder       = `{"product":"Kettle","amount":1,"customer":7}`

	// outboxStates lists the unsettled orders.
	outboxStates = `
		SELECT coalesce(string_agg(concat_ws(' ', payload ->> 'Amount', state, CASE WHEN parked_behind IS NOT NULL THEN 'parked' END),
			', ' ORDER BY (payload ->> 'Amount')::int), '')
		FROM product_message`
	recordedStates = "4 pending, 8 rejected, 16 dead, 32 pending parked, 64 pending, 128 pending"
)

func TestAReleasesOrdersAreFinished(t *testing.T) { forEachRelease(t, recordOrders, finishOrders) }

func newShop(t *testing.T) (reserve, sell *site) {
	redis := testenv.Redis(t)
	return newSite(t, redis, "AMENDS_MAX_FAILURES=1", "AMENDS_RESEND_AFTER=500ms"), newSite(t, redis)
}

// order places an order from SQL. options are more arguments of amends.send.
func (s *site) order(amount, customer int, options string) {
	s.t.Helper()
	harness.Exec(s.t, s.db, `
		WITH taken AS (UPDATE product_stock SET amount = amount - $1 RETURNING product)
		SELECT amends.send('sell', 'ProductMessage', json_build_object('Product', product, 'Amount', $1, 'Customer', $2::int)`+options+`)
		FROM taken`, amount, customer)
}

func recordOrders(t *testing.T, r release) {
	reserve, sell := newShop(t)
	seller := sell.start("sell", "serve")
	harness.Exec(t, sell.db, `INSERT INTO blocked_customer VALUES ($1)`, blockedCustomer)
	reserve.run("reserve stock set Kettle 1000")

	desk := reserve.start("reserve", "serve")
	desk.post("/orders", "cart-81", soldOrder, 202)
	reserve.order(restocked, blockedCustomer, "")
	harness.Await(t, reserve.db, "", outboxStates)
	desk.stop()

	harness.Exec(t, sell.db, `ALTER TABLE product_sell ADD CONSTRAINT fault CHECK (amount <> 16)`)
	relay := reserve.start("worker", "run")
	reserve.order(unsettled, blockedCustomer, "")
	reserve.order(dead, 7, ", key => 'customer-7', correlation_id => 'cart-82'")
	reserve.order(parked, 7, ", key => 'customer-7'")
	harness.Await(t, reserve.db, "8 rejected, 16 dead, 32 pending parked", outboxStates)
	relay.stop()
	harness.Exec(t, sell.db, `ALTER TABLE product_sell DROP CONSTRAINT fault`)

	harness.Exec(t, reserve.db, `UPDATE amends.consumers SET reply_channel = 'nowhere'`)
	reserve.order(unheard, 7, "")
	relay = reserve.start("worker", "run")
	harness.Await(t, sell.db, sold+unheard, `SELECT sum(amount) FROM product_sell`)
	relay.stop()
	seller.stop()
	harness.Exec(t, reserve.db, `UPDATE amends.consumers SET reply_channel = 'channel.Success'`)

	reserve.order(unsent, 7, "")
	reserve.order(expired, 7, ", deadline => now()")
	r.write(t, "reserve.sql", reserve.dump())
	r.write(t, "sell.sql", sell.dump())
}

func finishOrders(t *testing.T, r release) {
	reserve, sell := newShop(t)
	reserve.restore(r.read(t, "reserve.sql"))
	sell.restore(r.read(t, "sell.sql"))
	harness.Expect(t, reserve.db, recordedStates, outboxStates)
	reserve.purge()
	sell.purge()

	sell.start("sell", "serve")
	reserve.start("worker", "run")
	// Otherwise the order's idempotency key would have been forgotten by now.
	desk := reserve.with("AMENDS_HISTORY_RETENTION=1000000h").start("reserve", "serve")
	harness.Await(t, reserve.db, "16 dead, 32 pending parked", outboxStates)

	reserve.run("worker messages retry " + harness.Value[string](t, reserve.db, `SELECT message_id FROM product_message WHERE state = 'dead'`))
	harness.Await(t, reserve.db, "", outboxStates)

	first := harness.Value[string](t, sell.db, `SELECT message_id FROM product_sell WHERE amount = $1`, sold)
	if answer := desk.post("/orders", "cart-81", soldOrder, 202); !strings.Contains(answer, first) {
		t.Errorf("the order %s, placed again under its key, got %s", first, answer)
	}
	const sales = sold + unheard + dead + parked + unsent
	harness.Expect(t, reserve.db, startingStock-sales, `SELECT amount FROM product_stock`)
	harness.Expect(t, sell.db, "1 4 64 16 32", `SELECT string_agg(amount::text, ' ' ORDER BY id) FROM product_sell`)
}
