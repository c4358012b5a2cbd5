package admin

import (
	"context"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/test/harness"
)

func TestARepairCarriesTheHeaders(t *testing.T) {
	t.Parallel()
	r := harness.New(t, outbox.Consumer{ResendAfter: 50 * time.Millisecond})
	harness.Exec(t, r.Receiver, `CREATE TABLE sales (tenant text)`)
	in, out := r.Inbox(), r.Outbox()
	harness.Must(t, inbox.Handle(in, sale, func(ctx context.Context, tx message.Tx, _ inbox.Message[int]) (message.None, error) {
		_, err := tx.ExecContext(ctx, `INSERT INTO sales VALUES ($1)`, message.Header(ctx, "tenant"))
		return nil, err
	}))
	s := openShop(t, r, in, out)
	ids := s.SendMany(out, 1, sale.New, outbox.Origin(message.WithHeader(t.Context(), "tenant", "acme")))
	s.Drained()
	s.forget()

	s.expect(&Repair{By: Signature{Operator: "ops"}, Silence: time.Minute}, map[uuid.UUID]string{ids[0]: "repaired"})

	harness.Expect(t, s.Receiver, "acme", `SELECT string_agg(tenant, ' ') FROM sales`)
}
