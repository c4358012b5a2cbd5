package admin

import (
	"testing"

	"github.com/amends/amends/test/harness"
)

func TestADelayedMessageIsNoBacklogAndAgesFromTheEndOfItsDelay(t *testing.T) {
	t.Parallel()
	db, _ := harness.Database(t)
	client := New(db, Config{})
	harness.Exec(t, db, `
		INSERT INTO amends.consumers (name, send_channel, reply_channel) VALUES ('mail', 'send', 'reply');
		SELECT amends.send('mail', 'Reminder', '{}', not_before => now() + interval '30 days')`)
	expect := func(when string, pending, delayed, minAge, maxAge int) {
		t.Helper()
		gauges, err := client.Gauges(t.Context())
		harness.Must(t, err)
		for _, c := range []ConsumerStatus{gauges.Consumers[0], status(t, client).Consumers[0]} {
			if c.Pending != pending || c.Delayed != delayed || c.OldestSeconds < minAge || c.OldestSeconds > maxAge {
				t.Errorf("%s: got %+v", when, c)
			}
		}
	}
	pass := func(interval string) {
		harness.Exec(t, db, `UPDATE amends.outbox SET create_time = create_time - $1::interval,
			due_time = due_time - $1::interval, not_before = not_before - $1::interval`, interval)
	}

	pass("29 days")
	expect("before it is due", 0, 1, 0, 0)
	pass("1 day 2 hours")
	expect("once it is due", 1, 0, 3600, 4*3600)
	harness.Exec(t, db, `UPDATE amends.outbox SET attempt = 1, failures = 1, due_time = now() + interval '1 hour'`)
	expect("in backoff", 1, 0, 3600, 4*3600)
}
