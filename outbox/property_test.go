package outbox_test

import (
	"context"
	"database/sql"
	"errors"
	"flag"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
	"pgregory.net/rapid"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/internal/loop"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/test/harness"
)

// These are defaults. Give the flags to search further, as in
// go test ./outbox -run AnyNetwork -rapid.seed 7 -rapid.checks 500
func init() {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "6", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
}

// A plan is a message, and what its sender and its handler will do with it.
type plan struct {
	N      int
	Type   string // the form of its handler
	Key    string
	Fails  int // the attempts up to this one
	Reject bool
	// Cancel is how the sender gives up, if it does, and After how soon.
	Cancel string
	After  time.Duration
}

var plans = rapid.Custom(func(t *rapid.T) plan {
	return plan{
		Type:   rapid.SampledFrom([]string{"one", "batch", "call"}).Draw(t, "type"),
		Key:    rapid.SampledFrom([]string{"", "a", "b"}).Draw(t, "key"),
		Fails:  rapid.IntRange(0, 2).Draw(t, "fails"),
		Reject: rapid.Bool().Draw(t, "reject"),
		Cancel: rapid.SampledFrom([]string{"", "", "revoke", "deadline"}).Draw(t, "cancel"),
		After:  time.Duration(rapid.IntRange(0, 30).Draw(t, "after")) * time.Millisecond,
	}
})

func (p plan) outcome(attempt int) error {
	switch {
	case attempt <= p.Fails:
		return errors.New("not yet")
	case p.Reject:
		return inbox.Reject("as planned")
	}
	return nil
}

// A fate is what the network does with a packet: it delivers a copy after each
// of these many milliseconds.
type fate []int

var fates = rapid.Custom(func(t *rapid.T) fate { return rapid.SliceOfN(rapid.IntRange(0, 80), 0, 3).Draw(t, "delays") })

// A storm gives each packet the next of its fates, and delivers the rest at once.
type storm struct {
	message.Transport
	flying sync.WaitGroup

	mu    sync.Mutex
	fates []fate
}

func (s *storm) Publish(ctx context.Context, ch message.Channel, frames [][]byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, frame := range frames {
		delays := fate{0}
		if len(s.fates) > 0 {
			delays, s.fates = s.fates[0], s.fates[1:]
		}
		for _, delay := range delays {
			s.flying.Go(func() {
				if loop.Sleep(ctx, time.Duration(delay)*time.Millisecond) {
					_ = s.Transport.Publish(ctx, ch, [][]byte{frame}) // An error is one more loss.
				}
			})
		}
	}
	return nil
}

func (s *storm) brew(fates []fate) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fates = fates
}

// A stormyShop has two of each process, and one database for both sides, so that
// a query can compare them.
type stormyShop struct {
	shop
	storm *storm
	out   *outbox.Outbox
}

func newStormyShop(t *testing.T) stormyShop {
	s := stormyShop{shop: newShop(t, outbox.Consumer{ResendAfter: 50 * time.Millisecond})}
	s.storm = &storm{Transport: s.Net.Transport}
	t.Cleanup(s.storm.flying.Wait)
	s.Net.Transport, s.Receiver = s.storm, s.Sender
	s.Pair()
	harness.Exec(t, s.Sender, harness.SalesTable)
	for range 2 {
		harness.Start(t, s.follower())
		s.out = s.Outbox()
		for _, name := range []string{"one", "batch", "call"} {
			harness.Must(t, outbox.OnRejected(s.out, message.Define[harness.Order, any](name), harness.Restock))
		}
		harness.Start(t, s.out)
	}
	s.Resend()
	return s
}

// follower returns a replica that does what each message's plan says.
func (s stormyShop) follower() *inbox.Inbox {
	const write = `INSERT INTO sales (message_id, n) VALUES ($1, $2)`
	named := message.Define[plan, int]
	one := func(ctx context.Context, tx message.Tx, m inbox.Message[plan]) (int, error) {
		if _, err := tx.ExecContext(ctx, write, m.ID, m.Payload.N); err != nil {
			return 0, err
		}
		return m.Payload.N, m.Payload.outcome(m.Attempt)
	}
	batch := func(ctx context.Context, tx message.Tx, ms []inbox.Message[plan]) ([]inbox.Outcome[int], error) {
		said := make([]inbox.Outcome[int], len(ms))
		for i, m := range ms {
			said[i].Result, said[i].Err = one(ctx, tx, m)
		}
		return said, nil
	}
	// The gateway deduplicates, and takes the money even when it then fails.
	call := func(ctx context.Context, m inbox.Message[plan]) (int, error) {
		if !m.Payload.Reject {
			_, err := s.Sender.ExecContext(ctx, `INSERT INTO sales (message_id, n) SELECT $1, $2
				WHERE NOT EXISTS (SELECT FROM sales WHERE message_id = $1)`, m.ID, m.Payload.N)
			if err != nil {
				return 0, err
			}
		}
		return m.Payload.N, m.Payload.outcome(m.Attempt)
	}
	in := s.Inbox()
	harness.Must(s.t, errors.Join(
		inbox.Handle(in, named("one"), one), inbox.HandleBatch(in, named("batch"), batch), inbox.HandleCall(in, named("call"), call)))
	return in
}

// play sends the plans in order, and waits for them to settle.
func (s stormyShop) play(plans []plan) {
	var revokers sync.WaitGroup
	for i, p := range plans {
		p.N = i
		options := []outbox.Option{outbox.Key(p.Key)}
		if p.Cancel == "deadline" {
			options = append(options, outbox.Deadline(time.Now().Add(p.After)))
		}
		id := s.Send(s.out, message.Message{Type: p.Type, Payload: p}, options...)
		if p.Cancel == "revoke" {
			revokers.Go(func() { s.revokeAfter(p.After, id) })
		}
	}
	revokers.Wait()
	s.Drained()
}

func (s stormyShop) revokeAfter(wait time.Duration, id uuid.UUID) {
	loop.Sleep(s.t.Context(), wait)
	tx, err := s.Sender.BeginTx(s.t.Context(), &sql.TxOptions{})
	if err == nil {
		err = errors.Join(s.out.Revoke(s.t.Context(), tx, id), tx.Commit())
	}
	if err != nil && !errors.Is(err, outbox.ErrDecided) {
		s.t.Error(err)
	}
}

// breaches are conditions that no settled message h may meet. Its inbox row is i.
var breaches = map[string]string{
	"the two sides disagree":  `(h.verdict, h.result::text, h.reason) IS DISTINCT FROM (i.verdict, i.result::text, i.reason)`,
	"its sales are wrong":     `(SELECT count(*) FROM sales WHERE message_id = h.message_id) <> (h.verdict = 'applied')::int`,
	"its restocks are wrong":  `(SELECT count(*) FROM restocks WHERE message_id = h.message_id) <> (h.verdict = 'rejected')::int`,
	"it has another's result": `h.verdict = 'applied' AND h.result::text <> payload ->> 'N'`,
	"it defied its handler":   `(h.verdict = 'rejected') <> (payload ->> 'Reject')::bool AND (payload ->> 'Cancel' = '' OR h.verdict = 'applied')`,
	"it has false failures":   `h.failures > h.attempt OR h.failures > 0 AND payload ->> 'Fails' = '0'`,
	"it overtook its key": `h.verdict = 'applied' AND EXISTS (
		SELECT FROM amends.history e JOIN amends.inbox ei USING (message_id)
		WHERE e.key = h.key AND e.id < h.id AND ei.create_time > i.create_time)`,
}

func TestOnAnyNetworkEachMessageGetsOneVerdictAndItsEffectOnce(t *testing.T) {
	t.Parallel()
	s := newStormyShop(t)
	rapid.Check(t, func(rt *rapid.T) {
		messages := rapid.SliceOfN(plans, 4, 12).Draw(rt, "messages")
		s.storm.brew(rapid.SliceOfN(fates, 20, 60).Draw(rt, "fates"))
		harness.Exec(t, s.Sender, `DELETE FROM amends.history`)

		s.play(messages)

		if settled := harness.Value[int](t, s.Sender, `SELECT count(*) FROM amends.history`); settled != len(messages) {
			rt.Errorf("%d of %d messages settled", settled, len(messages))
		}
		for breach, condition := range breaches {
			if culprits := harness.Value[string](t, s.Sender, `
				SELECT coalesce(string_agg(payload::text, ' '), '')
				FROM amends.history h LEFT JOIN amends.inbox i USING (message_id) WHERE `+condition); culprits != "" {
				rt.Errorf("%s: %s", breach, culprits)
			}
		}
	})
}
