package amends_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends"
	"github.com/amends/amends/inbox"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/test/harness"
)

// A fleet is two replicas of a greeter on pub/sub, so both get every frame.
type fleet struct {
	db     *sql.DB
	client *amends.Client

	mu   sync.Mutex
	runs []time.Time
}

var ping = message.Define[string, string]("Ping")

// startFleet handles greetings in one form of handler. respond gets the number of the run, from 1.
func startFleet(t *testing.T, form string, respond func(run int) error, options ...inbox.Option) *fleet {
	f := &fleet{}
	f.db, _ = harness.Database(t)
	config := greeter(t, testenv.Redis(t).URL())
	config.Consumers[0].ResendAfter, config.Consumers[0].RetryAfter = time.Second, 10*time.Millisecond
	call := func(context.Context, inbox.Message[string]) (string, error) {
		f.mu.Lock()
		f.runs = append(f.runs, time.Now())
		run := len(f.runs)
		f.mu.Unlock()
		return "", respond(run)
	}
	for range 2 {
		f.client = newClient(t, f.db, config)
		in := f.client.Inbox
		harness.Must(t, inbox.Handle(in, ping, sayHello))
		switch form {
		case "call":
			harness.Must(t, inbox.HandleCall(in, greet, call, options...))
		case "transaction":
			harness.Must(t, inbox.Handle(in, greet, func(ctx context.Context, _ message.Tx, m inbox.Message[string]) (string, error) {
				return call(ctx, m)
			}, options...))
		case "batch":
			harness.Must(t, inbox.HandleBatch(in, greet, func(ctx context.Context, _ message.Tx, m []inbox.Message[string]) ([]inbox.Outcome[string], error) {
				_, err := call(ctx, m[0])
				return nil, err
			}, options...))
		}
		harness.Start(t, f.client)
		testenv.Eventually(t, "the replica delivers", func() bool { return f.client.Delivering() == nil })
	}
	return f
}

func (f *fleet) runTimes() []time.Time {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.runs)
}

func (f *fleet) revoke(t *testing.T, id uuid.UUID) {
	harness.InTx(t, f.db, func(tx *sql.Tx) error { return f.client.Revoke(t.Context(), tx, id) })
}

func (f *fleet) expectRejected(t *testing.T, id uuid.UUID) {
	t.Helper()
	_, err := waitForGreeting(t, f.client, id)
	wantError(t, err, "rejected: revoked by the sender")
}

func forEachForm(t *testing.T, test func(t *testing.T, form string)) {
	for _, form := range []string{"call", "transaction", "batch"} {
		t.Run(form, func(t *testing.T) { test(t, form) })
	}
}

const postponedForAnHour = `SELECT count(*) FROM amends.outbox WHERE send_time IS NULL AND due_time > now() + interval '50 minutes'`

func TestRetryAfterCountsNoFailureAndNoReplicaCallsSooner(t *testing.T) {
	const wait = 200 * time.Millisecond
	forEachForm(t, func(t *testing.T, form string) {
		f := startFleet(t, form, func(run int) error {
			if run < 4 {
				return fmt.Errorf("status 429: %w", inbox.RetryAfter(wait))
			}
			return nil
		}, inbox.Retry(inbox.RetryPolicy{Attempts: 1}))

		_, err := waitForGreeting(t, f.client, send(t, f.client))

		harness.Must(t, err)
		harness.Expect(t, f.db, 0, `SELECT failures FROM amends.history`)
		runs := f.runTimes()
		for i := 1; form == "call" && i < len(runs); i++ {
			if gap := runs[i].Sub(runs[i-1]); gap < wait {
				t.Errorf("call %d came after %s", i+1, gap)
			}
		}
	})
}

func TestARevokeRejectsAPostponedCall(t *testing.T) {
	f := startFleet(t, "call", func(int) error { return inbox.RetryAfter(time.Hour) })
	id := send(t, f.client)
	harness.Await(t, f.db, 1, postponedForAnHour)

	f.revoke(t, id)

	f.expectRejected(t, id)
}

func TestARevokeDuringACallRejectsItOnceItIsPostponed(t *testing.T) {
	gate := harness.NewGate(t)
	f := startFleet(t, "call", func(int) error {
		gate.Pass()
		return inbox.RetryAfter(time.Hour)
	})
	id := send(t, f.client)
	gate.Await(t, 1)
	f.revoke(t, id)
	harness.Await(t, f.db, 1, `SELECT count(*) FROM amends.outbox WHERE revoked AND send_time IS NOT NULL`)

	gate.Open()

	f.expectRejected(t, id)
}

func TestARevokeWaitsForAPostponedCallThatMayHaveHadAnEffect(t *testing.T) {
	f := startFleet(t, "call", func(run int) error {
		if run == 1 {
			return errors.New("no answer")
		}
		return inbox.RetryAfter(time.Hour)
	})
	id := send(t, f.client)
	harness.Await(t, f.db, 1, postponedForAnHour)

	f.revoke(t, id)

	harness.Await(t, f.db, 1, postponedForAnHour+` AND revoked AND failures = 0 AND state = 'pending'`)
	if runs := len(f.runTimes()); runs != 2 {
		t.Errorf("%d calls, want 2", runs)
	}
}

func TestARevokedCallThatMayHaveHadAnEffectGoesDeadIfItOnlyAsksToWait(t *testing.T) {
	f := startFleet(t, "call", func(run int) error {
		if run == 1 {
			return errors.New("no answer")
		}
		return inbox.RetryAfter(time.Millisecond)
	}, inbox.Retry(inbox.RetryPolicy{Attempts: 3, After: time.Millisecond}))
	id := send(t, f.client)
	harness.Await(t, f.db, true, `SELECT reason IS NOT NULL FROM amends.outbox`)

	f.revoke(t, id)

	harness.Await(t, f.db, 1, `SELECT count(*) FROM amends.outbox WHERE state = 'dead' AND error LIKE '%the handler gives no verdict%'`)
}

func TestDeadNowAndATypesOwnPolicy(t *testing.T) {
	for failures, cause := range map[int]error{1: inbox.Dead(errors.New("bad address")), 3: errors.New("bad address")} {
		forEachForm(t, func(t *testing.T, form string) {
			f := startFleet(t, form, func(int) error { return cause }, inbox.Retry(inbox.RetryPolicy{Attempts: 3, After: 100 * time.Millisecond}))

			_, err := waitForGreeting(t, f.client, send(t, f.client))

			wantError(t, err, outbox.ErrDead.Error()+": bad address")
			harness.Expect(t, f.db, failures, `SELECT failures FROM amends.outbox`)
			harness.Expect(t, f.db, true, `SELECT due_time - update_time >= interval '100 milliseconds' FROM amends.outbox`)
		})
	}
}

func TestARateLimitHoldsAcrossReplicas(t *testing.T) {
	const messages, interval = 12, 50 * time.Millisecond
	forEachForm(t, func(t *testing.T, form string) {
		f := startFleet(t, form, func(int) error { return nil }, inbox.RateLimit(1, interval))
		start := time.Now()
		for range messages {
			send(t, f.client)
		}

		harness.Await(t, f.db, messages, `SELECT count(*) FROM amends.history WHERE verdict = 'applied' AND failures = 0`)

		for i, run := range f.runTimes() {
			if elapsed := run.Sub(start); elapsed < time.Duration(i)*interval {
				t.Errorf("run %d started after %s", i+1, elapsed)
			}
		}
		harness.Expect(t, f.db, messages, `SELECT cardinality(frames) FROM amends.rate_limits`)
	})
}

func TestAMessageThatWaitsForItsTurnCanBeRevokedAndDelaysNoOtherType(t *testing.T) {
	forEachForm(t, func(t *testing.T, form string) {
		f := startFleet(t, form, func(int) error { return nil }, inbox.RateLimit(1, time.Hour))
		_, err := waitForGreeting(t, f.client, send(t, f.client))
		harness.Must(t, err)
		waiting := send(t, f.client)
		harness.Await(t, f.db, 1, `SELECT count(*) FROM amends.outbox WHERE attempt > 0`)

		harness.InTx(t, f.db, func(tx *sql.Tx) error {
			_, err := f.client.Send(t.Context(), tx, "greeter", ping.New("world"))
			return err
		})
		harness.Await(t, f.db, 1, `SELECT count(*) FROM amends.history WHERE type = 'Ping'`)
		f.revoke(t, waiting)

		f.expectRejected(t, waiting)
		if runs := len(f.runTimes()); runs != 1 {
			t.Errorf("%d runs, want 1", runs)
		}
	})
}

func TestABadRateOrPolicyIsRefused(t *testing.T) {
	db, _ := harness.Database(t)
	in := inbox.New(db, nil, inbox.Config{Consumer: "greeter"})
	wantError(t, inbox.Handle(in, greet, sayHello, inbox.RateLimit(-1, time.Second)), "rate limit is -1 in 1s")
	wantError(t, inbox.Handle(in, greet, sayHello, inbox.RateLimit(1, 0)), "rate limit is 1 in 0s")
	wantError(t, inbox.Handle(in, greet, sayHello, inbox.Retry(inbox.RetryPolicy{Attempts: -1})), "retry policy")
}

func TestAVerdictHandlerCanAskToRunLater(t *testing.T) {
	db, _ := harness.Database(t)
	client := newClient(t, db, greeter(t, testenv.Redis(t).URL()))
	harness.Must(t, inbox.Handle(client.Inbox, greet, sayHello))
	harness.Must(t, outbox.OnApplied(client.Outbox, greet, func(context.Context, message.Tx, outbox.Applied[string, string]) error {
		return inbox.RetryAfter(time.Hour)
	}))
	harness.Start(t, client)

	send(t, client)

	harness.Await(t, db, 1, postponedForAnHour+` AND state = 'applied' AND failures = 0`)
}
