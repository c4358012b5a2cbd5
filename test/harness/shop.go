package harness

import (
	"context"
	"database/sql"
	"testing"

	"github.com/google/uuid"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
)

// An Order is the payload of a Sale.
type Order struct {
	N    int
	Note string `json:",omitempty"`
}

// A Receipt is the result of a Sale.
type Receipt struct{ N int }

// Sale is the type of message that a Shop sends.
var Sale = message.Define[Order, *Receipt]("Sale")

// Numbered returns the Sale with a number.
func Numbered(i int) message.Message { return Sale.New(Order{N: i}) }

// SalesTable creates the consumer's table.
const SalesTable = `CREATE TABLE sales (message_id uuid, n integer, position serial)`

// A Shop is a Harness whose consumer records sales, and whose sender restocks.
type Shop struct{ *Harness }

// NewShop returns a Shop whose consumer is declared with policy.
func NewShop(t *testing.T, policy outbox.Consumer) Shop {
	t.Helper()
	s := Shop{New(t, policy).Pair()}
	Exec(t, s.Receiver, SalesTable)
	Exec(t, s.Sender, `CREATE TABLE restocks (message_id uuid, n integer, reason text)`)
	return s
}

// NeverSilent keeps the flow of sales from being cut down to probes, however long
// the test leaves a message unanswered.
func (s Shop) NeverSilent() {
	s.t.Helper()
	Exec(s.t, s.Sender, `INSERT INTO amends.flows (consumer, type, reply_time) VALUES ($1, $2, 'infinity')`, Consumer, Sale.Name())
}

// AfterSale is what a test's handler does once it has written the sale.
type AfterSale func(context.Context, message.Tx, inbox.Message[Order]) error

// RecordSale writes a sale.
func RecordSale(ctx context.Context, tx message.Tx, m inbox.Message[Order]) error {
	_, err := tx.ExecContext(ctx, `INSERT INTO sales (message_id, n) VALUES ($1, $2)`, m.ID, m.Payload.N)
	return err
}

// StartSeller starts a replica of the consumer.
func (s Shop) StartSeller(then AfterSale, options ...inbox.Option) (stop func()) {
	s.t.Helper()
	in := s.Inbox()
	HandleSales(s.t, in, then, options...)
	return Start(s.t, in)
}

// HandleSales has in record each sale, and then call then if that is not nil.
func HandleSales(t testing.TB, in *inbox.Inbox, then AfterSale, options ...inbox.Option) {
	t.Helper()
	Must(t, inbox.Handle(in, Sale, func(ctx context.Context, tx message.Tx, m inbox.Message[Order]) (*Receipt, error) {
		err := RecordSale(ctx, tx, m)
		if err == nil && then != nil {
			err = then(ctx, tx, m)
		}
		return &Receipt{N: m.Payload.N}, err
	}, options...))
}

// StartSender starts an Outbox that restocks on a rejection.
func (s Shop) StartSender() *outbox.Outbox {
	s.t.Helper()
	out := s.Outbox()
	Must(s.t, outbox.OnRejected(out, Sale, Restock))
	Start(s.t, out)
	return out
}

// Restock writes a restock.
func Restock(ctx context.Context, tx message.Tx, m outbox.Rejected[Order]) error {
	_, err := tx.ExecContext(ctx, `INSERT INTO restocks VALUES ($1, $2, $3)`, m.ID, m.Payload.N, m.Reason)
	return err
}

// CheckBooks waits for the outbox to empty, and checks that each message had one
// effect and the same verdict on both sides.
func (s Shop) CheckBooks(sold, restocked int) {
	s.t.Helper()
	s.Drained()
	Expect(s.t, s.Receiver, sold, `SELECT count(*) FROM sales`)
	Expect(s.t, s.Sender, restocked, `SELECT count(*) FROM restocks`)

	const ids = `SELECT coalesce(string_agg(message_id::text, ' ' ORDER BY message_id), '') FROM `
	sales, restocks := Value[string](s.t, s.Receiver, ids+`sales`), Value[string](s.t, s.Sender, ids+`restocks`)
	Expect(s.t, s.Receiver, sales, ids+`amends.inbox WHERE verdict = 'applied'`)
	Expect(s.t, s.Sender, sales, ids+`amends.history WHERE verdict = 'applied'`)
	Expect(s.t, s.Receiver, restocks, ids+`amends.inbox WHERE verdict = 'rejected'`)
	Expect(s.t, s.Sender, restocks, ids+`amends.history WHERE verdict = 'rejected'`)
}

// A Gate holds handlers until the test opens it.
type Gate struct {
	Reached chan struct{}
	Opened  context.Context
	Open    context.CancelFunc
}

// NewGate returns a Gate that is shut, and that opens when the test ends.
func NewGate(t *testing.T) Gate {
	opened, open := context.WithCancel(t.Context())
	return Gate{make(chan struct{}, 1<<16), opened, open}
}

// Pass waits until the Gate is open.
func (g Gate) Pass() {
	g.Reached <- struct{}{}
	<-g.Opened.Done()
}

// Await waits until so many handlers have reached the Gate.
func (g Gate) Await(t *testing.T, arrivals int) {
	t.Helper()
	testenv.Eventually(t, "a handler reaches the gate", func() bool { return len(g.Reached) >= arrivals })
}

// Revoke revokes messages in one transaction.
func (s Shop) Revoke(out *outbox.Outbox, ids ...uuid.UUID) {
	s.t.Helper()
	for _, id := range ids {
		InTx(s.t, s.Sender, func(tx *sql.Tx) error { return out.Revoke(s.t.Context(), tx, id) })
	}
}

// FramesOf picks the frames of a message.
func FramesOf(id uuid.UUID) func(Packet) bool {
	return func(p Packet) bool { return IsFrame(p) && p.ID == id }
}

// RepliesTo picks the replies to a message.
func RepliesTo(id uuid.UUID) func(Packet) bool {
	return func(p Packet) bool { return IsReply(p) && p.ID == id }
}

// Execute runs a statement in a handler's transaction.
func Execute(ctx context.Context, tx message.Tx, query string, args ...any) error {
	_, err := tx.ExecContext(ctx, query, args...)
	return err
}

// RejectAll is an AfterSale that rejects every order.
func RejectAll(context.Context, message.Tx, inbox.Message[Order]) error {
	return inbox.Reject("closed")
}

// LockWaits counts the sessions of a database that wait for a lock.
const LockWaits = `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'`

// KilledStatus is the exit status of a test's process that a handler has killed.
const KilledStatus = 42
