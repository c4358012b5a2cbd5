package admin

import (
	"slices"
	"strings"
	"testing"

	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/test/harness"
)

func status(t *testing.T, client *Client) Status {
	t.Helper()
	s, err := client.Status(t.Context())
	harness.Must(t, err)
	return s
}

// Not in parallel, as the other tests' transactions would be found too.
func TestALongTransactionInAnyDatabaseIsFoundAndItsCommandEndsIt(t *testing.T) {
	db, _ := harness.Database(t)
	other, _ := testenv.Database(t)
	client := New(db, Config{})
	vacuum := func() []Finding {
		return slices.DeleteFunc(status(t, client).Findings, func(f Finding) bool { return f.Kind != "vacuum" })
	}
	for _, statement := range []string{
		`SET application_name = 'reader'`,
		`SET application_name = 'writer'; CREATE TABLE report ()`,
	} {
		_, err := harness.Begin(t, other).ExecContext(t.Context(), statement)
		harness.Must(t, err)
	}
	if found := vacuum(); len(found) > 0 {
		t.Errorf("a young transaction is found: %+v", found)
	}

	client.longTransaction = 0
	found := vacuum()
	if len(found) != 1 || !found[0].NeedsPerson || !strings.Contains(found[0].Text, `"writer"`) {
		t.Fatalf("got %+v, want the writer alone", found)
	}
	harness.Exec(t, db, strings.Split(found[0].Command, "'")[1])
	testenv.Eventually(t, "the finding has gone", func() bool { return len(vacuum()) == 0 })
}

func TestTheTimeToEmptyGoesByWhatSettlesLessWhatArrives(t *testing.T) {
	t.Parallel()
	db, _ := harness.Database(t)
	harness.Exec(t, db, `
		INSERT INTO amends.consumers (name, send_channel, reply_channel) VALUES ('shop', 'send', 'reply');
		INSERT INTO amends.outbox (consumer, type, payload, create_time)
		SELECT 'shop', 'Sale', '0', now() - interval '1 hour' FROM generate_series(1, 480);
		INSERT INTO amends.history (id, message_id, create_time, settle_time, attempt, failures, revoked, verdict, consumer, type, payload)
		SELECT n, gen_random_uuid(), now() - interval '1 hour', now() - interval '1 hour', 1, 0, false, 'applied', 'shop', 'Sale', '0'
		FROM generate_series(1, 400) n`)
	client := New(db, Config{})
	if c := status(t, client).Consumers[0]; c.DrainRate != 0 || c.EmptySeconds != nil {
		t.Errorf("with nothing recent, got %+v", c)
	}

	// In the window of 30 seconds, 300 settle and 60 arrive. A slow machine tries again.
	var c ConsumerStatus
	testenv.Eventually(t, "a status has them in its window", func() bool {
		harness.Exec(t, db, `
			UPDATE amends.history SET settle_time = now(), create_time = CASE WHEN id <= 60 THEN now() ELSE create_time END WHERE id <= 300`)
		c = status(t, client).Consumers[0]
		return c.DrainRate > 0
	})
	if c.DrainRate != 10 || c.ArrivalRate != 2 || c.EmptySeconds == nil || *c.EmptySeconds != 60 {
		t.Errorf("got %+v, want 10 out and 2 in a second, and 480 gone in 60 seconds", c)
	}
}
