package shop

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/internal/cli"
	"github.com/amends/amends/internal/cli/settings"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/jobs"
	"github.com/amends/amends/message"
	"github.com/amends/amends/redispub"
	reservesql "github.com/amends/amends/sql/reserve"
	"github.com/amends/amends/sql/schema"
	sellsql "github.com/amends/amends/sql/sell"
	"github.com/amends/amends/test/harness"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestTheBooksBalanceWhicheverStatementFails(t *testing.T) {
	testenv.Topology(t)
	t.Parallel()
	// The cases mostly wait for retries, so they all run at once.
	var cases sync.WaitGroup
	for _, verdict := range []message.Verdict{message.Applied, message.Rejected} {
		for _, fault := range []fault{refusedBefore, resetBefore, resetAfter, closedAfter} {
			cases.Go(func() {
				t.Run(fmt.Sprintf("%s, %s", verdict, fault), func(t *testing.T) { failEachStep(t, verdict, fault) })
			})
		}
	}
	cases.Wait()
}

// failEachStep places one order after another, and fails one new step of each. It
// ends when several orders in a row have had no step that was not failed before.
func failEachStep(t *testing.T, verdict message.Verdict, fault fault) {
	in := &injector{fault: fault, failed: map[step]bool{}}
	s := startFaultyShop(t, in, verdict)
	for withoutFault := 0; withoutFault < 3 && !t.Failed(); {
		withoutFault++
		if failed := in.during(s.roundTrip); failed != nil {
			t.Log(failed)
			withoutFault = 0
		}
		s.checkBooks()
	}
	for database, table := range map[string]string{"reserve": "product_stock", "sell": "product_sell"} {
		if !in.hasFailed(database, table) || !in.hasFailed(database, "COMMIT") {
			t.Errorf("%s's COMMIT and its statement on %s were not both failed", database, table)
		}
	}
}

const (
	faultyShopStock = 1_000_000
	orderAmount     = 3
)

// A faultyShop is reserve and sell in this process, on pools that fail statements.
// Its orders are all alike, and must all get the same verdict.
type faultyShop struct {
	t       *testing.T
	verdict message.Verdict
	routes  http.Handler
	// reserveDB and sellDB never fail. The test and the resend job use them.
	reserveDB, sellDB *sql.DB
	orders            int
}

func startFaultyShop(t *testing.T, in *injector, verdict message.Verdict) *faultyShop {
	ctx, log := t.Context(), slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelError}))
	s := &faultyShop{t: t, verdict: verdict}
	var reserveURL, sellURL string
	s.reserveDB, reserveURL = migratedDatabase(t, reservesql.Migrate)
	s.sellDB, sellURL = migratedDatabase(t, sellsql.Migrate)
	harness.Exec(t, s.reserveDB, `INSERT INTO product_stock VALUES ('Kettle', $1)`, faultyShopStock)
	if verdict == message.Rejected {
		harness.Exec(t, s.sellDB, `INSERT INTO blocked_customer VALUES (7)`)
	}
	transport, err := redispub.Open(testenv.Redis(t).URL())
	harness.Must(t, err)
	t.Cleanup(func() { harness.Must(t, transport.Close()) })

	env := &cli.Env{DB: in.open(t, "reserve", reserveURL), Redis: transport, Log: log}
	env.Settings.HistoryRetention = settings.Duration(time.Hour)
	env.Settings.ResendAfter = settings.Duration(200 * time.Millisecond)
	env.Settings.RetryAfter = settings.Duration(10 * time.Millisecond)
	sender, err := newReserveService(ctx, env)
	harness.Must(t, err)
	s.routes = sender.routes(t.Context())
	resend, err := jobs.New(s.reserveDB, jobs.Config{Resend: "200ms", Logger: log})
	harness.Must(t, err)
	consumer := inbox.New(in.open(t, "sell", sellURL), transport, inbox.Config{
		Consumer: Consumer, SendChannel: SendChannel, ReplyChannel: ReplyChannel, Logger: log,
	})
	harness.Must(t, HandleOrders(consumer, log))

	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	for _, run := range []cli.Task{sender.client.Run, resend.Run, consumer.Run} {
		running.Go(func() {
			if err := run(ctx); err != nil {
				t.Error(err)
			}
		})
	}
	testenv.Eventually(t, "both are ready", func() bool { return sender.client.Delivering() == nil && consumer.Ready() == nil })
	return s
}

func migratedDatabase(t *testing.T, migrate func(context.Context, *sql.DB) error) (*sql.DB, string) {
	db, url := testenv.Database(t)
	harness.Must(t, schema.Migrate(t.Context(), db))
	harness.Must(t, migrate(t.Context(), db))
	return db, url
}

// roundTrip places an order, repeating the request as a caller would, and waits
// until the order is settled.
func (s *faultyShop) roundTrip() {
	t, key := s.t, uuid.NewString()
	inDoubt := false
	var answer *httptest.ResponseRecorder
	testenv.Eventually(t, "the order is accepted", func() bool {
		body := fmt.Sprintf(`{"product":"Kettle","amount":%d,"customer":7}`, orderAmount)
		request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "http://localhost/orders", strings.NewReader(body))
		request.Header.Set(keyHeader, key)
		answer = httptest.NewRecorder()
		s.routes.ServeHTTP(answer, request)
		if answer.Code < http.StatusInternalServerError {
			return true
		}
		// Any other error tells the caller that nothing was written.
		inDoubt = inDoubt || strings.Contains(answer.Body.String(), "may or may not")
		if !inDoubt {
			harness.Expect(t, s.reserveDB, s.orders, `SELECT (SELECT count(*) FROM amends.outbox) + (SELECT count(*) FROM amends.history)`)
		}
		return false
	})
	var order orderBody
	if err := json.Unmarshal(answer.Body.Bytes(), &order); err != nil || answer.Code != http.StatusAccepted {
		t.Fatalf("got %d %s", answer.Code, answer.Body)
	}
	s.orders++
	harness.Await(t, s.reserveDB, true, `SELECT EXISTS (SELECT FROM amends.history WHERE message_id = $1)`, order.ID)
}

// checkBooks covers every order so far, so it also finds a duplicate that came late.
func (s *faultyShop) checkBooks() {
	t, sold := s.t, 0
	if s.verdict == message.Applied {
		sold = s.orders
	}
	const verdicts = `SELECT count(*) || ' ' || string_agg(DISTINCT coalesce(verdict, 'none'), ' ') FROM `
	want := fmt.Sprintf("%d %s", s.orders, s.verdict)
	harness.Expect(t, s.reserveDB, want, verdicts+`amends.history`)
	harness.Expect(t, s.sellDB, want, verdicts+`amends.inbox`)
	harness.Expect(t, s.reserveDB, 0, `SELECT count(*) FROM amends.outbox`)
	harness.Expect(t, s.reserveDB, faultyShopStock-sold*orderAmount, `SELECT amount FROM product_stock`)
	harness.Expect(t, s.sellDB, sold, `SELECT count(DISTINCT message_id) FROM product_sell`)
	harness.Expect(t, s.sellDB, sold*orderAmount, `SELECT coalesce(sum(amount), 0) FROM product_sell`)
}
