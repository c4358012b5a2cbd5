package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/servers"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/tables"
)

func TestAnOrderIsPendingUntilItIsSoldOrRejected(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	reserve := w.start("reserve")
	good, blocked := order{2, 123}, order{5, blockedCustomer}
	first, second := post(t, reserve, good.body()), post(t, reserve, blocked.body())
	equal(t, "answer", first.code, http.StatusAccepted)
	equal(t, "status", string(get(t, reserve, first.header.Get("Location")).Status), `"pending"`)
	equal(t, "stock before sell has ever started", w.stock(), startingStock-7)
	equal(t, "an unknown id", get(t, reserve, "/orders/"+uuid.NewString()).code, http.StatusNotFound)
	equal(t, "a malformed id", get(t, reserve, "/orders/17").code, http.StatusNotFound)

	w.start("sell")
	w.start("worker")
	awaitStatus(t, reserve, first.ID, "sold")
	equal(t, "reason", awaitStatus(t, reserve, second.ID, "rejected").Reason, "customer 13 is blocked")
	equal(t, "stock", w.stock(), startingStock-2)
	w.balance(orders{first.ID: good, second.ID: blocked})
}

func TestRacingOrdersNeverOverdrawTheStock(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.succeed("reserve", "stock", "set", product, "50")
	var accepted, refused atomic.Int64
	var callers sync.WaitGroup
	for _, reserve := range []*servers.Process{w.start("reserve"), w.start("reserve")} {
		for range 30 {
			callers.Go(func() {
				switch r, err := call(t.Context(), reserve, http.MethodPost, "/orders", order{3, 1}.body()); r.code {
				case http.StatusAccepted:
					accepted.Add(1)
				case http.StatusConflict:
					refused.Add(1)
				default:
					t.Errorf("got %d %s %v", r.code, r.body, err)
				}
			})
		}
	}
	callers.Wait()
	equal(t, "accepted", accepted.Load(), 16)
	equal(t, "refused", refused.Load(), 44)
	equal(t, "stock", w.stock(), 2)
	equal(t, "messages", w.unsettled(), 16)
}

func TestABadOrderIsRefusedByFieldAndWritesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	reserve := w.start("reserve")
	good := order{1, 1}.body()
	for _, c := range []struct {
		body    string
		headers []string
		code    int
		names   string
	}{
		{`{"product":"Nothing","amount":1}`, nil, 404, "product"},
		{`{"product":"Wu\u0308rth","amount":1}`, nil, 404, `spelt "Wu\u0308rth"`},
		{order{startingStock + 1, 1}.body(), nil, 409, "amount"},
		{order{0, 1}.body(), nil, 400, "amount"},
		{order{-1, 1}.body(), nil, 400, "amount"},
		{`{"product":"ProductCode","amount":1.5}`, nil, 400, "amount"},
		{`{"product":"ProductCode","amount":9223372036854775808}`, nil, 400, "amount"},
		{`{"product":"Product\u0000Code","amount":1}`, nil, 400, "product"},
		{`{"product":`, nil, 400, "body"},
		{good + strings.Repeat(" ", 64<<10), nil, 413, "64 KiB"},
		{good, []string{"Idempotency-Key", strings.Repeat("k", 256)}, 400, "Idempotency-Key"},
		{good, []string{"Idempotency-Key", "\xff"}, 400, "Idempotency-Key"},
		{good, []string{"Idempotency-Key", ""}, 400, "Idempotency-Key"},
		{good, []string{"X-Correlation-Id", strings.Repeat("c", 256)}, 400, "X-Correlation-Id"},
	} {
		what := fmt.Sprintf("%.60s %.20q", c.body, c.headers)
		r := post(t, reserve, c.body, c.headers...)
		equal(t, what, r.code, c.code)
		equal(t, what, r.header.Get("Content-Type"), "application/problem+json")
		contains(t, what, r.Detail, c.names)
	}
	equal(t, "stock", w.stock(), startingStock)
	equal(t, "messages", w.unsettled(), 0)
	equal(t, "a body of just 64 KiB", post(t, reserve, good+strings.Repeat(" ", 64<<10-len(good))).code, http.StatusAccepted)
}

func TestNamesInAnyScriptArriveUnchanged(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	w := newWorld(t)
	w.start("sell")
	reserve := w.start("reserve")
	names := []string{"张伟", "Würth", "Wu\u0308rth", "שלום", "🧦", ` <b>"A" & 'B'</b> \ `, `'); DROP TABLE product_sell; --`, "{a,NULL}"}
	for _, name := range names {
		w.succeed("reserve", "stock", "set", name, "1")
		awaitStatus(t, reserve, post(t, reserve, fmt.Sprintf(`{"product":%q,"amount":1}`, name)).ID, "sold")
	}
	sales, err := tables.ListProductSell(t.Context(), w.sellDB)
	must(t, err)
	equal(t, "sales", len(sales), len(names))
	for i, s := range sales {
		equal(t, "product", s.Product, names[i])
		equal(t, "customer", s.Customer, nil)
	}
}

func TestACorrelationIDFollowsItsOrderThroughBothLogs(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	sell, reserve := w.start("sell"), w.start("reserve")

	given := post(t, reserve, order{1, blockedCustomer}.body(), "X-Correlation-Id", "checkout-17")
	equal(t, "echo", given.header.Get("X-Correlation-Id"), "checkout-17")
	drawn := post(t, reserve, order{1, 1}.body())
	id := drawn.header.Get("X-Correlation-Id")
	must(t, uuid.Validate(id))

	for want, log := range map[string]func() string{
		fmt.Sprintf("msg=placed id=%s correlation_id=checkout-17 ", given.ID):     reserve.Log,
		fmt.Sprintf("msg=rejecting id=%s correlation_id=checkout-17 ", given.ID):  sell.Log,
		fmt.Sprintf("msg=restocking id=%s correlation_id=checkout-17 ", given.ID): reserve.Log,
		fmt.Sprintf("msg=placed id=%s correlation_id=%s ", drawn.ID, id):          reserve.Log,
		fmt.Sprintf("msg=selling id=%s correlation_id=%s ", drawn.ID, id):         sell.Log,
	} {
		testenv.Eventually(t, "a log to have "+want, func() bool { return strings.Contains(log(), want) })
	}
}

func TestARejectionThatOnlyTheWorkerHearsIsRestockedOnceByALaterReserve(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	w := newWorld(t)
	id := uuid.MustParse(strings.TrimSpace(w.succeed("reserve", "order", product, "4", "--customer", "13")))
	w.start("sell")
	w.start("worker")
	w.await(w.reserveDB, `SELECT count(*) FROM product_message WHERE state = 'rejected'`, 1)
	equal(t, "stock while no reserve runs", w.stock(), startingStock-4)
	contains(t, "status", w.succeed("worker", "status", "--json"), `"pending":0,"dead":0,"unsettled":1,`)

	w.launch("reserve")
	w.launch("reserve")
	w.balance(orders{id: {4, blockedCustomer}})
}

func TestRowsPutInByHandGetAVerdictOrGoDeadAlone(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for _, payload := range []string{
		`{"Product":"ProductCode","Amount":"two","Customer":1e30}`,
		`{"Product":"Nul\u0000","Amount":1}`,
		`[]`,
		`{"Product":"ProductCode","Amount":0}`,
		`{"Product":"ProductCode","Amount":-5}`,
		`{"Product":"Other","Amount":3,"Colour":"red"}`,
	} {
		w.exec(w.reserveDB, `INSERT INTO product_message (payload) VALUES ($1)`, payload)
	}
	rows, err := tables.ListProductMessage(t.Context(), w.reserveDB)
	must(t, err)
	equal(t, "a readable field", *rows[0].Product, product)
	equal(t, "an unreadable amount", rows[0].Amount, nil)
	equal(t, "a customer too large", rows[0].Customer, nil)
	equal(t, "a product with a NUL", rows[1].Product, nil)
	equal(t, "a readable amount", *rows[5].Amount, 3)

	w.startAll("AMENDS_MAX_FAILURES=2", "AMENDS_RETRY_AFTER=10ms")
	w.await(w.reserveDB, `SELECT count(*) FROM product_message WHERE state <> 'dead'`, 0)
	contains(t, "status", w.succeed("worker", "status", "--json"), `"pending":0,"dead":3,`)
	equal(t, "rejections", w.number(w.sellDB, `SELECT count(*) FROM product_message_apply WHERE verdict = 'rejected'`), 2)
	equal(t, "sold", w.number(w.sellDB, `SELECT sum(amount) FROM product_sell`), 3)
	equal(t, "stock", w.stock(), startingStock)
}
