package saga_test

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"testing"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/saga"
	"github.com/amends/amends/test/harness"
)

// BenchmarkWAL measures the WAL of one instance with n commands outstanding, for each command.
// It should stay about the same as n grows. WAL is the whole server's, so run nothing beside it.
func BenchmarkWAL(b *testing.B) {
	for _, n := range []int{100, 1000} {
		sendAll := func(_ context.Context, t *saga.Turn[basket]) error {
			for _, l := range t.Data.Lines {
				t.Send(harness.Consumer, reserve.New(l))
			}
			return nil
		}
		count := func(_ context.Context, t *saga.Turn[basket], _ outbox.Applied[order, int]) error {
			if t.Data.Total++; t.Data.Total < n {
				t.Stay()
			}
			return nil
		}
		b.Run(fmt.Sprint("for-each/", n), func(b *testing.B) {
			measureWAL(b, n, saga.Steps[basket]{Name: "order", Steps: []saga.Step[basket]{reserveLines(n)}})
		})
		b.Run(fmt.Sprint("machine/", n), func(b *testing.B) {
			measureWAL(b, n, saga.Machine[basket]{Name: "order", States: []saga.State[basket]{
				{Name: "booking", Enter: sendAll, On: []saga.Transition[basket]{saga.OnApplied(reserve, count).To("done")}},
				{Name: "done", Status: saga.Completed},
			}})
		})
	}
}

func measureWAL(b *testing.B, n int, definition saga.Definition[basket]) {
	h := harness.New(b, outbox.Consumer{})
	out, in := h.Outbox(), h.Inbox()
	engine := saga.New(h.Sender, saga.Config{Outbox: out, Logger: slog.New(slog.DiscardHandler)})
	registered, err := saga.Register(b.Context(), engine, definition)
	harness.Must(b, err)
	harness.Must(b, inbox.Handle(in, reserve, func(context.Context, message.Tx, inbox.Message[order]) (int, error) { return 7, nil }))
	for _, runner := range []harness.Runner{in, out, engine} {
		harness.Start(b, runner)
	}
	h.Resend()

	before, instances := harness.Value[string](b, h.Sender, `SELECT pg_current_wal_insert_lsn()`), 0
	for b.Loop() {
		instances++
		key := fmt.Sprint(instances)
		harness.InTx(b, h.Sender, func(tx *sql.Tx) error {
			_, err := registered.Start(b.Context(), tx, key, basketOf(n))
			return err
		})
		harness.Await(b, h.Sender, "completed", `SELECT status FROM amends.sagas WHERE key = $1`, key)
	}
	written := harness.Value[float64](b, h.Sender, `SELECT pg_current_wal_insert_lsn() - $1::pg_lsn`, before)
	b.ReportMetric(written/float64(instances*n), "WAL-B/command")
}
