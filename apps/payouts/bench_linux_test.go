package payouts

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/amends/amends/test/harness"
)

// BenchmarkExport times a running server from GenerateBankFile until the batch is
// exported, and reports its peak memory. Run it with -benchtime 1x.
func BenchmarkExport(b *testing.B) {
	for b.Loop() {
		small, _ := measureExport(b, 100_000)
		large, peak := measureExport(b, 1_000_000)
		b.ReportMetric(small, "µs/row-of-100k")
		b.ReportMetric(large, "µs/row-of-1M")
		b.ReportMetric(large/small, "ratio")
		b.ReportMetric(peak, "peak-MB")
		if large > 1.3*small || peak >= 150 {
			b.Errorf("want a ratio of at most 1.3 and under 150 MB, got %.2f and %.0f MB", large/small, peak)
		}
	}
}

func measureExport(b *testing.B, payments int) (microsPerRow, peakMB float64) {
	w := newWorld(b)
	w.env = append(w.env, "AMENDS_RESEND_AFTER=", "AMENDS_RESEND_SCHEDULE=")
	w.account("M1")
	batch := w.take(order("first", "reference", "Invoice 2027-000001, thank you"))
	harness.Exec(b, w.db, `
		INSERT INTO payout_instruction (payment_id, end_to_end_id, cents, name,
			operation, sequence, answer, batch, business_time, iban, bic, reference, fingerprint)
		SELECT 'pay-' || n, 'pay-' || n, n, 'Payee number ' || n,
			operation, sequence, answer, batch, business_time, iban, bic, reference, fingerprint
		FROM payout_instruction, generate_series(2, $1::int) n`, payments)
	// What the server would have done in the course of the day.
	harness.Exec(b, w.db, `VACUUM ANALYZE payout_instruction`)
	harness.Exec(b, w.db, `CHECKPOINT`)
	w.serve()
	defer w.server.Kill()

	w.close(batch)
	// The wait for the saga's next poll would flatter the ratio.
	for harness.Value[status](b, w.db, `SELECT coalesce(state, 'pending') FROM amends.sagas`) == pending {
		time.Sleep(time.Millisecond)
	}
	began := time.Now()
	for harness.Value[status](b, w.db, `SELECT status FROM payout_batch`) != exported {
		time.Sleep(5 * time.Millisecond)
	}
	took := time.Since(began)

	harness.Expect(b, w.db, payments, `SELECT payments FROM payout_batch`)
	files, err := filepath.Glob(filepath.Join(w.dir, "*.xml"))
	if err != nil || len(files) != 1 {
		b.Fatalf("found %v, %v", files, err)
	}
	lint(b, files[0])
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", w.server.PID()))
	harness.Must(b, err)
	var peakKiB float64
	_, line, _ := strings.Cut(string(text), "VmHWM:")
	_, err = fmt.Sscan(line, &peakKiB)
	harness.Must(b, err)
	return float64(took.Microseconds()) / float64(payments), peakKiB * 1024 / 1e6
}
