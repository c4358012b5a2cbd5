package redispub_test

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/redispub"
)

// subscriberIDs returns the client ids of the pub/sub connections.
func (r *fixture) subscriberIDs(admin *redis.Client) (ids []string) {
	list, err := admin.Do(r.Context(), "CLIENT", "LIST", "TYPE", "pubsub").Text()
	r.must(err)
	for line := range strings.Lines(list) {
		ids = append(ids, strings.Fields(line)[0])
	}
	return ids
}

func TestReplacingASubscriptionsConnectionLosesAndRepeatsNothing(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	r := newFixture(t, message.PubSub)
	transport, admin := r.open(), r.client()
	sub := r.listen(transport, r.channel)
	connections := map[string]bool{}
	for sent := 0; len(connections) < 4; {
		var frames [][]byte
		for range 200 {
			sent++
			frames = append(frames, []byte(strconv.Itoa(sent)))
		}
		r.must(transport.Publish(t.Context(), r.channel, frames))
		sub.expect(frames...)
		for _, id := range r.subscriberIDs(admin) {
			connections[id] = true
		}
	}
	testenv.Eventually(t, "the old connections are closed", func() bool { return len(r.subscriberIDs(admin)) == 1 })
}

func TestASubscriptionKeepsItsConnectionWhileNoOtherCanBeOpened(t *testing.T) {
	t.Parallel()
	r := newFixture(t, message.PubSub)
	admin := r.client()
	sub := r.listen(r.open(), r.channel)
	r.must(admin.ConfigSet(t.Context(), "maxclients", "1").Err())
	testenv.Eventually(t, "a new connection is refused", func() bool {
		return admin.InfoMap(t.Context(), "stats").Item("Stats", "rejected_connections") != "0"
	})
	r.must(admin.Publish(t.Context(), r.channel.Name, "frame").Err())
	sub.expect([]byte("frame"))
}

func TestEachDatabaseNumberHasItsOwnPubSubChannels(t *testing.T) {
	t.Parallel()
	r := newFixture(t, message.PubSub)
	client := redis.NewClient(&redis.Options{Addr: r.redis.Addr(), DB: 3})
	defer client.Close()
	onClient := redispub.New(client)
	defer onClient.Close()
	transports := []*redispub.Transport{
		r.open(), r.openURL(r.redis.URL() + "/1"), r.openURL(r.redis.URL()+"?db=2", redispub.Namespace("prod")), onClient,
	}
	var subs []*subscription
	for _, transport := range transports {
		if n, err := transport.Subscribers(t.Context(), r.channel); n != 0 || err != nil {
			t.Fatalf("a database with no subscriber counts %d: %v", n, err)
		}
		subs = append(subs, r.listen(transport, r.channel))
		if n, err := transport.Subscribers(t.Context(), r.channel); n == 0 || err != nil {
			t.Fatalf("a database with a subscriber counts %d: %v", n, err)
		}
	}
	for i, transport := range transports {
		frame := []byte(strconv.Itoa(i))
		r.must(transport.Publish(t.Context(), r.channel, [][]byte{frame}))
		subs[i].expect(frame)
	}

	got := slices.Sorted(slices.Values(client.PubSubChannels(t.Context(), "*").Val()))
	if want := []string{"channel.Send", "channel.Send.db1", "channel.Send.db3", "prod:channel.Send.db2"}; !slices.Equal(got, want) {
		t.Errorf("the channels are %q, want %q", got, want)
	}
	r.listen(onClient, message.Channel{Name: "stream", Mode: message.Streams, Group: "sell"})
	if got := client.Keys(t.Context(), "*").Val(); !slices.Equal(got, []string{"stream"}) {
		t.Errorf("the streams are %q, want one with no suffix", got)
	}
}
