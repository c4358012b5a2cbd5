package compat

import (
	"context"
	"encoding/json"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/redispub"
	"github.com/amends/amends/test/harness"
)

// plainKey is the idempotency key of the plain frame. A call that is in doubt
// during an upgrade would be made twice if it changed.
const plainKey = "64d2957b-808d-541e-84f9-dca2dab08ba9"

// The sender here is a peer that knows only docs/protocol.md, so the names of the
// channels, the group and the entry's field are spelt out.
func TestACallOverStreamsKeepsItsReleasedNamesAndKey(t *testing.T) {
	t.Parallel()
	ctx, url := t.Context(), testenv.Redis(t).URL()
	db, _ := harness.Database(t)
	transport, err := redispub.Open(url)
	harness.Must(t, err)
	t.Cleanup(func() { _ = transport.Close() })
	in := inbox.New(db, transport, inbox.Config{Consumer: "sell", Mode: message.Streams, Logger: testenv.Logger(t)})
	harness.Must(t, inbox.HandleCall(in, message.Define[any, string](plain.Type), func(_ context.Context, m inbox.Message[any]) (string, error) {
		return m.IdempotencyKey(), nil
	}))
	harness.Start(t, in)

	options, err := redis.ParseURL(url)
	harness.Must(t, err)
	peer := redis.NewClient(options)
	defer peer.Close()
	if groups, err := peer.XInfoGroups(ctx, "amends.sell.send").Result(); len(groups) != 1 || groups[0].Name != "sell" {
		t.Fatalf("the groups are %+v, %v; want one, named for the consumer", groups, err)
	}
	frame, err := samples(t)["frame, plain"].write()
	harness.Must(t, err)
	harness.Must(t, peer.XGroupCreateMkStream(ctx, "amends.sell.success", "peer", "$").Err())
	harness.Must(t, peer.XGroupCreateConsumer(ctx, "amends.sell.success", "peer", "amends").Err())
	harness.Must(t, peer.XAdd(ctx, &redis.XAddArgs{Stream: "amends.sell.send", Values: []any{"frame", frame}}).Err())

	read, err := peer.XReadGroup(ctx, &redis.XReadGroupArgs{
		Group: "peer", Consumer: "amends", Streams: []string{"amends.sell.success", ">"}, Block: 30 * time.Second, NoAck: true,
	}).Result()
	if err != nil {
		t.Fatalf("no reply came: %v", err)
	}
	text, _ := read[0].Messages[0].Values["frame"].(string)
	var reply struct{ Result string }
	if err := json.Unmarshal([]byte(text), &reply); err != nil || reply.Result != plainKey {
		t.Errorf("the reply is %q, %v; want the result %s", text, err, plainKey)
	}
}
