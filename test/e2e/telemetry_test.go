package e2e

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/amends/amends/internal/servers"
	"github.com/amends/amends/internal/testenv"
)

// A span is one that a collector has been sent.
type span struct {
	service, name, kind string
	id, parent          string
	attributes          map[string]string
}

// A collector takes spans over OTLP, and keeps them by trace id.
type collector struct {
	url    string
	mu     sync.Mutex
	traces map[string][]span
}

func startCollector(t *testing.T) *collector {
	t.Helper()
	c := &collector{traces: map[string][]span{}}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if errors.Is(err, io.ErrUnexpectedEOF) {
			return // The program gave up on the export, and exited.
		}
		var data tracepb.TracesData
		if err == nil {
			err = proto.Unmarshal(body, &data)
		}
		if err != nil || r.URL.Path != "/v1/traces" || r.Header.Get("Team") != "shop" {
			t.Errorf("an export to %s, with the headers %v: %v", r.URL.Path, r.Header, err)
		}
		for _, process := range data.GetResourceSpans() {
			c.keep(process)
		}
	}))
	t.Cleanup(server.Close)
	c.url = server.URL
	return c
}

func (c *collector) keep(process *tracepb.ResourceSpans) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var service string
	for _, a := range process.GetResource().GetAttributes() {
		if a.GetKey() == "service.name" {
			service = a.GetValue().GetStringValue()
		}
	}
	for _, scope := range process.GetScopeSpans() {
		for _, s := range scope.GetSpans() {
			attributes := map[string]string{}
			for _, a := range s.GetAttributes() {
				attributes[a.GetKey()] = a.GetValue().GetStringValue()
			}
			id := hex.EncodeToString(s.GetTraceId())
			c.traces[id] = append(c.traces[id], span{
				service, s.GetName(), strings.TrimPrefix(s.GetKind().String(), "SPAN_KIND_"),
				hex.EncodeToString(s.GetSpanId()), hex.EncodeToString(s.GetParentSpanId()), attributes,
			})
		}
	}
}

// outline gives a line for each different span of a trace, with its parent's name.
func (c *collector) outline(trace string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	names := map[string]string{callerSpan: "caller"}
	for _, s := range c.traces[trace] {
		names[s.id] = s.name
	}
	var lines []string
	for _, s := range c.traces[trace] {
		line := fmt.Sprintf("%s > %s: %s %s", names[s.parent], s.name, s.service, s.kind)
		for _, key := range []string{"messaging.message.conversation_id", "messaging.operation.type", "messaging.message.id"} {
			line = strings.TrimSpace(line + " " + s.attributes[key])
		}
		lines = append(lines, line)
	}
	slices.Sort(lines)
	return strings.Join(slices.Compact(lines), "\n")
}

// spans returns those of every trace.
func (c *collector) spans() []span {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Concat(slices.Collect(maps.Values(c.traces))...)
}

const callerSpan = "00f067aa0ba902b7"

// series scrapes p and returns one series, or -1 if there is none.
func series(t *testing.T, p *servers.Process, name string) float64 {
	t.Helper()
	for _, line := range lines(get(t, p, "/metrics").body) {
		if text, ok := strings.CutPrefix(line, name+" "); ok {
			value, err := strconv.ParseFloat(text, 64)
			must(t, err)
			return value
		}
	}
	return -1
}

func awaitSeries(t *testing.T, p *servers.Process, name string, want float64) {
	t.Helper()
	testenv.Eventually(t, fmt.Sprint(name, " to be ", want), func() bool { return series(t, p, name) == want })
}

func TestEachOrderKeepsItsOwnTraceFromTheRequestToTheSettling(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	c, w := startCollector(t), newWorld(t)
	settings := []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + c.url, "OTEL_EXPORTER_OTLP_HEADERS=team=shop", "AMENDS_LOG_FORMAT=json"}
	// Slow commits make orders wait together.
	w.exec(w.reserveDB, `
		CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.1); RETURN NULL; END';
		CREATE TRIGGER dawdle AFTER UPDATE ON product_stock EXECUTE FUNCTION dawdle()`)
	reserve, sell := w.start("reserve", settings...), w.start("sell", settings...)

	const n = 24
	traceID := func(i int) string { return fmt.Sprintf("%032x", i+1) }
	responses := postAll(t, []*servers.Process{reserve}, n, func(i int) (string, []string) {
		return order{1, blockedCustomer + int64(i)}.body(),
			[]string{"X-Correlation-Id", fmt.Sprint("c", i), "Traceparent", "00-" + traceID(i) + "-" + callerSpan + "-01"}
	})
	// What is not UTF-8 must not spoil the export that it is in.
	_, err := call(t.Context(), reserve, http.MethodGet, "/orders/%ff", "", "Traceparent", "00-"+traceID(n)+"-"+callerSpan+"-01")
	must(t, err)
	awaitSeries(t, reserve, `amends_verdicts_total{consumer="sell",verdict="applied"}`, n-1)
	awaitSeries(t, reserve, `amends_verdicts_total{consumer="sell",verdict="rejected"}`, 1)
	awaitSeries(t, sell, `amends_handled_total{consumer="sell",outcome="applied",type="ProductMessage"}`, n-1)
	equal(t, "delays", series(t, reserve, `amends_verdict_delay_seconds_count{consumer="sell"}`), n)
	w.await(w.reserveDB, `SELECT count(*) FROM product_message`, 0)
	placings := w.number(w.reserveDB, `SELECT count(DISTINCT create_time) FROM amends.history`)
	sellings := w.number(w.sellDB, `SELECT count(DISTINCT xmin::text) FROM product_sell`)
	if placings == n || sellings == n-1 {
		t.Errorf("%d orders were placed in %d transactions and sold in %d, so none were together", n, placings, sellings)
	}

	// The export at exit has only a second, so it is not relied on.
	testenv.Eventually(t, "the span that is not UTF-8", func() bool { return c.outline(traceID(n)) != "" })
	for i := range n {
		testenv.Eventually(t, "an order's four spans", func() bool { return len(lines(c.outline(traceID(i)))) >= 4 })
	}
	must(t, reserve.Stop())
	must(t, sell.Stop())
	for i, r := range responses {
		equal(t, "the trace", c.outline(traceID(i)), fmt.Sprintf(`POST /orders > send sell: reserve PRODUCER c%[1]d send %[2]s
caller > POST /orders: reserve SERVER c%[1]d
send sell > process sell: sell CONSUMER c%[1]d process %[2]s
send sell > settle sell: reserve CLIENT c%[1]d settle %[2]s`, i, r.ID))
	}

	var logged []string
	for _, line := range lines(reserve.Log() + sell.Log()) {
		var record map[string]json.RawMessage
		must(t, json.Unmarshal([]byte(line), &record))
		if string(record["trace_id"]) == strconv.Quote(traceID(0)) {
			logged = append(logged, string(record["msg"])+string(record["correlation_id"]))
		}
	}
	slices.Sort(logged)
	equal(t, "lines with the rejected order's trace", strings.Join(slices.Compact(logged), " "), `"placed""c0" "rejecting""c0" "restocking""c0"`)
}

func TestACommandExportsItsLastSpansAsItExits(t *testing.T) {
	t.Parallel()
	c, w := startCollector(t), newWorld(t)
	settings := []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + c.url, "OTEL_EXPORTER_OTLP_HEADERS=team=shop", "OTEL_BSP_SCHEDULE_DELAY=600000"}
	var r result
	testenv.Eventually(t, "an export to fit in its second", func() bool {
		r = w.run(settings, "reserve", "order", product, "1")
		return !strings.Contains(r.stderr, "the last spans were not exported")
	})
	id := strings.TrimSpace(r.stdout)
	if r.status != 0 || !slices.ContainsFunc(c.spans(), func(s span) bool { return s.attributes["messaging.message.id"] == id }) {
		t.Errorf("after %+v, the collector has only %v", r, c.spans())
	}
}

func TestAScrapeGetsTheLastGaugesWhileTheDatabaseDoesNotAnswer(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	w := newWorld(t)
	w.succeed("reserve", "order", product, "1", "--count", "3")
	w.exec(w.reserveDB, `
		UPDATE product_message SET state = 'dead', create_time = now() - interval '1 hour' WHERE id = (SELECT min(id) FROM product_message);
		INSERT INTO amends.saga_definitions VALUES ('checkout', 1, '{}'), ('checkout', 2, '{}');
		INSERT INTO amends.sagas (name, version, key, status, due_time)
		VALUES ('checkout', 1, 'a', 'stuck', 'infinity'), ('checkout', 2, 'b', 'stuck', 'infinity')`)
	worker := w.start("worker")
	awaitSeries(t, worker, `amends_backlog{consumer="sell"}`, 2)
	awaitSeries(t, worker, `amends_ready`, 1)
	equal(t, "stuck sagas", series(t, worker, `amends_sagas{saga="checkout",status="stuck"}`), 2)
	equal(t, "the oldest age, in hours", int(series(t, worker, `amends_oldest_age_seconds{consumer="sell"}`)/3600), 1)
	for _, line := range lines(get(t, worker, "/metrics").body) {
		if !strings.HasPrefix(line, "#") && !strings.HasPrefix(line, "amends_") {
			t.Errorf("a series is not one of amends_*: %s", line)
		}
	}

	lock, err := w.reserveDB.BeginTx(t.Context(), nil)
	must(t, err)
	defer lock.Rollback()
	_, err = lock.ExecContext(t.Context(), `LOCK amends.sagas`)
	must(t, err)
	testenv.Eventually(t, "a scrape to return while its reading is held up", func() bool {
		equal(t, "dead", series(t, worker, `amends_dead{consumer="sell"}`), 1)
		return w.number(w.reserveDB, `
			SELECT count(*) FROM pg_locks l JOIN pg_stat_activity a USING (pid)
			WHERE NOT granted AND datname = current_database() AND query LIKE '%compensating%'`) > 0
	})
	if age := series(t, worker, "amends_gauges_age_seconds"); age < 1 {
		t.Errorf("the gauges claim to be %vs old", age)
	}
}

func TestACollectorThatHangsOrIsMisnamedCostsNoOrder(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	w := newWorld(t)
	hanging := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-t.Context().Done() }))
	t.Cleanup(hanging.Close)
	endpoint := "OTEL_EXPORTER_OTLP_ENDPOINT=" + hanging.URL

	for setting, warning := range map[string]string{
		"OTEL_EXPORTER_OTLP_TIMEOUT=600000":    "the last spans were not exported",
		"OTEL_EXPORTER_OTLP_PROTOCOL=grpc":     "OTEL_EXPORTER_OTLP_PROTOCOL: want http/protobuf",
		"OTEL_EXPORTER_OTLP_HEADERS=secret%zz": "ignoring a malformed OTEL_ setting",
	} {
		r := w.run([]string{endpoint, setting}, "reserve", "order", product, "1")
		contains(t, "the log", r.stderr, warning)
		if r.status != 0 || strings.Contains(r.stderr, "secret") {
			t.Errorf("with %s: %+v", setting, r)
		}
	}
	equal(t, "orders", w.unsettled(), 3)
}
