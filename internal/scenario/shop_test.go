package scenario

import (
	"context"
	"testing"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/test/harness"
)

func TestMain(m *testing.M) { testenv.Main(m) }

type order struct {
	N    int
	Note string `json:",omitempty"`
}

type receipt struct{ N int }

var sale = message.Define[order, *receipt]("Sale")

func numbered(i int) message.Message { return sale.New(order{N: i}) }

const salesTable = `CREATE TABLE sales (message_id uuid, n integer, position serial)`

// A shop is a rig whose consumer records sales, and whose sender restocks.
type shop struct {
	*harness.Harness
	t *testing.T
}

func newShop(t *testing.T, policy outbox.Consumer) shop {
	t.Helper()
	s := shop{harness.New(t, policy).Pair(), t}
	harness.Exec(t, s.Receiver, salesTable)
	harness.Exec(t, s.Sender, `CREATE TABLE restocks (message_id uuid, n integer, reason text)`)
	return s
}

// neverSilent keeps the flow of sales from being cut down to probes, however long
// the test leaves a message unanswered.
func (s shop) neverSilent() {
	s.t.Helper()
	harness.Exec(s.t, s.Sender, `INSERT INTO amends.flows (consumer, type, reply_time) VALUES ($1, $2, 'infinity')`, harness.Consumer, sale.Name())
}

// afterSale is what a test's handler does once it has written the sale.
type afterSale func(context.Context, message.Tx, inbox.Message[order]) error

func recordSale(ctx context.Context, tx message.Tx, m inbox.Message[order]) error {
	_, err := tx.ExecContext(ctx, `INSERT INTO sales (message_id, n) VALUES ($1, $2)`, m.ID, m.Payload.N)
	return err
}

// seller starts a replica of the consumer.
func (s shop) seller(then afterSale, options ...inbox.Option) (stop func()) {
	s.t.Helper()
	in := s.Inbox()
	handleSales(s.t, in, then, options...)
	return harness.Start(s.t, in)
}

func handleSales(t *testing.T, in *inbox.Inbox, then afterSale, options ...inbox.Option) {
	t.Helper()
	harness.Must(t, inbox.Handle(in, sale, func(ctx context.Context, tx message.Tx, m inbox.Message[order]) (*receipt, error) {
		err := recordSale(ctx, tx, m)
		if err == nil && then != nil {
			err = then(ctx, tx, m)
		}
		return &receipt{N: m.Payload.N}, err
	}, options...))
}

// sender starts an Outbox that restocks on a rejection.
func (s shop) sender() *outbox.Outbox {
	s.t.Helper()
	out := s.Outbox()
	harness.Must(s.t, outbox.OnRejected(out, sale, restock))
	harness.Start(s.t, out)
	return out
}

func restock(ctx context.Context, tx message.Tx, m outbox.Rejected[order]) error {
	_, err := tx.ExecContext(ctx, `INSERT INTO restocks VALUES ($1, $2, $3)`, m.ID, m.Payload.N, m.Reason)
	return err
}

// books waits for the outbox to empty, and checks that each message had one
// effect and the same verdict on both sides.
func (s shop) books(sold, restocked int) {
	s.t.Helper()
	s.Drained()
	harness.Expect(s.t, s.Receiver, sold, `SELECT count(*) FROM sales`)
	harness.Expect(s.t, s.Sender, restocked, `SELECT count(*) FROM restocks`)

	const ids = `SELECT coalesce(string_agg(message_id::text, ' ' ORDER BY message_id), '') FROM `
	sales, restocks := harness.Value[string](s.t, s.Receiver, ids+`sales`), harness.Value[string](s.t, s.Sender, ids+`restocks`)
	harness.Expect(s.t, s.Receiver, sales, ids+`amends.inbox WHERE verdict = 'applied'`)
	harness.Expect(s.t, s.Sender, sales, ids+`amends.history WHERE verdict = 'applied'`)
	harness.Expect(s.t, s.Receiver, restocks, ids+`amends.inbox WHERE verdict = 'rejected'`)
	harness.Expect(s.t, s.Sender, restocks, ids+`amends.history WHERE verdict = 'rejected'`)
}

// A gate holds handlers until the test opens it.
type gate struct {
	reached chan struct{}
	opened  context.Context
	open    context.CancelFunc
}

func newGate(t *testing.T) gate {
	opened, open := context.WithCancel(t.Context())
	return gate{make(chan struct{}, 1<<16), opened, open}
}

func (g gate) pass() {
	g.reached <- struct{}{}
	<-g.opened.Done()
}

func (g gate) await(t *testing.T, arrivals int) {
	t.Helper()
	testenv.Eventually(t, "a handler reaches the gate", func() bool { return len(g.reached) >= arrivals })
}
