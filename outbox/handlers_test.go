package outbox_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
)

func TestAHandlerThatCouldNeverHearItsOwnVerdictsIsRefused(t *testing.T) {
	out := outbox.New(nil, nil, outbox.Config{})
	marked := message.Define[Order, message.None]("@saga")
	applied := func(context.Context, message.Tx, outbox.Applied[Order, message.None]) error { return nil }
	decided := func(context.Context, message.Tx, outbox.Decision) error { return nil }

	for name, err := range map[string]error{
		"rejected, with a listener's mark": outbox.OnRejected(out, marked, printRejection),
		"applied, with a listener's mark":  outbox.OnApplied(out, marked, applied),
		"a listener with no name":          outbox.Listen(out, "", decided),
		"a listener with too long a name":  outbox.Listen(out, strings.Repeat("x", message.MaxNameBytes), decided),
	} {
		if !errors.Is(err, message.ErrInvalid) {
			t.Errorf("%s: got %v, want it to be invalid", name, err)
		}
	}
}
