package outbox_test

import (
	"context"
	"testing"
	"time"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/test/harness"
)

// With one probe a second, the orders would wait for more than an hour.
func TestOrdersBehindThousandsOfUnansweredBareRefusalsAreSold(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for name, sendTime := range map[string]string{
		"never sent":                       `NULL`,
		"sent before the consumer started": `clock_timestamp() - interval '1 minute'`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			policy := barePolicy
			policy.ResendAfter = 5 * time.Second
			s := newShop(t, policy)
			harness.Exec(t, s.Sender, `
				INSERT INTO amends.outbox (consumer, type, payload, size, attempt, due_time, send_time)
				SELECT 'shop', 'ProductMessage', json_build_object('Amount', (n > 7000)::integer), 14,
				       (sent IS NOT NULL)::integer, clock_timestamp(), sent
				FROM (SELECT n, (`+sendTime+`)::timestamptz AS sent FROM generate_series(1, 7100) n) orders`)
			in := inbox.New(s.Receiver, s.Net, inbox.Config{
				Consumer: harness.Consumer, SendChannel: policy.SendChannel, ReplyChannel: policy.ReplyChannel, Format: message.Bare,
				Logger: testenv.Logger(t),
			})
			harness.Must(t, inbox.HandleBatch(in, productMessage, refuseEmptyOrders))
			harness.Start(t, in)
			s.Resend()
			s.StartSender()

			harness.Await(t, s.Sender, 100, `SELECT count(*) FROM amends.history`)
		})
	}
}

func refuseEmptyOrders(_ context.Context, _ message.Tx, batch []inbox.Message[product]) ([]inbox.Outcome[message.None], error) {
	outcomes := make([]inbox.Outcome[message.None], len(batch))
	for i, m := range batch {
		if m.Payload.Amount == 0 {
			outcomes[i].Err = inbox.Reject("nothing to sell")
		}
	}
	return outcomes, nil
}
