package compat

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/sql/schema"
	"github.com/amends/amends/test/harness"
)

func TestTheFirstReleaseHandlesOrdersBesideThisOne(t *testing.T) {
	testenv.Topology(t)
	t.Parallel()
	buildBothVersions(t, "reserve", "sell", "worker")
	for _, transport := range []string{"pubsub", "streams"} {
		t.Run("upgrade on "+transport, func(t *testing.T) {
			t.Parallel()
			upgradeUnderTraffic(newMixedShop(t, "AMENDS_TRANSPORT="+transport))
		})
	}
	t.Run("handovers", func(t *testing.T) {
		t.Parallel()
		s := newMixedShop(t)
		s.migrate()
		for _, sender := range versions {
			for _, relay := range versions {
				for _, consumer := range versions {
					handOver(s, sender, relay, consumer)
				}
			}
		}
	})
}

// upgradeUnderTraffic migrates while the old processes work, and then runs both
// versions together. It replaces the consumer first, and rolls the consumer back
// first, so that each version's sender also works with only the other's consumer.
func upgradeUnderTraffic(s *mixedShop) {
	oldSell := s.sell.as(firstRelease).start("sell", "serve")
	oldSender := s.startSender(firstRelease)
	s.awaitWork(firstRelease, firstRelease)
	s.migrate()
	s.awaitWork(firstRelease, firstRelease)

	newSell := s.sell.start("sell", "serve")
	oldSell.stop()
	s.awaitWork(firstRelease, current)

	newSender := s.startSender(current)
	oldSell = s.sell.as(firstRelease).start("sell", "serve")
	s.awaitWork(firstRelease, firstRelease)
	s.awaitWork(current, current)

	oldSender.stop()
	newSell.stop()
	s.awaitWork(current, firstRelease)

	newSender.stopTraffic()
	s.checkBooks()
	newSender.stop()
	oldSell.stop()
}

// handOver runs one process at a time on the sender's database, so it is certain
// which version did each step: reserve stores three orders, worker relays them and
// records their verdicts, and reserve restocks.
func handOver(s *mixedShop, sender, relay, consumer version) {
	s.t.Logf("%s reserve, %s worker, %s sell", sender, relay, consumer)
	reserve := s.reserve.as(sender).start("reserve", "serve")
	sold := s.place(reserve, goodCustomer)
	blocked := s.place(reserve, blockedCustomer)
	revoked := s.place(reserve, goodCustomer)
	s.revoke(reserve, revoked)
	reserve.stop()

	sell := s.sell.as(consumer).start("sell", "serve")
	worker := s.reserve.as(relay).start("worker", "run")
	harness.Await(s.t, s.reserve.db, "rejected rejected", `SELECT string_agg(state, ' ') FROM amends.outbox`)
	worker.stop()
	sell.stop()

	reserve = s.reserve.as(sender).start("reserve", "serve")
	s.checkBooks()
	reserve.stop()
	for id, want := range map[uuid.UUID]string{sold: "applied", blocked: "rejected", revoked: "rejected"} {
		harness.Expect(s.t, s.reserve.db, want, `SELECT verdict FROM amends.history WHERE message_id = $1`, id)
	}
}

const (
	goodCustomer = 7
	mixedStock   = 1_000_000_000
)

// A mixedShop is the databases that the first release created for reserve and
// sell, and the orders that either version has accepted.
type mixedShop struct {
	t             *testing.T
	reserve, sell *site

	mu     sync.Mutex
	orders map[uuid.UUID]acceptedOrder
}

type acceptedOrder struct {
	amount, customer int
	revoked          bool
}

// workLog notes which version did what.
const workLog = `
	CREATE TABLE work_log (what text, version text DEFAULT current_setting('application_name'));
	CREATE FUNCTION log_work() RETURNS trigger LANGUAGE plpgsql AS
		'BEGIN INSERT INTO public.work_log VALUES (TG_NAME); RETURN NULL; END';`

func newMixedShop(t *testing.T, settings ...string) *mixedShop {
	redis := testenv.Redis(t)
	s := &mixedShop{t: t, reserve: newSite(t, redis, settings...), sell: newSite(t, redis, settings...), orders: map[uuid.UUID]acceptedOrder{}}
	s.reserve = s.reserve.with("AMENDS_RESEND_AFTER=500ms", "AMENDS_LOG_LEVEL=warn")
	s.sell = s.sell.with("AMENDS_LOG_LEVEL=warn")
	s.reserve.as(firstRelease).run(fmt.Sprint("reserve stock set Kettle ", mixedStock))
	s.sell.as(firstRelease).run("sell migrate")
	harness.Exec(t, s.sell.db, `INSERT INTO blocked_customer VALUES ($1)`, blockedCustomer)
	harness.Exec(t, s.reserve.db, workLog+`
		CREATE TRIGGER placed AFTER UPDATE ON product_stock FOR EACH ROW WHEN (NEW.amount < OLD.amount) EXECUTE FUNCTION log_work();
		CREATE TRIGGER restocked AFTER UPDATE ON product_stock FOR EACH ROW WHEN (NEW.amount > OLD.amount) EXECUTE FUNCTION log_work()`)
	harness.Exec(t, s.sell.db, workLog+`
		CREATE TRIGGER sold AFTER INSERT ON product_sell FOR EACH ROW EXECUTE FUNCTION log_work()`)
	return s
}

func (s *mixedShop) migrate() {
	s.reserve.run("reserve migrate")
	s.sell.run("sell migrate")
	harness.Must(s.t, schema.Check(s.t.Context(), s.reserve.db))
	harness.Must(s.t, schema.Check(s.t.Context(), s.sell.db))
}

// awaitWork waits until, from now on, the sender's version has placed and
// restocked orders and the consumer's version has sold some.
func (s *mixedShop) awaitWork(sender, consumer version) {
	s.t.Helper()
	s.t.Logf("%s reserve, %s sell", sender, consumer)
	harness.Exec(s.t, s.reserve.db, `DELETE FROM work_log`)
	harness.Exec(s.t, s.sell.db, `DELETE FROM work_log`)
	const done = `SELECT count(*) >= 5 FROM work_log WHERE what = $1 AND version = $2`
	harness.Await(s.t, s.reserve.db, true, done, "placed", sender.String())
	harness.Await(s.t, s.sell.db, true, done, "sold", consumer.String())
	harness.Await(s.t, s.reserve.db, true, done, "restocked", sender.String())
}

// A busySender is a reserve that gets steady traffic, and a worker.
type busySender struct {
	reserve, worker service
	stopTraffic     func()
}

func (s *mixedShop) startSender(v version) busySender {
	b := busySender{reserve: s.reserve.as(v).start("reserve", "serve"), worker: s.reserve.as(v).start("worker", "run")}
	b.stopTraffic = startTraffic(s.t, func(n int) {
		switch n % 3 {
		case 0:
			s.place(b.reserve, goodCustomer)
		case 1:
			s.place(b.reserve, blockedCustomer)
		default:
			s.revoke(b.reserve, s.place(b.reserve, goodCustomer))
		}
	})
	return b
}

func (b busySender) stop() {
	b.stopTraffic()
	b.reserve.stop()
	b.worker.stop()
}

// startTraffic calls request with 0, 1, 2 and so on. stop waits for the last call.
func startTraffic(t *testing.T, request func(n int)) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for n := 0; loop.Sleep(ctx, 50*time.Millisecond); n++ {
			request(n)
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return stop
}

func (s *mixedShop) place(reserve service, customer int) uuid.UUID {
	s.mu.Lock()
	order := acceptedOrder{amount: len(s.orders) + 1, customer: customer}
	s.mu.Unlock()
	id := reserve.request(http.MethodPost, "/orders", fmt.Sprintf(`{"product":"Kettle","amount":%d,"customer":%d}`, order.amount, customer))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.orders[id] = order
	return id
}

func (s *mixedShop) revoke(reserve service, id uuid.UUID) {
	reserve.request(http.MethodDelete, "/orders/"+id.String(), "")
	s.mu.Lock()
	defer s.mu.Unlock()
	order := s.orders[id]
	order.revoked = true
	s.orders[id] = order
}

// request returns the id in reserve's answer. It repeats the request after a 503,
// which a migration's locks can cause. It is safe outside the test's goroutine.
func (s service) request(method, path, body string) uuid.UUID {
	key := uuid.NewString()
	for {
		status, id, err := s.requestOnce(method, path, key, body)
		switch {
		case s.t.Context().Err() != nil:
			return uuid.Nil
		case status == http.StatusServiceUnavailable:
			loop.Sleep(s.t.Context(), loop.Pause)
		case err == nil && status == http.StatusAccepted, method == http.MethodDelete && status == http.StatusConflict:
			return id
		default:
			s.t.Errorf("%s %s %s: status %d, error %v", method, path, body, status, err)
			return uuid.Nil
		}
	}
}

func (s service) requestOnce(method, path, key, body string) (status int, id uuid.UUID, err error) {
	request, err := http.NewRequestWithContext(s.t.Context(), method, "http://"+s.Listen+path, strings.NewReader(body))
	if err != nil {
		return 0, id, err
	}
	request.Close = true
	request.Header.Set("Idempotency-Key", key)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, id, err
	}
	defer response.Body.Close()
	var answer struct{ ID uuid.UUID }
	err = json.NewDecoder(response.Body).Decode(&answer)
	return response.StatusCode, answer.ID, err
}

// checkBooks waits for every order to settle, and then checks each one. No traffic
// may be running.
func (s *mixedShop) checkBooks() {
	t := s.t
	t.Helper()
	harness.Await(t, s.reserve.db, 0, `SELECT count(*) FROM amends.outbox`)
	harness.Expect(t, s.reserve.db, len(s.orders), `SELECT count(*) FROM amends.history`)
	harness.Expect(t, s.sell.db, len(s.orders), `SELECT count(*) FROM amends.inbox`)
	var sales, amountSold int
	for id, order := range s.orders {
		verdict := harness.Value[string](t, s.reserve.db, `SELECT verdict FROM amends.history WHERE message_id = $1`, id)
		harness.Expect(t, s.sell.db, verdict, `SELECT verdict FROM amends.inbox WHERE message_id = $1`, id)
		switch applied := verdict == "applied"; {
		case applied && order.customer == blockedCustomer, !applied && order.customer == goodCustomer && !order.revoked:
			t.Errorf("order %s, %+v, was %s", id, order, verdict)
		case applied:
			harness.Expect(t, s.sell.db, order.amount, `SELECT sum(amount) FROM product_sell WHERE message_id = $1`, id)
			sales++
			amountSold += order.amount
		}
	}
	harness.Expect(t, s.sell.db, sales, `SELECT count(*) FROM product_sell`)
	harness.Expect(t, s.reserve.db, mixedStock-amountSold, `SELECT amount FROM product_stock`)
	t.Logf("%d orders, %d sold", len(s.orders), sales)
}
