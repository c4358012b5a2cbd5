package amendstest_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/amends/amends/amendstest"
	"github.com/amends/amends/inbox"
	"github.com/amends/amends/message"
	"github.com/amends/amends/test/harness"
)

func TestAReplyShowsAWaitThatTheNextDeliverySkips(t *testing.T) {
	t.Parallel()
	db, _ := harness.Database(t)
	mail := message.Define[string, message.None]("Mail")
	mailer := amendstest.NewConsumer(t, db, "mailer", func(in *inbox.Inbox) error {
		return inbox.HandleCall(in, mail, func(_ context.Context, m inbox.Message[string]) (message.None, error) {
			if m.Attempt == 1 {
				return nil, inbox.RetryAfter(time.Hour)
			}
			return nil, inbox.Dead(errors.New("bad address"))
		}, inbox.RateLimit(1, time.Hour))
	})

	if r := mailer.Deliver(mail.New("a")); r.RetryAfter != time.Hour || r.Dead {
		t.Errorf("the first attempt gives %+v", r)
	}
	if r := mailer.DeliverTwice(mail.New("b")); !r.Dead || r.Error != "bad address" {
		t.Errorf("the second attempt gives %+v", r)
	}
}
