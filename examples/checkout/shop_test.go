package main

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/amends/amends/internal/servers"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/test/harness"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// A shop is the four services, seen from outside: their HTTP and their tables.
type shop struct{ order, stock, payment, gateway process }

type process struct {
	*servers.Process
	db *sql.DB
}

func openShop(t *testing.T, style string) *shop {
	s, redis := new(shop), testenv.Redis(t)
	start := func(name string, env ...string) process {
		db, url := testenv.Database(t)
		port, err := servers.FreePort()
		harness.Must(t, err)
		p := &servers.Process{
			Path: testenv.Build(t, "examples/checkout"), Args: []string{name}, Listen: servers.Addr(port),
			Env: append(env, "CHECKOUT_STYLE="+style, "AMENDS_DATABASE_URL="+url, "AMENDS_REDIS_URL="+redis.URL()),
		}
		harness.Must(t, p.Start())
		t.Cleanup(func() {
			if err := p.Stop(); err != nil || t.Failed() || strings.Contains(p.Log(), "DATA RACE") {
				t.Errorf("%s ended with %v, and logged:\n%s", name, err, p.Log())
			}
		})
		return process{p, db}
	}
	s.gateway = start("gateway")
	s.order, s.stock = start("order", "CHECKOUT_STOCK_TIMEOUT=10m"), start("stock")
	s.payment = start("payment", "CHECKOUT_GATEWAY="+s.gateway.Listen)
	for _, p := range []process{s.gateway, s.order, s.stock, s.payment} {
		harness.Must(t, p.WaitReady(t.Context()))
	}
	return s
}

func (p process) restart(t *testing.T) {
	t.Helper()
	harness.Must(t, p.Restart())
	harness.Must(t, p.WaitReady(t.Context()))
}

// request returns the status and body of the answer, or 0 and the error.
func (p process) request(t *testing.T, method, path, body string, header http.Header) (int, string) {
	req, err := http.NewRequestWithContext(t.Context(), method, "http://"+p.Listen+path, strings.NewReader(body))
	if err != nil {
		return 0, err.Error()
	}
	req.Header, req.Close = header, true
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0, err.Error()
	}
	defer resp.Body.Close()
	answer, _ := io.ReadAll(resp.Body)
	return resp.StatusCode, string(answer)
}

func basket(quantity int, card, address string) string {
	return fmt.Sprintf(`{"product":"teapot","quantity":%d,"card":%q,"address":%q}`, quantity, card, address)
}

func (s *shop) put(t *testing.T, id, body string, want int) {
	t.Helper()
	if got, answer := s.order.request(t, http.MethodPut, "/orders/"+id, body, nil); got != want {
		t.Errorf("PUT %.50s gave %d %s, want %d", id, got, answer, want)
	}
}

func (s *shop) place(t *testing.T, id, body string) {
	t.Helper()
	s.put(t, id, body, http.StatusAccepted)
}

// An ending is what each service has on record for an order, with "" for nothing.
type ending struct{ status, reason, stock, payment, gateway string }

var confirmed = ending{"confirmed", "", "2 held", "2400 paid", "2400 charged"}

// expect waits for an order to end. By then every service must have done its part.
func (s *shop) expect(t *testing.T, id string, want ending) {
	t.Helper()
	var answer struct{ Status, Reason string }
	testenv.Eventually(t, id+" ends", func() bool {
		_, body := s.order.request(t, http.MethodGet, "/orders/"+id, "", nil)
		return json.Unmarshal([]byte(body), &answer) == nil && answer.Status != "pending"
	})
	if answer.Status != want.status || !strings.Contains(answer.Reason, want.reason) {
		t.Errorf("%s is %+v, want %s: %s", id, answer, want.status, want.reason)
	}
	rows := func(text, table string) string {
		return `SELECT coalesce(string_agg(` + text + `, ', '), '') FROM ` + table + ` WHERE order_id = $1`
	}
	harness.Expect(t, s.stock.db, want.stock, rows(`quantity || CASE WHEN released THEN ' released' ELSE ' held' END`, "reservations"), id)
	harness.Expect(t, s.payment.db, want.payment, rows(`cents || ' ' || status`, "payments"), id)
	harness.Expect(t, s.gateway.db, want.gateway, rows(`cents || ' ' || status`, "charges"), id)
	harness.Expect(t, s.order.db, map[string]string{"confirmed": "home"}[want.status], rows("address", "deliveries"), id)
}
