package main

import (
	"context"
	"encoding/xml"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/amends/amends/internal/servers"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func testServers(t *testing.T) *serverSet {
	t.Helper()
	servers.ClearPostgresEnv()
	a, err := startServers(false)
	must(t, err)
	t.Cleanup(func() { must(t, a.close()) })
	return a
}

func TestAmendsAndItsPeersPassTheAudit(t *testing.T) {
	t.Parallel()
	a := testServers(t)
	benchmarks, err := pick([]string{"orders", "drain-tx"}, []string{"amends-reserve", "amends-each", "river-tx", "watermill"}, false)
	must(t, err)
	for _, b := range benchmarks {
		trial := &trial{serverSet: a, size: 5}
		must(t, trial.execute(t.Context(), b))
		if trial.result.Figures[rate] <= 0 {
			t.Errorf("%s has no rate: %v", b.contestant.name, trial.result.Figures)
		}
	}
}

func TestTheAuditFindsWrongSalesAndStock(t *testing.T) {
	t.Parallel()
	p := plan{orders: 4, products: 1, rejectEvery: 4, inOrder: true}
	const right = "(0, 1), (1, 2), (2, 3)"
	cases := []struct {
		sales string // customers and amounts
		taken int
		fault string
	}{
		{right, 6, ""},
		{right, 7, "down by 7"},
		{right + ", (2, 3)", 6, "sold twice"},
		{right + ", (3, 1)", 6, "should not have been sold"},
		{"(0, 1), (1, 2)", 6, "never sold"},
		{"(0, 1), (1, 2), (2, 4)", 6, "was not for 4"},
		{"(1, 2), (0, 1), (2, 3)", 6, "sold after"},
	}
	must(t, (&trial{serverSet: testServers(t)}).execute(t.Context(), benchmark{run: func(ctx context.Context, trial *trial) error {
		must(t, p.stock(ctx, trial))
		for _, c := range cases {
			_, err := trial.sell.Exec(ctx, `DELETE FROM product_sell;
				INSERT INTO product_sell (message_id, product, customer, amount) SELECT gen_random_uuid(), 'P0', * FROM (VALUES `+c.sales+`) v`)
			must(t, err)
			_, err = trial.reserve.Exec(ctx, `UPDATE product_stock SET amount = $1 WHERE product = 'P0'`, startingStock-c.taken)
			must(t, err)
			if err := p.audit(ctx, trial); (err == nil) != (c.fault == "") || err != nil && !strings.Contains(err.Error(), c.fault) {
				t.Errorf("sales %s with %d taken: got %v, want %q", c.sales, c.taken, err, c.fault)
			}
		}
		return nil
	}}))
}

func TestRatiosAreOfMediansAgainstTheBestPeer(t *testing.T) {
	t.Parallel()
	benchmarks, err := pick([]string{"drain", "latency", "rejected"}, []string{"amends", "river", "watermill"}, false)
	must(t, err)
	rates := func(values ...float64) (runs []run) {
		for _, v := range values {
			runs = append(runs, run{Figures: map[metric]float64{rate: v}})
		}
		return runs
	}
	waits := func(median, tail float64) []run { return []run{{Figures: map[metric]float64{p50: median, p99: tail}}} }
	r := summarise("a machine", benchmarks, [][]run{
		rates(9000, 100, 8000), rates(1000), rates(2000),
		waits(2, 20), waits(4, 40), waits(8, 10),
		rates(6000),
	})

	dir := t.TempDir()
	page := filepath.Join(dir, "performance.md")
	must(t, os.WriteFile(page, []byte("above\n"+resultsBegin+"stale\n"+resultsEnd+"below\n"), 0o666))
	must(t, r.publish(dir))
	text, err := os.ReadFile(page)
	must(t, err)
	for _, want := range []string{
		"above\n", "below\n", "8,000 (100–9,000)", "4.00× watermill",
		"p50 ms: 2.00× river; p99 ms: 0.50× watermill", "0.75× drain",
	} {
		if !strings.Contains(string(text), want) || strings.Contains(string(text), "stale") {
			t.Errorf("the page lacks %q, or keeps its old results:\n%s", want, text)
		}
	}

	if strings.Contains(string(text), "short of") {
		t.Errorf("the page has notes on goals:\n%s", text)
	}
	for _, want := range []string{"4.00× watermill (short of 5×)", "0.50× watermill (short of 1×)"} {
		if terminal := r.markdown(true); !strings.Contains(terminal, want) {
			t.Errorf("the terminal's report lacks %q:\n%s", want, terminal)
		}
	}

	var chart struct {
		Bars []struct{} `xml:"path"`
	}
	svg, err := os.ReadFile(filepath.Join(dir, "performance.svg"))
	must(t, err)
	must(t, xml.Unmarshal(svg, &chart))
	if len(chart.Bars) != 9 {
		t.Errorf("the chart has %d bars, want 3 for drain and 6 for latency", len(chart.Bars))
	}
}

func TestRoundsInterleaveAndTurnBack(t *testing.T) {
	t.Parallel()
	got := schedule([]benchmark{{}, {}, {workload: workload{once: true}}}, 3)
	if want := []int{0, 1, 2, 1, 0, 0, 1}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
