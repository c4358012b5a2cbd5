package amends_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/amends/amends"
	"github.com/amends/amends/inbox"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/jobs"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/test/harness"
)

func TestReplicasSendEachTickOfAScheduleOnce(t *testing.T) {
	db, _ := harness.Database(t)
	harness.Exec(t, db, `CREATE TABLE ticks (tick timestamptz, tenant text)`)
	config := greeter(t, testenv.Redis(t).URL())
	for range 3 {
		client := newClient(t, db, config)
		harness.Must(t, inbox.Handle(client.Inbox, greet, func(ctx context.Context, tx message.Tx, m inbox.Message[string]) (string, error) {
			return "", harness.Execute(ctx, tx, `INSERT INTO ticks VALUES ($1, $2)`, m.Tick(), message.Header(ctx, "tenant"))
		}))
		harness.Must(t, client.Schedule(message.WithHeader(t.Context(), "tenant", "acme"),
			amends.Schedule{Name: "greet@work", Cron: "100ms", Consumer: "greeter", Message: greet.New("world"), CatchUp: true}))
		harness.Start(t, client)
	}

	harness.Await(t, db, true, `SELECT count(*) >= 10 FROM ticks`)
	harness.Exec(t, db, `UPDATE amends.schedules SET paused = true`)
	harness.Await(t, db, 0, `SELECT count(*) FROM amends.outbox`)

	harness.Expect(t, db, 0, `
		SELECT count(*) FROM (SELECT tenant, tick - lag(tick) OVER (ORDER BY tick) AS gap FROM ticks) t
		WHERE gap <> '100ms' OR tenant <> 'acme'`)
}

func TestADrainSendsTheDueTickOfASchedule(t *testing.T) {
	for name, restored := range map[string]bool{"original": false, "restored": true} {
		t.Run(name, func(t *testing.T) {
			db, _ := harness.Database(t)
			if restored {
				testenv.Slow(t)
				harness.Exec(t, db, `UPDATE amends.identity SET database_oid = 1`)
			}
			config := greeter(t, testenv.Redis(t).URL())
			sender := newClient(t, db, config)
			harness.Must(t, sender.Schedule(t.Context(), amends.Schedule{Name: "greet", Cron: "@yearly", Consumer: "greeter", Message: greet.New("world")}))
			harness.Exec(t, db, `UPDATE amends.schedules SET next_time = '2020-01-01Z'`)
			consumerDB, _ := harness.Database(t)
			consumer := newClient(t, consumerDB, amends.Config{Name: "greeter", Transport: config.Transport, Logger: config.Logger})
			harness.Must(t, inbox.Handle(consumer.Inbox, greet, sayHello))
			harness.Start(t, consumer)

			harness.Must(t, jobs.Drain(t.Context(), db, sender.Outbox, jobs.DrainConfig{}))

			harness.Expect(t, db, 1, `SELECT count(*) FROM amends.history WHERE verdict = 'applied'`)
		})
	}
}

func TestABadScheduleIsRefused(t *testing.T) {
	db, _ := harness.Database(t)
	client := newClient(t, db, amends.Config{Consumers: []outbox.Consumer{{Name: "greeter"}}})
	for cause, spoil := range map[string]func(*amends.Schedule){
		"name: it is empty":      func(s *amends.Schedule) { s.Name = "" },
		"the limit is 200":       func(s *amends.Schedule) { s.Name = strings.Repeat("n", 201) },
		"nor a cron expression":  func(s *amends.Schedule) { s.Cron = "nightly" },
		"never fires":            func(s *amends.Schedule) { s.Cron = "0 0 30 2 *" },
		"unknown time zone Mars": func(s *amends.Schedule) { s.Cron = "TZ=Mars @daily" },
		`consumer "nobody"`:      func(s *amends.Schedule) { s.Consumer = "nobody" },
		"must not begin with @":  func(s *amends.Schedule) { s.Message.Type = "@greet" },
		"invalid payload: json":  func(s *amends.Schedule) { s.Message.Payload = func() {} },
		"(1 MiB)":                func(s *amends.Schedule) { s.Message.Payload = strings.Repeat("x", message.MaxPayloadBytes) },
	} {
		s := amends.Schedule{Name: "greet", Cron: "@daily", Consumer: "greeter", Message: greet.New("world")}
		spoil(&s)
		err := client.Schedule(t.Context(), s)
		wantError(t, err, cause)
		if !errors.Is(err, message.ErrInvalid) && !errors.Is(err, outbox.ErrUndeclared) {
			t.Errorf("%v wraps neither ErrInvalid nor ErrUndeclared", err)
		}
	}
	harness.Expect(t, db, 0, `SELECT count(*) FROM amends.schedules`)
}

func TestAResendJobAloneOrAClientWithoutOneSendsTicks(t *testing.T) {
	for _, runner := range []string{"job", "client"} {
		t.Run(runner, func(t *testing.T) {
			db, _ := harness.Database(t)
			config := greeter(t, testenv.Redis(t).URL())
			config.Resend = amends.Off
			client := newClient(t, db, config)
			harness.Must(t, client.Schedule(t.Context(), amends.Schedule{Name: "greet", Cron: "100ms", Consumer: "greeter", Message: greet.New("world")}))
			scheduler, err := jobs.New(db, jobs.Config{Resend: "1h", Logger: testenv.Logger(t)})
			harness.Must(t, err)
			if runner == "job" {
				harness.Start(t, scheduler)
			} else {
				harness.Start(t, client)
			}
			harness.Await(t, db, true, `SELECT count(*) >= 2 FROM amends.outbox`)
		})
	}
}
