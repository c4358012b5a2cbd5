package redispub_test

import (
	"slices"
	"testing"
	"time"

	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/internal/wire"
	"github.com/amends/amends/message"
	"github.com/amends/amends/redispub"
)

// waiting returns once n reads are blocked in Redis.
func (r *fixture) waiting(n string) {
	r.Helper()
	client := r.client()
	testenv.Eventually(r, "the listeners wait", func() bool {
		return client.InfoMap(r.Context(), "clients").Item("Clients", "blocked_clients") == n
	})
}

func TestAGroupSharesFramesAndABusyListenerKeepsOneRead(t *testing.T) {
	t.Parallel()
	r := newFixture(t, message.Streams)
	transport, client := r.open(), r.client()
	busy := r.listen(transport, r.channel)
	frames := numbered(1000)
	r.must(transport.Publish(t.Context(), r.channel, frames))
	testenv.Eventually(t, "the first listener has read", func() bool {
		return client.XInfoGroups(t.Context(), r.channel.Name).Val()[0].LastDeliveredID != "0-0"
	})

	idle := r.listen(transport, r.channel)
	var got [][]byte
	for range len(frames) - wire.ReadFrames {
		got = append(got, next(idle, idle.frames))
	}
	taken := slices.IndexFunc(frames, func(f []byte) bool { return string(f) == string(got[0]) })
	if taken > wire.ReadFrames {
		t.Fatalf("the busy listener took %d frames", taken)
	}
	idle.expect(frames[taken+len(got):]...)
	busy.expect(frames[:taken]...)

	testenv.Eventually(t, "what was read is deleted", func() bool { return client.XLen(t.Context(), r.channel.Name).Val() == 0 })
	if groups := client.XInfoGroups(t.Context(), r.channel.Name).Val(); len(groups) != 1 || groups[0].Consumers != 1 || groups[0].Pending != 0 {
		t.Errorf("got groups %+v, want one, with one member and nothing pending", groups)
	}
}

func TestAStreamThatNobodyReadsStaysBounded(t *testing.T) {
	t.Parallel()
	const entries, bytes = 300, 4 << 20
	r := newFixture(t, message.Streams)
	transport, client := r.open(redispub.StreamLimits(entries, bytes, time.Hour)), r.client()
	stuck := r.listen(transport, r.channel)
	r.must(transport.Publish(t.Context(), r.channel, numbered(2000)))
	if n := client.XLen(t.Context(), r.channel.Name).Val(); n != entries {
		t.Errorf("the stream has %d entries, want %d", n, entries)
	}
	r.must(transport.Publish(t.Context(), r.channel, slices.Repeat([][]byte{make([]byte, 1<<20)}, 12)))
	if n := client.MemoryUsage(t.Context(), r.channel.Name, 0).Val(); n > bytes || n < bytes/4 {
		t.Errorf("the stream takes %d bytes, want up to %d", n, bytes)
	}
	stuck.cancel()
}

func TestAbandonedGroupsAndStreamsGo(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	r := newFixture(t, message.Streams)
	// The live listener shows itself every second or so, and must outlast a stall.
	const lifetime = 6 * time.Second
	transport, client := r.open(redispub.StreamLimits(1000, 1<<20, lifetime)), r.client()
	r.must(transport.Publish(t.Context(), r.channel, numbered(3)))
	if n := client.DBSize(t.Context()).Val(); n != 0 {
		t.Fatalf("publishing to nobody left %d keys", n)
	}
	retired := r.channel
	retired.Group = "retired"
	live := r.listen(transport, r.channel)
	r.listen(transport, retired).cancel()

	testenv.Eventually(t, "only the idle listener's group is left", func() bool {
		groups := client.XInfoGroups(t.Context(), r.channel.Name).Val()
		return len(groups) == 1 && groups[0].Name == r.channel.Group
	})
	live.cancel()
	r.must(live.result())
	testenv.Eventually(t, "the stream is gone", func() bool { return client.DBSize(t.Context()).Val() == 0 })
}

func TestAReadThatOutlivesItsListenerGivesItsFramesBack(t *testing.T) {
	t.Parallel()
	r := newFixture(t, message.Streams)
	transport := r.open()
	leaving := r.listen(transport, r.channel)
	r.waiting("1")
	leaving.cancel()
	r.must(leaving.result())

	staying := r.listen(transport, r.channel)
	r.must(transport.Publish(t.Context(), r.channel, numbered(1)))
	staying.expect(numbered(1)...)
}

func TestAStreamNeedsAGroupAndItsOwnKey(t *testing.T) {
	t.Parallel()
	r := newFixture(t, message.Streams)
	transport := r.open()
	r.mustFail(r.subscribe(transport, message.Channel{Name: "orders", Mode: message.Streams}).result(), "needs a group")

	client := r.client()
	r.must(client.Set(t.Context(), r.channel.Name, "somebody's", 0).Err())
	r.mustFail(r.subscribe(transport, r.channel).result(), "WRONGTYPE")
	r.mustFail(transport.Publish(t.Context(), r.channel, numbered(1)), "WRONGTYPE")
	if ttl := client.TTL(t.Context(), r.channel.Name).Val(); ttl != -1 {
		t.Errorf("the key that was in the way has the TTL %d, want it untouched", ttl)
	}
}
