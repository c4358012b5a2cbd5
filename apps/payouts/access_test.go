package payouts

import (
	"bytes"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/amends/amends/test/harness"
)

// send makes a request with pairs of headers, and checks its HTTP status.
func (w *world) send(want int, method, path string, body []byte, headers ...string) {
	w.Helper()
	request, err := http.NewRequestWithContext(w.Context(), method, "http://"+w.server.Listen+path, bytes.NewReader(body))
	harness.Must(w, err)
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	request.Host = request.Header.Get("Host")
	response, err := http.DefaultClient.Do(request)
	harness.Must(w, err)
	harness.Must(w, response.Body.Close())
	if response.StatusCode != want {
		w.Errorf("%s %s with %q: got %d, want %d", method, path, headers, response.StatusCode, want)
	}
}

func TestWithATokenEveryRouteButTheProbesNeedsIt(t *testing.T) {
	t.Parallel()
	const token = "0123456789abcdef"
	w := newWorld(t)
	w.account("M1")
	w.env = append(w.env, "AMENDS_API_TOKEN="+token)
	w.serve()
	for _, wrong := range []string{"", "Bearer", "Bearer " + token + "0", "Bearer " + token[1:], "Basic " + token, token} {
		w.send(401, "POST", "/payments", order("a").json(), "Authorization", wrong)
		w.send(401, "POST", "/payments/a/cancel", nil, "Authorization", wrong)
		w.send(401, "GET", "/payments/a", nil, "Authorization", wrong)
	}
	harness.Expect(t, w.db, 0, `SELECT count(*) FROM payout_instruction`)
	for _, path := range []string{"/healthz", "/readyz", "/metrics"} {
		w.send(200, "GET", path, nil)
	}
	w.send(202, "POST", "/payments", order("a").json(), "Authorization", "bearer "+token, "Host", "payouts.example")
}

func TestWithoutATokenOnlyThisMachineIsServed(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.account("M1")
	w.serve()
	for _, host := range []string{"payouts.example", "localhost.example:8473", "127.0.0.1.example", "0.0.0.0"} {
		w.send(403, "POST", "/payments", order("a").json(), "Host", host)
		w.send(403, "GET", "/payments/a", nil, "Host", host)
		w.send(200, "GET", "/healthz", nil, "Host", host)
	}
	for _, host := range []string{"LocalHost:8473", "localhost.", "127.0.0.1", "[::1]:8473"} {
		w.send(404, "GET", "/payments/a", nil, "Host", host)
	}

	w.env = append(w.env, "AMENDS_REDIS_URL="+w.redis.URL(), "AMENDS_LISTEN=:0")
	if status, out := w.try("serve"); status != 2 || !strings.Contains(out, "AMENDS_API_TOKEN: not set") {
		t.Errorf("listening on every address exited with %d: %s", status, out)
	}
}

func TestAPaymentsIDIsItsKeyHoweverTheHeaderIsSpelt(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.account("M1")
	w.serve()
	for _, key := range []string{`"k1"`, "k1"} {
		w.send(202, "POST", "/payments", order("a").json(), "Idempotency-Key", key)
	}
	harness.Expect(t, w.db, 1, `SELECT count(*) FROM payout_instruction`)
}
