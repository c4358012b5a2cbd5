package redispub_test

import (
	"testing"

	"github.com/amends/amends/message"
	"github.com/amends/amends/redispub"
)

func TestSubscribersAreCountedInTheirNamespace(t *testing.T) {
	t.Parallel()
	r := newFixture(t, message.PubSub)
	ours, theirs := r.open(redispub.Namespace("ours")), r.open()
	for _, mode := range []message.Mode{message.PubSub, message.Streams} {
		ch := message.Channel{Name: "orders", Mode: mode, Group: "shop"}
		for want, transport := range []*redispub.Transport{theirs, ours} {
			r.listen(transport, ch)
			if got, err := ours.Subscribers(t.Context(), ch); err != nil || got != want {
				t.Errorf("%s: got %d subscribers and %v, want %d", mode, got, err, want)
			}
		}
	}
}
