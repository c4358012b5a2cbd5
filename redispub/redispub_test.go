package redispub_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/amends/amends/message"
	"github.com/amends/amends/redispub"
)

func (r *fixture) client() *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: r.redis.Addr()})
	r.Cleanup(func() { client.Close() })
	return client
}

func TestABadURLIsRefusedWithoutItsPassword(t *testing.T) {
	t.Parallel()
	for _, url := range []string{
		"",
		"127.0.0.1:1",
		"localhost:1",
		"user:secret@127.0.0.1:1",
		"http://:secret@127.0.0.1:1",
		"redis://:secret@127.0.0.1:port",
		"redis://:secret@127.0.0.1:1/first",
		"redis://:secret@127.0.0.1:1?colour=red",
		"redis://:secret%zz@127.0.0.1:1",
		"redis://:secret/x@127.0.0.1:1",
		"redis://:1/secret@127.0.0.1:1",
		"redis://:1?secret@127.0.0.1:1",
		"redis://:x@secret#x@127.0.0.1:1",
		"redis://:secret@127.0.0.1:1?cluster=maybe",
		"redis://:secret@127.0.0.1:1?addr=portless",
		"redis://127.0.0.1:1?master_name=main&password=secret&route_randomly=true",
		"redis://127.0.0.1:1?master_name=main&password=top&secret",
		"redis://127.0.0.1:1?master_name=main&password=top;secret",
		"redis://:secret@127.0.0.1:1?ca_file=ca.pem",
		"rediss://:secret@127.0.0.1:1?ca_file=missing.pem",
		"rediss://:secret@127.0.0.1:1?ca_file=tidy.lua",
		"rediss://:secret@127.0.0.1:1?cert_file=missing.pem",
	} {
		_, err := redispub.Open(url)
		if err == nil || !strings.Contains(err.Error(), "Redis URL") || strings.Contains(err.Error(), "secret") {
			t.Errorf("Open(%q) returned %v, want a refusal with no password", url, err)
		}
	}
}

func TestOpeningNeedsNoServerAndForgivesSpaces(t *testing.T) {
	t.Parallel()
	r := newFixture(t, message.PubSub)
	r.redis.Kill()
	transport := r.openURL(" " + r.redis.URL() + "\n")
	r.must(r.redis.Start())
	r.must(transport.Publish(t.Context(), r.channel, numbered(1)))
}

func TestAnUnusableChannelIsRefused(t *testing.T) {
	t.Parallel()
	r := newFixture(t, message.PubSub)
	transport := r.open()
	for want, ch := range map[string]message.Channel{
		"needs a name":              {},
		`"pigeon" is not supported`: {Name: "orders", Mode: "pigeon"},
	} {
		r.mustFail(transport.Publish(t.Context(), ch, numbered(1)), want)
		r.mustFail(r.subscribe(transport, ch).result(), want)
	}
}

func TestRefusedAccessIsReportedAndNeverReady(t *testing.T) {
	t.Parallel()
	r := newFixture(t, message.PubSub)
	r.must(r.client().Do(t.Context(), "ACL", "SETUSER", "shop", "on", ">p@ss/word", "+@all", "resetchannels").Err())
	for password, want := range map[string]string{"p%40ss%2Fword": "NOPERM", "guess": "WRONGPASS"} {
		transport := r.openURL("redis://shop:" + password + "@" + r.redis.Addr())
		r.mustFail(transport.Publish(t.Context(), r.channel, numbered(1)), want)
		sub := r.subscribe(transport, r.channel)
		r.mustFail(sub.result(), want)
		select {
		case <-sub.ready:
			t.Errorf("ready despite %s", want)
		default:
		}
	}
}

func TestASubscriberThatRedisDropsIsTold(t *testing.T) {
	t.Parallel()
	r := newFixture(t, message.PubSub)
	r.must(r.client().ConfigSet(t.Context(), "client-output-buffer-limit", "pubsub 64kb 0 0").Err())
	transport := r.open()
	sub := r.listen(transport, r.channel)
	r.must(transport.Publish(t.Context(), r.channel, [][]byte{bytes.Repeat([]byte("x"), 1<<20)}))
	r.mustFail(sub.result(), "channel.Send")
}

func TestACallersClientCarriesFramesAndStaysOpen(t *testing.T) {
	t.Parallel()
	r := newFixture(t, "")
	client := r.client()
	transport := redispub.New(client)
	sub := r.listen(transport, r.channel)
	r.must(transport.Publish(t.Context(), r.channel, numbered(3)))
	sub.expect(numbered(3)...)
	r.must(transport.Close())
	r.mustFail(sub.result(), "closed")
	r.must(client.Ping(t.Context()).Err())
}
