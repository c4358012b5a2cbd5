package outbox_test

import (
	"context"
	"testing"
	"time"

	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/test/harness"
)

func TestTheBacklogsOfSlowKeysDelayNoOtherKey(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	const backlog = 300
	s := newShop(t, outbox.Consumer{})
	harness.Exec(t, s.Sender, `ALTER TABLE restocks ADD COLUMN position serial`)
	out, g := s.Outbox(), harness.NewGate(t)
	harness.Must(t, outbox.OnRejected(out, harness.Sale, func(ctx context.Context, tx message.Tx, m outbox.Rejected[harness.Order]) error {
		if m.Payload.N == 0 || m.Payload.N == backlog {
			g.Pass()
		}
		return harness.Restock(ctx, tx, m)
	}, outbox.Timeout(time.Hour), outbox.Concurrency(3)))
	from := func(first int) func(int) message.Message {
		return func(i int) message.Message { return harness.Numbered(first + i) }
	}
	s.storeVerdicts(message.Rejected, backlog, from(0), outbox.Key("slow"))
	s.storeVerdicts(message.Rejected, backlog, from(backlog), outbox.Key("also slow"))
	s.storeVerdicts(message.Rejected, 1, from(-1), outbox.Key("other"))

	harness.Start(t, out)

	harness.Await(t, s.Sender, 1, `SELECT count(*) FROM restocks`)
	s.storeVerdicts(message.Rejected, 1, from(-2))
	harness.Await(t, s.Sender, 2, `SELECT count(*) FROM restocks`)
	g.Open()
	s.settledOnce(2*backlog + 2)
	harness.Expect(t, s.Sender, 0, `
		SELECT count(*) FROM restocks a JOIN restocks b ON b.n = a.n + 1
		WHERE a.n >= 0 AND b.n <> $1 AND b.position < a.position`, backlog)
}
