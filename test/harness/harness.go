// Package harness sets up senders and consumers on real servers, for tests of the
// library as a whole.
package harness

import (
	"cmp"
	"context"
	"database/sql"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/internal/servers"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/jobs"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/redispub"
	"github.com/amends/amends/sql/schema"
)

// Consumer is the name of a Harness's consumer.
const Consumer = "shop"

// A Harness is a sender's database and a consumer's, with Redis between them.
type Harness struct {
	t        testing.TB
	Sender   *sql.DB
	Receiver *sql.DB
	// SenderURL and ReceiverURL open those databases.
	SenderURL, ReceiverURL string
	Redis                  *servers.Redis
	// Net is the transport of every Outbox and Inbox that the Harness makes.
	Net *Net
}

// New returns a Harness whose consumer is declared with policy. Where that is zero,
// it gets waits that are short enough for a test.
func New(t testing.TB, policy outbox.Consumer) *Harness {
	t.Helper()
	r := &Harness{t: t, Redis: testenv.Redis(t)}
	r.Sender, r.SenderURL = Database(t)
	r.Receiver, r.ReceiverURL = Database(t)
	transport, err := redispub.Open(r.Redis.URL())
	Must(t, err)
	t.Cleanup(func() { _ = transport.Close() })
	r.Net = &Net{Transport: transport}

	policy.Name = Consumer
	policy.ResendAfter = cmp.Or(policy.ResendAfter, 300*time.Millisecond)
	policy.RetryAfter = cmp.Or(policy.RetryAfter, 5*time.Millisecond)
	Must(t, r.Outbox().Declare(t.Context(), policy))
	return r
}

// Pair pairs the consumer with the receiver's database beforehand. It is for a test
// that counts or repeats frames: on a slow machine, first contact sends some twice.
func (r *Harness) Pair() *Harness {
	r.t.Helper()
	Exec(r.t, r.Sender, `UPDATE amends.consumers SET paired_with = $1 WHERE name = $2`,
		Value[string](r.t, r.Receiver, `SELECT source FROM amends.identity`), Consumer)
	return r
}

var engineTables = testenv.NewTemplate(schema.Migrate)

// Database returns a new database with the engine's tables.
func Database(t testing.TB) (db *sql.DB, url string) {
	t.Helper()
	db, url = engineTables.Database(t)
	// Each copy of the template needs an identity of its own.
	Exec(t, db, `UPDATE amends.identity SET source = DEFAULT`)
	return db, url
}

// Outbox returns a new Outbox on the sender's database, not yet running.
func (r *Harness) Outbox() *outbox.Outbox {
	return outbox.New(r.Sender, r.Net, outbox.Config{Logger: testenv.Logger(r.t)})
}

// Inbox returns a new replica of the consumer, not yet running.
func (r *Harness) Inbox() *inbox.Inbox {
	return inbox.New(r.Receiver, r.Net, inbox.Config{Consumer: Consumer, Logger: testenv.Logger(r.t)})
}

// Resend runs the resend job on the sender's database.
func (r *Harness) Resend() (stop func()) {
	r.t.Helper()
	scheduler, err := jobs.New(r.Sender, jobs.Config{Resend: "50ms", Logger: testenv.Logger(r.t)})
	Must(r.t, err)
	return Start(r.t, scheduler)
}

// Send sends a message to the consumer in a transaction of its own.
func (r *Harness) Send(out *outbox.Outbox, m message.Message, options ...outbox.Option) (id uuid.UUID) {
	r.t.Helper()
	InTx(r.t, r.Sender, func(tx *sql.Tx) (err error) {
		id, err = out.Send(r.t.Context(), tx, Consumer, m, options...)
		return err
	})
	return id
}

// SendMany sends n messages to the consumer in one transaction.
func (r *Harness) SendMany(out *outbox.Outbox, n int, build func(i int) message.Message, options ...outbox.Option) (ids []uuid.UUID) {
	r.t.Helper()
	envelopes := make([]outbox.Envelope, n)
	for i := range envelopes {
		envelopes[i] = outbox.Envelope{Consumer: Consumer, Message: build(i), Options: options}
	}
	InTx(r.t, r.Sender, func(tx *sql.Tx) (err error) {
		ids, err = out.SendMany(r.t.Context(), tx, envelopes)
		return err
	})
	return ids
}

// Drained waits until the sender's outbox is empty.
func (r *Harness) Drained() {
	r.t.Helper()
	Await(r.t, r.Sender, 0, `SELECT count(*) FROM amends.outbox`)
}

// A Runner is anything long-lived.
type Runner interface{ Run(context.Context) error }

// Start runs runner until stop is called or the test ends. If it can tell when
// it is ready, Start waits for that.
func Start(t testing.TB, runner Runner) (stop func()) {
	t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- runner.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			t.Errorf("%T.Run: %v", runner, err)
		}
	})
	t.Cleanup(stop)
	if r, ok := runner.(interface{ Ready() error }); ok {
		testenv.Eventually(t, "it is ready", func() bool { return r.Ready() == nil })
	}
	return stop
}
