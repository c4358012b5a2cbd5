package redispub_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/amends/amends/amendstest"
	"github.com/amends/amends/message"
	"github.com/amends/amends/redispub"
)

// TestConformance holds every mode to the contract of message.Transport.
func TestConformance(t *testing.T) {
	t.Parallel()
	modes := []message.Mode{message.PubSub, message.Streams}
	scenarios := map[string]func(*fixture){
		"a blocked listener loses nothing":       blockedListenerLosesNothing,
		"an idle subscription stays up":          idleSubscriptionStaysUp,
		"a restart is reported and survived":     restartIsReportedAndSurvived,
		"a frozen server is noticed":             frozenServerIsNoticed,
		"cancelling frees calls on a frozen one": cancellingFreesCallsOnAFrozenServer,
		"namespaces do not hear each other":      namespacesDoNotHearEachOther,
		"closing ends calls":                     closingEndsCalls,
	}
	for _, mode := range modes {
		t.Run(string(mode), func(t *testing.T) {
			t.Parallel()
			amendstest.CheckTransport(t, mode, func(t *testing.T) message.Transport { return newFixture(t, mode).open() })
		})
		for name, scenario := range scenarios {
			t.Run(string(mode)+"/"+name, func(t *testing.T) {
				t.Parallel()
				scenario(newFixture(t, mode))
			})
		}
	}
}

func numbered(n int) [][]byte {
	frames := make([][]byte, n)
	for i := range frames {
		frames[i] = fmt.Appendf(nil, "frame %d", i)
	}
	return frames
}

func namespacesDoNotHearEachOther(r *fixture) {
	staging, production := r.open(redispub.Namespace("staging")), r.open(redispub.Namespace("production:"))
	spelledOut := r.channel
	spelledOut.Name = "production:" + r.channel.Name
	first, second := r.listen(staging, r.channel), r.listen(r.open(), spelledOut)

	r.must(production.Publish(r.Context(), r.channel, [][]byte{[]byte("real")}))
	r.must(staging.Publish(r.Context(), r.channel, [][]byte{[]byte("trial")}))
	first.expect([]byte("trial"))
	second.expect([]byte("real"))
}

func blockedListenerLosesNothing(r *fixture) {
	sub := r.listen(r.open(redispub.Timeout(shortTimeout)), r.channel)
	r.must(r.open().Publish(r.Context(), r.channel, numbered(1000)))
	time.Sleep(shortTimeout * 3 / 2) // The listener blocks until expect takes its frame.
	sub.expect(numbered(1000)...)
}

func idleSubscriptionStaysUp(r *fixture) {
	sub := r.listen(r.open(redispub.Timeout(shortTimeout)), r.channel)
	time.Sleep(shortTimeout * 3 / 2)
	r.must(r.open().Publish(r.Context(), r.channel, numbered(1)))
	sub.expect(numbered(1)...)
}

func restartIsReportedAndSurvived(r *fixture) {
	transport := r.open()
	sub := r.listen(transport, r.channel)
	r.must(transport.Publish(r.Context(), r.channel, numbered(1)))
	sub.expect(numbered(1)...)

	r.redis.Kill()
	r.mustFail(sub.result(), "channel.Send")
	r.mustFail(transport.Publish(r.Context(), r.channel, numbered(1)), "channel.Send")
	r.mustFail(r.subscribe(transport, r.channel).result(), "refused")

	r.must(r.redis.Start())
	sub = r.listen(transport, r.channel)
	r.must(transport.Publish(r.Context(), r.channel, numbered(2)))
	sub.expect(numbered(2)...)
}

func frozenServerIsNoticed(r *fixture) {
	transport := r.open(redispub.Timeout(shortTimeout))
	established := r.listen(transport, r.channel)
	r.must(r.redis.Freeze())
	connecting := r.subscribe(transport, r.channel)

	r.mustFail(transport.Publish(r.Context(), r.channel, [][]byte{[]byte("lost")}), "no answer")
	r.mustFail(established.result(), "no answer")
	r.mustFail(connecting.result(), "no answer")

	r.must(r.redis.Thaw())
	r.channel.Name = "after"
	sub := r.listen(transport, r.channel)
	r.must(transport.Publish(r.Context(), r.channel, numbered(1)))
	sub.expect(numbered(1)...)
}

func cancellingFreesCallsOnAFrozenServer(r *fixture) {
	transport := r.open(redispub.Timeout(time.Hour))
	established := r.listen(transport, r.channel)
	r.must(r.redis.Freeze())
	defer r.redis.Kill()
	connecting := r.subscribe(transport, r.channel)

	ctx, cancel := context.WithCancel(r.Context())
	time.AfterFunc(100*time.Millisecond, cancel)
	if err := transport.Publish(ctx, r.channel, numbered(1)); !errors.Is(err, context.Canceled) {
		r.Errorf("Publish returned %v, want the context's error", err)
	}
	for _, sub := range []*subscription{established, connecting} {
		sub.cancel()
		r.must(sub.result())
	}
}

func closingEndsCalls(r *fixture) {
	transport := r.open()
	sub := r.listen(transport, r.channel)
	r.must(transport.Close())
	r.mustFail(sub.result(), "closed")
	r.mustFail(transport.Publish(r.Context(), r.channel, numbered(1)), "closed")
}
