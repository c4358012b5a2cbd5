package e2e

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/amends/amends/internal/servers"
	"github.com/amends/amends/tables"
)

// defaults undoes the quick resends of a test's world.
var defaults = []string{"AMENDS_RESEND_AFTER=5s", "AMENDS_RESEND_SCHEDULE="}

// BenchmarkFootprint reports each program's peak memory while a backlog of
// 100,000 orders drains, one in ten of them rejected, and then its share of a
// core while idle. Run it with -benchtime 1x.
func BenchmarkFootprint(b *testing.B) {
	const backlog, idle = 100_000, 30 * time.Second
	for b.Loop() {
		w := newWorld(b)
		accepted := w.pileUp(backlog)
		began := time.Now()
		all := w.startAll(defaults...)
		for w.unsettled() > 0 {
			time.Sleep(time.Second)
		}
		b.ReportMetric(time.Since(began).Seconds(), "drain-s")
		w.balance(accepted)

		before := map[string]time.Duration{}
		for program, p := range all {
			before[program] = cpuTime(b, p)
		}
		time.Sleep(idle)
		for program, p := range all {
			b.ReportMetric(100*float64(cpuTime(b, p)-before[program])/float64(idle), program+"-idle-%cpu")
			b.ReportMetric(peakBytes(b, p)/1e6, program+"-peak-MB")
		}
	}
}

// pileUp writes n orders straight into the reserve database.
func (w *world) pileUp(n int) orders {
	w.t.Helper()
	w.exec(w.reserveDB, `
		WITH deducted AS (UPDATE product_stock SET amount = amount - $1::int)
		INSERT INTO product_message (payload)
		SELECT json_build_object('Product', $2::text, 'Amount', 1, 'Customer', $3::int + n % 10)
		FROM generate_series(1, $1::int) n`, n, product, blockedCustomer)
	rows, err := tables.ListProductMessage(w.t.Context(), w.reserveDB)
	must(w.t, err)
	accepted := orders{}
	for _, row := range rows {
		accepted[row.MessageID] = order{*row.Amount, *row.Customer}
	}
	return accepted
}

// cpuTime adds a process's user and system time, which Linux gives in hundredths of a second.
func cpuTime(b *testing.B, p *servers.Process) time.Duration {
	fields := procFields(b, p, "stat", ") ")
	return time.Duration(parse(b, fields[11])+parse(b, fields[12])) * 10 * time.Millisecond
}

func peakBytes(b *testing.B, p *servers.Process) float64 {
	return parse(b, procFields(b, p, "status", "VmHWM:")[0]) * 1024
}

// procFields returns the words that follow marker in one of a process's /proc files.
func procFields(b *testing.B, p *servers.Process, file, marker string) []string {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", p.PID(), file))
	must(b, err)
	_, rest, _ := strings.Cut(string(text), marker)
	return strings.Fields(rest)
}

func parse(b *testing.B, number string) float64 {
	n, err := strconv.ParseFloat(number, 64)
	must(b, err)
	return n
}
