package admin

import (
	"fmt"
	"testing"

	"github.com/amends/amends/test/harness"
)

// The n-th of a million messages. Every one has a correlation id of its own, and half
// have keys: one key has a tenth of those, and the rest have one each.
const (
	nthID = `(lpad(to_hex(n), 12, '0') || right(md5(n::text), 20))::uuid`
	nth   = nthID + `, now() - interval '1 hour' + n * interval '1 ms', 'shop', 'Sale', 'correlation-' || md5(n::text),
		CASE WHEN n % 20 = 0 THEN 'busy' WHEN n % 2 = 0 THEN 'key-' || n END,
		format('{"Product":"ProductCode","Amount":2,"Customer":%s}', n)::json`
	nthColumns = `message_id, create_time, consumer, type, correlation_id, key, payload`
)

// BenchmarkAMillionRows has a million in the outbox, one in ten dead with an error of
// its own, and a million in the history and the inbox.
func BenchmarkAMillionRows(b *testing.B) {
	db, _ := harness.Database(b)
	harness.Exec(b, db, `
		INSERT INTO amends.consumers (name, send_channel, reply_channel) VALUES ('shop', 'send', 'reply');
		INSERT INTO amends.flows VALUES ('shop', 'Sale', now());
		INSERT INTO amends.sources SELECT 'shop', source, now() FROM amends.identity;
		INSERT INTO amends.history (`+nthColumns+`, id, settle_time, attempt, failures, revoked, verdict)
		SELECT `+nth+`, n, now() + n * interval '10 us', 1, 0, false, 'applied' FROM generate_series(1, 1000000) n;
		INSERT INTO amends.inbox (message_id, source, message_time, consumer, type, verdict)
		SELECT message_id, source, create_time, consumer, type, verdict FROM amends.history, amends.identity;
		INSERT INTO amends.outbox (`+nthColumns+`, state, error)
		SELECT `+nth+`, CASE WHEN n % 10 = 1 THEN 'dead' ELSE 'pending' END, CASE WHEN n % 10 = 1 THEN format('order %s failed', n) END
		FROM generate_series(1000001, 2000000) n`)
	harness.Exec(b, db, `VACUUM ANALYZE`)
	client := New(db, Config{})

	b.Run("status", func(b *testing.B) {
		for b.Loop() {
			s, err := client.Status(b.Context())
			harness.Must(b, err)
			if c := s.Consumers[0]; c.Pending != 900_000 || c.Errors[0].Count/20_000 < 4 || c.Keys[0].Key != "busy" {
				b.Fatalf("%+v", c)
			}
		}
	})
	for _, by := range []struct{ name, id string }{
		{"message", nthID + `::text`}, {"correlation", `'correlation-' || md5(n::text)`}, {"key", `'key-' || n`},
	} {
		id := harness.Value[string](b, db, `SELECT `+by.id+` FROM (VALUES (2)) v (n)`)
		b.Run("trace by "+by.name, func(b *testing.B) {
			for b.Loop() {
				if t, err := client.Trace(b.Context(), TraceQuery{ID: id}); err != nil || len(t.Events) != 3 {
					b.Fatal(t, err)
				}
			}
		})
	}
	b.Run("audit", func(b *testing.B) {
		for b.Loop() {
			sums, err := client.Audit(b.Context(), AuditOptions{}, func(d Discrepancy) error { return fmt.Errorf("%+v", d) })
			if err != nil || sums[0].Agreed != 1_000_000 {
				b.Fatal(sums, err)
			}
		}
	})
}
