package e2e

import (
	"fmt"
	"net/http"
	"sync"
	"testing"

	"github.com/amends/amends/internal/servers"
	"github.com/amends/amends/internal/testenv"
)

// postAll makes n requests at once, spread over the processes.
func postAll(t *testing.T, reserves []*servers.Process, n int, request func(i int) (body string, headers []string)) []response {
	t.Helper()
	responses := make([]response, n)
	var callers sync.WaitGroup
	for i := range n {
		callers.Go(func() {
			body, headers := request(i)
			var err error
			if responses[i], err = call(t.Context(), reserves[i%len(reserves)], http.MethodPost, "/orders", body, headers...); err != nil {
				t.Error(err)
			}
		})
	}
	callers.Wait()
	return responses
}

func oneOf(product string) string { return fmt.Sprintf(`{"product":%q,"amount":1}`, product) }

func TestOrdersThatCommitTogetherKeepTheirOwnAnswers(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	// Slow commits make orders wait together, and one product cannot be written.
	w.exec(w.reserveDB, `
		INSERT INTO product_stock VALUES ('Scarce', 3), ('Cursed', 100);
		ALTER TABLE product_stock ADD CHECK (product <> 'Cursed' OR amount = 100);
		CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.1); RETURN NULL; END';
		CREATE TRIGGER dawdle AFTER UPDATE ON product_stock EXECUTE FUNCTION dawdle();
		CREATE TABLE commits (xid xid8 DEFAULT pg_current_xact_id());
		CREATE FUNCTION count_commit() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO commits DEFAULT VALUES; RETURN NULL; END';
		CREATE TRIGGER count_commit AFTER UPDATE ON product_stock EXECUTE FUNCTION count_commit()`)
	products := []string{product, product, product, "Scarce", "Nothing"}
	const each = 8
	responses := postAll(t, []*servers.Process{w.start("reserve")}, each*len(products)+1, func(i int) (string, []string) {
		if i == each*len(products) {
			return oneOf("Cursed"), nil
		}
		return oneOf(products[i%len(products)]), []string{"X-Correlation-Id", fmt.Sprint("c", i), keyHeader, fmt.Sprint("k", i)}
	})

	codes := map[int]int{}
	for i, r := range responses {
		if codes[r.code]++; r.code == http.StatusAccepted {
			equal(t, "messages with the order's id, key, correlation id and product", w.number(w.reserveDB, `
				SELECT count(*) FROM product_message JOIN order_key k USING (message_id)
				WHERE message_id = $1 AND k.key = $2 AND correlation_id = $3 AND payload ->> 'Product' = $4`,
				r.ID, fmt.Sprint("k", i), fmt.Sprint("c", i), products[i%len(products)]), 1)
		}
	}
	equal(t, "answers", fmt.Sprint(codes), fmt.Sprint(map[int]int{202: 3*each + 3, 404: each, 409: each - 3, 500: 1}))
	equal(t, "stock", w.stock(), startingStock-3*each)
	equal(t, "messages", w.unsettled(), 3*each+3)
	if commits := w.number(w.reserveDB, `SELECT count(DISTINCT xid::text) FROM commits`); commits >= w.unsettled() {
		t.Errorf("no orders shared any of %d transactions", commits)
	}
}

func TestALockedProductHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.succeed("reserve", "stock", "set", "Other", "1")
	reserve := w.start("reserve")
	lock, err := w.reserveDB.BeginTx(t.Context(), nil)
	must(t, err)
	defer lock.Rollback()
	_, err = lock.ExecContext(t.Context(), `UPDATE product_stock SET amount = 5 WHERE product = $1`, product)
	must(t, err)

	held := make(chan []response, 1)
	go func() {
		held <- postAll(t, []*servers.Process{reserve}, 20, func(int) (string, []string) { return oneOf(product), nil })
	}()
	w.await(w.reserveDB, `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'`, 1)
	equal(t, "another product", post(t, reserve, oneOf("Other")).code, http.StatusAccepted)
	equal(t, "messages while the lock is held", w.unsettled(), 1)

	must(t, lock.Commit())
	codes := map[int]int{}
	for _, r := range <-held {
		codes[r.code]++
	}
	equal(t, "answers from the stock as the lock left it", fmt.Sprint(codes), fmt.Sprint(map[int]int{202: 5, 409: 15}))
}

func TestTwoProcessesShareProductsAndKeysWithRestocks(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.exec(w.reserveDB, `INSERT INTO product_stock SELECT 'P' || n, 100 FROM generate_series(0, 6) n`)
	reserves := []*servers.Process{w.startAll()["reserve"], w.start("reserve")}
	const distinct = 60
	// Each order goes to both processes, and every other one is rejected.
	responses := postAll(t, reserves, 2*distinct, func(i int) (string, []string) {
		n := i / 2
		return fmt.Sprintf(`{"product":"P%d","amount":1,"customer":%d}`, n%7, blockedCustomer+n%2), []string{keyHeader, fmt.Sprint(n)}
	})
	for i, r := range responses {
		equal(t, r.body, r.code, http.StatusAccepted)
		equal(t, "the id that the other process gave", responses[i^1].ID, r.ID)
	}
	w.await(w.reserveDB, `SELECT count(*) FROM product_message`, 0)
	equal(t, "sales", w.number(w.sellDB, `SELECT count(*) FROM product_sell`), distinct/2)
	equal(t, "stock taken", w.number(w.reserveDB, `SELECT sum(100 - amount) FROM product_stock WHERE product LIKE 'P_'`), distinct/2)
}

func TestAProcessThatFreezesInAnOrderGivesUpItsProduct(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	w := newWorld(t)
	// An order stays in its transaction for as long as the gate has a row.
	w.exec(w.reserveDB, `
		CREATE TABLE gate AS SELECT true AS shut;
		CREATE FUNCTION wait_at_gate() RETURNS trigger LANGUAGE plpgsql AS
			'BEGIN WHILE EXISTS (SELECT FROM gate) LOOP PERFORM pg_sleep(0.01); END LOOP; RETURN NULL; END';
		CREATE TRIGGER wait_at_gate AFTER UPDATE ON product_stock EXECUTE FUNCTION wait_at_gate()`)
	frozen, other := w.start("reserve"), w.start("reserve")
	keyed := func(int) (string, []string) { return oneOf(product), []string{keyHeader, "k"} }

	held := make(chan []response, 1)
	go func() { held <- postAll(t, []*servers.Process{frozen}, 1, keyed) }()
	w.await(w.reserveDB, `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'`, 1)
	must(t, frozen.Freeze())
	w.exec(w.reserveDB, `DELETE FROM gate`)

	var placed response
	testenv.Eventually(t, "the other process to place the order", func() bool {
		placed = post(t, other, oneOf(product), keyHeader, "k")
		return placed.code == http.StatusAccepted
	})
	must(t, frozen.Thaw())
	late := (<-held)[0]
	equal(t, "the frozen process's answer", late.code, http.StatusServiceUnavailable)
	// Its detail depends on whether the process notices its lost connection before it commits.
	equal(t, "its answer to a repeat", post(t, frozen, oneOf(product), keyHeader, "k").ID, placed.ID)
	equal(t, "stock", w.stock(), startingStock-1)
	equal(t, "messages", w.unsettled(), 1)
}
