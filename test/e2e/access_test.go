package e2e

import (
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/amends/amends/internal/servers"
	"github.com/amends/amends/internal/testenv"
)

func TestReserveListensBeyondLoopbackOnlyWithAToken(t *testing.T) {
	t.Parallel()
	const token = "0123456789abcdef"
	w := newWorld(t)
	for _, address := range []string{":0", "0.0.0.0:0"} {
		r := w.run([]string{"AMENDS_LISTEN=" + address}, "reserve", "serve")
		equal(t, "exit status on "+address, r.status, 2)
		contains(t, "the refusal", r.stderr, "AMENDS_API_TOKEN: not set")
	}

	port, err := servers.FreePort()
	must(t, err)
	reserve := &servers.Process{Listen: servers.Addr(port)}
	wide := &servers.Process{
		Path: testenv.Build(t, "cmd/reserve"), Args: []string{"serve"},
		Env: w.settings("reserve", []string{"AMENDS_API_TOKEN=" + token, "AMENDS_LISTEN=" + strings.TrimPrefix(reserve.Listen, "127.0.0.1")}),
	}
	must(t, wide.Start())
	t.Cleanup(wide.Kill)
	testenv.Eventually(t, "reserve is ready", func() bool {
		r, _ := call(t.Context(), reserve, http.MethodGet, "/readyz", "")
		return r.code == http.StatusOK
	})
	refused := post(t, reserve, order{2, 1}.body())
	equal(t, "an order with no token", refused.code, http.StatusUnauthorized)
	contains(t, "the challenge", refused.header.Get("WWW-Authenticate"), "Bearer")
	placed := post(t, reserve, order{2, 1}.body(), "Authorization", "Bearer "+token)
	equal(t, "an order with the token", placed.code, http.StatusAccepted)
	for _, method := range []string{http.MethodGet, http.MethodDelete} {
		r, err := call(t.Context(), reserve, method, "/orders/"+placed.ID.String(), "")
		must(t, err)
		equal(t, method+" with no token", r.code, http.StatusUnauthorized)
	}
	equal(t, "stock", w.stock(), startingStock-2)
}

func TestReserveWithoutATokenRefusesAForeignHost(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+w.start("reserve").Listen+"/orders", strings.NewReader(order{2, 1}.body()))
	must(t, err)
	request.Host = "shop.example"
	answer, err := client.Do(request)
	must(t, err)
	must(t, answer.Body.Close())
	equal(t, "status", answer.StatusCode, http.StatusForbidden)
	equal(t, "stock", w.stock(), startingStock)
}

func TestAShortTokenIsRefused(t *testing.T) {
	t.Parallel()
	short := strings.Repeat("é", 15)
	for name, program := range map[string]string{"AMENDS_API_TOKEN": "reserve", "AMENDS_CONSOLE_TOKEN": "worker", "AMENDS_CONSOLE_READ_TOKEN": "worker"} {
		r := run(t, []string{name + "=" + short}, program, serveCommand[program])
		equal(t, "exit status for "+name, r.status, 2)
		contains(t, "the refusal", r.stderr, name+": too short")
		equal(t, "the token is shown", strings.Contains(r.stderr, short), false)
	}
}

func TestThousandsOfStalledConnectionsKeepNobodyOut(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	w := newWorld(t)
	reserve := w.start("reserve")
	stalled := make([]net.Conn, 4000)
	for i := range stalled {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", reserve.Listen)
		must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		// The server may have closed it already.
		_, _ = io.WriteString(conn, "POST /orders HTTP/1.1\r\nHost: localhost\r\nContent-Length: 60000\r\n\r\n"+strings.Repeat(" ", 20_000))
		stalled[i] = conn
	}
	health, err := call(t.Context(), reserve, http.MethodGet, "/healthz", "")
	must(t, err)
	equal(t, "the health check", health.code, http.StatusOK)
	equal(t, "an order", post(t, reserve, order{2, 1}.body()).code, http.StatusAccepted)
	for _, conn := range stalled {
		must(t, conn.SetDeadline(time.Now().Add(waitTimeout)))
		if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatal("a stalled connection stays open")
		}
	}
}
