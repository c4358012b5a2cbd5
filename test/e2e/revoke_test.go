package e2e

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/servers"
	"github.com/amends/amends/internal/testenv"
)

func revoke(t testing.TB, reserve *servers.Process, id uuid.UUID) response {
	t.Helper()
	r, err := call(t.Context(), reserve, http.MethodDelete, "/orders/"+id.String(), "")
	must(t, err)
	return r
}

func TestHoweverARevokeRacesTheSaleTheOrderIsSoldOrRestocked(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	w := newWorld(t)
	reserve, one := w.start("reserve"), order{1, 1}.body()
	equal(t, "an unknown order", revoke(t, reserve, uuid.New()).code, http.StatusNotFound)

	early := post(t, reserve, one).ID
	equal(t, "a revoke before the sale", revoke(t, reserve, early).code, http.StatusAccepted)
	equal(t, "the same again", revoke(t, reserve, early).code, http.StatusAccepted)
	equal(t, "stock until sell has answered", w.stock(), startingStock-1)
	// Once the relay has claimed the revoke, it has no frame of the order left to publish.
	w.await(w.reserveDB, `SELECT count(*) FROM product_message WHERE revoked AND send_time IS NOT NULL`, 1)
	w.start("sell")
	w.start("worker")
	awaitStatus(t, reserve, early, "rejected")

	// The lock stops sell in the middle of its handler.
	lock, err := w.sellDB.BeginTx(t.Context(), nil)
	must(t, err)
	defer lock.Rollback()
	_, err = lock.ExecContext(t.Context(), `LOCK product_sell`)
	must(t, err)
	during := post(t, reserve, one).ID
	w.await(w.sellDB, `SELECT least(count(*), 1) FROM pg_locks WHERE relation = 'product_sell'::regclass AND NOT granted
		AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`, 1)
	equal(t, "a revoke during the sale", revoke(t, reserve, during).code, http.StatusAccepted)
	must(t, lock.Rollback())

	late := post(t, reserve, one).ID
	awaitStatus(t, reserve, late, "sold")
	equal(t, "a revoke after the sale", revoke(t, reserve, late).code, http.StatusConflict)

	ids := []uuid.UUID{early, during, late}
	for n := range 30 {
		id := post(t, reserve, one).ID
		time.Sleep(time.Duration(n) * 200 * time.Microsecond) // Moves the revoke across the sale.
		if r := revoke(t, reserve, id); r.code != http.StatusAccepted && r.code != http.StatusConflict {
			t.Errorf("a racing revoke got %d %s", r.code, r.body)
		}
		ids = append(ids, id)
	}

	w.await(w.reserveDB, `SELECT count(*) FROM product_message`, 0)
	var sold int64
	statuses := map[int64]string{0: `"rejected"`, 1: `"sold"`}
	for _, id := range ids {
		sales := w.number(w.sellDB, `SELECT count(*) FROM product_sell WHERE message_id = $1`, id)
		equal(t, "status of "+id.String(), string(get(t, reserve, "/orders/"+id.String()).Status), statuses[sales])
		sold += sales
	}
	equal(t, "stock", w.stock(), startingStock-sold)
}

func TestAnOrderThatMissesItsDeadlineIsRestocked(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	missed := uuid.MustParse(strings.TrimSpace(w.succeed("reserve", "order", product, "4", "--deadline", "1ms")))
	reserve := w.startAll()["reserve"]
	awaitStatus(t, reserve, missed, "rejected")
	contains(t, "an order in time", w.succeed("reserve", "order", product, "1", "--deadline", "1h", "--wait"), "applied: sold")
	equal(t, "stock", w.stock(), startingStock-1)
	equal(t, "a deadline of zero", w.run(nil, "reserve", "order", product, "1", "--deadline", "0s").status, 2)
}

func TestTheBareFormatSaysThatItCannotRevoke(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	reserve := w.start("reserve", "AMENDS_FORMAT=bare")
	r := revoke(t, reserve, post(t, reserve, order{1, 1}.body()).ID)
	equal(t, "a revoke", r.code, http.StatusMethodNotAllowed)
	contains(t, "its answer", r.Detail, "bare format")

	timed := w.run(nil, "reserve", "order", product, "1", "--deadline", "30s")
	equal(t, "an order with a deadline", timed.status, 1)
	contains(t, "its error", timed.stderr, "cannot revoke")
	equal(t, "stock", w.stock(), startingStock-1)
}

func TestARevokedRowWhoseProductCannotExistSettlesWithNoRestock(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.exec(w.reserveDB, `
		SELECT amends.send('sell', 'ProductMessage', payload, deadline => now())
		FROM unnest(ARRAY['{"Amount":3}', '{"Product":"a\u0000","Amount":3}']::json[]) payload`)
	w.startAll()
	w.await(w.reserveDB, `SELECT count(*) FROM amends.history WHERE verdict = 'rejected'`, 2)
	equal(t, "all the stock", w.number(w.reserveDB, `SELECT sum(amount) FROM product_stock`), startingStock)
}
