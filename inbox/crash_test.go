package inbox_test

import (
	"context"
	"database/sql"
	"errors"
	"log"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/redispub"
	"github.com/amends/amends/test/harness"
)

// The test binary is also the consumer that a message kills, when it is started
// with this argument, the form of its handler and its two URLs.
const crashingConsumer = "crashing-consumer"

func init() {
	if len(os.Args) == 5 && os.Args[1] == crashingConsumer {
		log.Fatal(runCrashingConsumer(os.Args[2], os.Args[3], os.Args[4]))
	}
}

func runCrashingConsumer(form, databaseURL, redisURL string) error {
	db, err := sql.Open("postgres", databaseURL)
	if err != nil {
		return err
	}
	db.SetMaxIdleConns(20)
	transport, err := redispub.Open(redisURL)
	if err != nil {
		return err
	}
	sell := func(m inbox.Message[harness.Order]) {
		if m.Payload.Note == "fatal" {
			os.Exit(harness.KilledStatus)
		}
	}
	config := inbox.Config{Consumer: harness.Consumer}
	if form == "bare" {
		config.Format = message.Bare
	}
	in := inbox.New(db, transport, config)
	switch form {
	case "Handle", "bare":
		err = inbox.Handle(in, harness.Sale, func(ctx context.Context, tx message.Tx, m inbox.Message[harness.Order]) (*harness.Receipt, error) {
			sell(m)
			return nil, harness.RecordSale(ctx, tx, m)
		})
	case "HandleBatch":
		err = inbox.HandleBatch(in, harness.Sale, func(ctx context.Context, tx message.Tx, batch orders) (_ outcomes, err error) {
			for _, m := range batch {
				sell(m)
				err = errors.Join(err, harness.RecordSale(ctx, tx, m))
			}
			return nil, err
		})
	case "HandleCall":
		err = inbox.HandleCall(in, harness.Sale, func(_ context.Context, m inbox.Message[harness.Order]) (*harness.Receipt, error) {
			sell(m)
			return nil, nil
		})
	}
	if err != nil {
		return err
	}
	return in.Run(context.Background())
}

// supervise restarts a crashing consumer until the test ends, and counts its deaths.
func (s shop) supervise(form string, deaths *atomic.Int32) {
	var supervisor sync.WaitGroup
	s.t.Cleanup(supervisor.Wait)
	supervisor.Go(func() {
		for ctx := s.t.Context(); ctx.Err() == nil; {
			consumer := exec.CommandContext(ctx, os.Args[0], crashingConsumer, form, s.ReceiverURL, s.Redis.URL())
			consumer.Stderr = s.t.Output()
			err := consumer.Run()
			if ctx.Err() != nil {
				return
			}
			if consumer.ProcessState.ExitCode() != harness.KilledStatus {
				s.t.Errorf("the consumer ended with %v", err)
				return
			}
			deaths.Add(1)
			if form == "HandleCall" {
				// This saves waiting for the dead process's leases to end.
				_, _ = s.Receiver.ExecContext(ctx, `UPDATE amends.inbox SET lease_time = now() WHERE lease_time IS NOT NULL`)
			}
		}
	})
}

func TestAMessageThatKillsItsProcessGoesDeadAndAllOthersApply(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for name, c := range map[string]struct {
		form     string
		replicas int
	}{
		"Handle": {"Handle", 1}, "two replicas": {"Handle", 2}, "HandleBatch": {"HandleBatch", 1}, "HandleCall": {"HandleCall", 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newShop(t, outbox.Consumer{ResendAfter: 500 * time.Millisecond})
			s.NeverSilent()
			// With no probes, frames are resent only once later ones count as answered.
			harness.Exec(t, s.Sender, `UPDATE amends.flows SET answered_through = 'infinity'`)
			var deaths atomic.Int32
			for range c.replicas {
				s.supervise(c.form, &deaths)
			}
			s.Resend()
			out := s.StartSender()

			bad := s.SendMany(out, 41, func(i int) message.Message {
				return harness.Sale.New(harness.Order{N: i, Note: map[int]string{20: "fatal"}[i]})
			})[20]

			harness.Await(t, s.Sender, "dead", `SELECT string_agg(state, ' ') FROM amends.outbox`)
			harness.Expect(t, s.Sender, true, `SELECT error LIKE '%killed its process 3 times%' FROM amends.outbox WHERE message_id = $1`, bad)
			harness.Expect(t, s.Sender, "40 0", `SELECT count(*) || ' ' || sum(failures) FROM amends.history WHERE verdict = 'applied'`)
			if n := deaths.Load(); n < 3 || n > 10 {
				t.Errorf("the consumer died %d times", n)
			}
			if c.form == "HandleCall" {
				return
			}

			s.Revoke(out, bad)

			s.CheckBooks(40, 1)
		})
	}
}

func TestABareMessageThatKillsItsProcessIsFoundAndAllOthersApply(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := newShop(t, outbox.Consumer{ResendAfter: 500 * time.Millisecond, Format: message.Bare, BareType: harness.Sale.Name()})
	var deaths atomic.Int32
	s.supervise("bare", &deaths)
	s.Resend()

	bad := s.SendMany(s.StartSender(), 41, func(i int) message.Message {
		return harness.Sale.New(harness.Order{N: i, Note: map[int]string{20: "fatal"}[i]})
	})[20]

	harness.Await(t, s.Receiver, 1, `SELECT count(*) FROM amends.run_marks WHERE alone AND deaths = 3`)
	harness.Await(t, s.Sender, bad.String(), `SELECT string_agg(message_id::text, ' ') FROM amends.outbox`)
	attempt := harness.Value[int](t, s.Sender, `SELECT attempt FROM amends.outbox`)
	before := deaths.Load()
	harness.Await(t, s.Sender, true, `SELECT attempt > $1::int + 2 FROM amends.outbox`, attempt)
	if n := deaths.Load(); n != before || n > 10 {
		t.Errorf("the consumer died %d times, %d of them after the message was found", n, n-before)
	}
	harness.Expect(t, s.Receiver, 40, `SELECT count(*) FROM sales`)
}

func TestAMessageThatWasBlamedForACrashRunsAgainWhenItIsRetried(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := newShop(t, outbox.Consumer{ResendAfter: time.Hour})
	id := s.Send(s.Outbox(), harness.Numbered(1))
	harness.Exec(t, s.Sender, `UPDATE amends.outbox SET attempt = 4`)
	work := "message " + id.String() + " of type Sale from " + harness.Value[string](t, s.Sender, `SELECT source FROM amends.identity`) + " to shop"
	harness.Exec(t, s.Receiver, `
		INSERT INTO amends.run_marks (work, process, alone, deaths, reported_try) VALUES ($1, gen_random_uuid(), true, 2, 4)`, work)
	s.StartSeller(nil)
	s.StartSender()
	harness.Await(t, s.Sender, "dead", `SELECT state FROM amends.outbox`)

	harness.Exec(t, s.Sender, `UPDATE amends.outbox SET state = 'pending', due_time = now()`)

	s.CheckBooks(1, 0)
	harness.Await(t, s.Receiver, 0, `SELECT count(*) FROM amends.run_marks`)
}
