package amendstest_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/amends/amends"
	"github.com/amends/amends/amendstest"
	"github.com/amends/amends/inbox"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/test/harness"
)

func TestBothSidesOfAScheduleCanBeTested(t *testing.T) {
	t.Parallel()
	db, _ := harness.Database(t)
	report := message.Define[string, time.Time]("Report")
	tick := time.Date(2030, 1, 2, 3, 0, 0, 0, time.UTC)
	sender := amendstest.NewSender(t, db, outbox.Consumer{Name: "reports"})
	client, err := amends.New(db, amends.Config{})
	check(t, err)
	check(t, client.Schedule(t.Context(), amends.Schedule{Name: "nightly", Cron: "0 3 * * *", Consumer: "reports", Message: report.New("sales")}))

	sent := sender.Tick("nightly", tick)
	if string(sent.Payload) != `"sales"` || sent.CorrelationID != "schedule:nightly@2030-01-02T03:00:00Z" {
		t.Errorf("the schedule sent %+v", sent)
	}
	check(t, sender.Apply(sent, nil))

	consumer := amendstest.NewConsumer(t, db, "reports", func(in *inbox.Inbox) error {
		return inbox.Handle(in, report, func(_ context.Context, _ message.Tx, m inbox.Message[string]) (time.Time, error) {
			return m.Tick(), nil
		})
	})
	for _, at := range []time.Time{{}, tick} {
		consumer.Tick = at
		if reply := consumer.Deliver(report.New("sales")); !strings.Contains(string(reply.Result), at.Format(time.RFC3339)) {
			t.Errorf("for the tick %s the handler answered %s", at, reply.Result)
		}
	}
}
