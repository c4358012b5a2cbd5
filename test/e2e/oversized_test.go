package e2e

import (
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/amends/amends/apps/shop"
	"github.com/amends/amends/internal/testenv"
)

func TestAHugeStreamEntryIsLoggedWithTheLimitAndOrdersGoOn(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	reserve, sell := w.start("reserve", "AMENDS_TRANSPORT=streams"), w.start("sell", "AMENDS_TRANSPORT=streams")
	client := redis.NewClient(&redis.Options{Addr: w.redis.Addr(), ReadTimeout: waitTimeout})
	defer func() { must(t, client.Close()) }()
	// Under the stream's own limit, so that no trim removes it unread.
	huge := strings.Repeat("x", 20<<20)
	for _, stream := range []string{shop.SendChannel, shop.ReplyChannel} {
		must(t, client.XAdd(t.Context(), &redis.XAddArgs{Stream: stream, Values: []string{"frame", huge}}).Err())
	}

	awaitStatus(t, reserve, post(t, reserve, oneOf(product)).ID, "sold")
	testenv.Eventually(t, "both programs to log the limit", func() bool {
		return strings.Contains(sell.Log(), "limit of 4194304 bytes") && strings.Contains(reserve.Log(), "limit of 4194304 bytes")
	})
}
