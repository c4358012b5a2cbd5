package e2e

import (
	"fmt"
	"testing"

	"github.com/google/uuid"

	"github.com/amends/amends/message"
	"github.com/amends/amends/tables"
)

// balance waits for every order to settle, and checks the books.
func (w *world) balance(accepted orders) {
	w.t.Helper()
	w.await(w.reserveDB, `SELECT count(*) FROM product_message`, 0)
	if faults := w.audit(accepted); len(faults) > 0 {
		w.t.Errorf("the books of %d orders have %d faults: %q", len(accepted), len(faults), faults[:min(len(faults), 10)])
	}
}

// audit lists where the two databases disagree with the accepted orders. Each
// has the right verdict and one sale or none, and the stock lacks just what
// was sold.
func (w *world) audit(accepted orders) (faults []string) {
	w.t.Helper()
	fault := func(format string, args ...any) { faults = append(faults, fmt.Sprintf(format, args...)) }

	sales, err := tables.ListProductSell(w.t.Context(), w.sellDB)
	must(w.t, err)
	var total int64
	timesSold := map[uuid.UUID]int{}
	for _, s := range sales {
		total += s.Amount
		timesSold[s.MessageID]++
		if s.Product != product || s.Customer == nil || accepted[s.MessageID] != (order{s.Amount, *s.Customer}) {
			fault("sale %s is not what was ordered", s.MessageID)
		}
	}
	if left := w.stock(); left+total != startingStock {
		fault("%d in stock and %d sold, of %d", left, total, startingStock)
	}

	applied, err := tables.ListProductMessageApply(w.t.Context(), w.sellDB)
	must(w.t, err)
	verdicts := map[uuid.UUID]message.Verdict{}
	for _, a := range applied {
		verdicts[a.MessageID] = a.Verdict
	}
	settled := w.number(w.reserveDB, `SELECT count(*) FROM amends.history`)
	if len(applied) != len(accepted) || int(settled) != len(accepted) {
		fault("%d verdicts and %d settlings for %d orders", len(applied), settled, len(accepted))
	}
	for id, o := range accepted {
		verdict, times := message.Applied, 1
		if o.customer == blockedCustomer {
			verdict, times = message.Rejected, 0
		}
		if verdicts[id] != verdict || timesSold[id] != times {
			fault("order %s should be %s, but is %q with %d sales", id, verdict, verdicts[id], timesSold[id])
		}
	}
	return faults
}

func TestTheAuditFindsCookedBooks(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	accepted := startStream(t, w.startAll()["reserve"]).finish()
	w.balance(accepted)

	w.exec(w.reserveDB, `UPDATE product_stock SET amount = amount + 1`)
	equal(t, "faults after a second restock", len(w.audit(accepted)), 1)
	w.exec(w.reserveDB, `UPDATE product_stock SET amount = amount - 1`)

	w.exec(w.sellDB, `INSERT INTO product_sell (message_id, product, customer, amount)
		SELECT message_id, product, customer, amount FROM product_sell LIMIT 1`)
	equal(t, "faults after a second sale", len(w.audit(accepted)), 2)
}
