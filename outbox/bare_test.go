package outbox_test

import (
	"context"
	"database/sql"
	"errors"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/test/harness"
)

type product struct {
	Product string
	Amount  int
}

var productMessage = message.Define[product, message.None]("ProductMessage")

var barePolicy = outbox.Consumer{
	SendChannel: "channel.Send", ReplyChannel: "channel.Success", Format: message.Bare, BareType: productMessage.Name(),
	Events: []string{productMessage.Name()}, ResendAfter: time.Hour,
}

// A peer is a hand-written service: a Redis client, and none of the engine.
type peer struct {
	t      *testing.T
	client *redis.Client
	hears  *redis.PubSub
	says   string
}

func newPeer(s shop, hears, says string) peer {
	options, err := redis.ParseURL(s.Redis.URL())
	harness.Must(s.t, err)
	p := peer{t: s.t, client: redis.NewClient(options), says: says}
	p.hears = p.client.Subscribe(s.t.Context(), hears)
	s.t.Cleanup(func() { _ = errors.Join(p.hears.Close(), p.client.Close()) })
	_, err = p.hears.ReceiveTimeout(s.t.Context(), time.Minute)
	harness.Must(s.t, err)
	return p
}

func (p peer) say(text string) {
	p.t.Helper()
	harness.Must(p.t, p.client.Publish(p.t.Context(), p.says, text).Err())
}

func (p peer) expect(pattern string) {
	p.t.Helper()
	heard, err := p.hears.ReceiveTimeout(p.t.Context(), time.Minute)
	harness.Must(p.t, err)
	if m, ok := heard.(*redis.Message); !ok || !regexp.MustCompile("^"+pattern+"$").MatchString(m.Payload) {
		p.t.Fatalf("the peer heard %.200v, want %s", heard, pattern)
	}
}

func TestABarePeerIsSentPlainFramesAndSettlesThemWithAnInteger(t *testing.T) {
	t.Parallel()
	s := newShop(t, barePolicy)
	p := newPeer(s, "channel.Send", "channel.Success")
	harness.Exec(t, s.Sender, `SELECT setval('amends.outbox_id', 16)`)
	out := s.StartSender()
	const fields = `"Product":"ProductCode","Amount":2,"UpdateTime":"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z"`

	id := s.Send(out, productMessage.New(product{"ProductCode", 2}))
	p.expect(`\{"ID":17,` + fields + `\}`)
	s.publish(out, productMessage.New(product{"ProductCode", 2}))
	p.expect(`\{"ID":18,` + fields + `\}`)
	for _, text := range []string{"16", "seventeen", "18", "18"} {
		p.say(text)
	}
	harness.Await(t, s.Sender, "17", `SELECT string_agg(id::text, ' ') FROM amends.outbox`)

	harness.InTx(t, s.Sender, func(tx *sql.Tx) error {
		if err := out.Revoke(t.Context(), tx, id); !errors.Is(err, message.ErrInvalid) {
			t.Errorf("a revoke gives %v", err)
		}
		return nil
	})
	if out.Declare(t.Context(), outbox.Consumer{Name: harness.Consumer, Format: message.CloudEvents}) == nil {
		t.Error("the format changed while a message remained")
	}
	p.say("17")
	s.Drained()

	if out.Declare(t.Context(), outbox.Consumer{Name: harness.Consumer, BareType: "Gift"}) == nil {
		t.Error("the type changed to one that leaves a route which no event can take")
	}
	s.Send(out, message.Message{Type: productMessage.Name(), Payload: map[string]int{"id": 1}})
	harness.Await(t, s.Sender, true, `SELECT state = 'dead' AND error LIKE '%keeps the field "id"%' FROM amends.outbox`)
}

func TestABarePeersFramesAreAppliedOnceAndAnsweredWithTheirID(t *testing.T) {
	t.Parallel()
	s := newShop(t, barePolicy)
	p := newPeer(s, "channel.Success", "channel.Send")
	in := inbox.New(s.Receiver, s.Net, inbox.Config{
		Consumer: harness.Consumer, SendChannel: "channel.Send", ReplyChannel: "channel.Success", Format: message.Bare, Logger: testenv.Logger(t),
	})
	harness.Must(t, inbox.Handle(in, productMessage, func(ctx context.Context, tx message.Tx, m inbox.Message[product]) (message.None, error) {
		if m.Payload.Amount == 0 {
			return nil, inbox.Reject("nothing to sell")
		}
		_, err := tx.ExecContext(ctx, `INSERT INTO sales (n) VALUES ($1)`, m.Payload.Amount)
		return nil, err
	}))
	harness.Start(t, in)

	p.say(`{"ID":16,"Product":"ProductCode","Amount":0,"UpdateTime":"2027-01-04T09:00:00Z"}`)
	harness.Await(t, s.Receiver, "rejected", `SELECT verdict FROM amends.inbox`)
	for _, exchange := range [][2]string{
		{`{"ID":17,"Product":"ProductCode","Amount":2,"UpdateTime":"2027-01-04T09:00:00.1234567+08:00"}`, "17"},
		{`{"ID":17,"Product":"ProductCode","Amount":2,"UpdateTime":"2027-01-04T09:05:00.1234567+08:00"}`, "17"},
		{`{"ID":18,"Product":"ProductCode","Amount":3,"UpdateTime":"2027-01-04T01:00:00.1234567"}`, "18"},
		{`{"ID":19,"Product":"ProductCode","Amount":4,"UpdateTime":1799024400}`, "19"},
		// The largest payload makes a frame that is a little larger.
		{`{"ID":20,"Product":"` + strings.Repeat("x", message.MaxPayloadBytes-25) + `","Amount":5,"UpdateTime":null}`, "20"},
	} {
		p.say(exchange[0])
		p.expect(exchange[1])
	}

	harness.Expect(t, s.Receiver, "2 3 4 5", soldInOrder)
	harness.Expect(t, s.Receiver, 2, `SELECT count(*) FROM amends.inbox WHERE message_time = '2027-01-04 01:00:00.123456Z'`)
}
