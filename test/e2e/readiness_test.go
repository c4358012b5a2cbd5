package e2e

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/amends/amends/internal/testenv"
)

func TestReserveTakesOrdersWhileRedisIsAwayFromTheStart(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.redis.Kill()

	reserve := w.start("reserve")

	equal(t, "answer to an order", post(t, reserve, order{1, 1}.body()).code, http.StatusAccepted)
	equal(t, "amends_ready", series(t, reserve, "amends_ready"), 1)
	equal(t, "amends_delivering", series(t, reserve, "amends_delivering"), 0)

	must(t, w.redis.Start())
	w.start("sell")
	awaitSeries(t, reserve, "amends_delivering", 1)
	w.await(w.sellDB, `SELECT count(*) FROM product_sell`, 1)
}

func TestSIGTERMStopsReceivingWhileAnHTTPClientDelaysTheExit(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	sell := w.start("sell")
	client := redis.NewClient(&redis.Options{Addr: w.redis.Addr()})
	defer client.Close()
	subscribed := func() bool {
		channels, err := client.PubSubChannels(t.Context(), "*").Result()
		must(t, err)
		return len(channels) > 0
	}
	equal(t, "subscribed before the signal", subscribed(), true)
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", sell.Listen)
	must(t, err)
	defer conn.Close()
	answers := bufio.NewReader(conn)
	exchange := func(text string) int {
		_, err := fmt.Fprint(conn, text)
		must(t, err)
		response, err := http.ReadResponse(answers, nil)
		must(t, err)
		must(t, response.Body.Close())
		return response.StatusCode
	}
	headers := "GET /healthz HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1\r\nExpect: 100-continue\r\n\r\n"
	equal(t, "answer to the headers", exchange(headers), http.StatusContinue)

	must(t, sell.Signal(syscall.SIGTERM))
	testenv.Eventually(t, "sell to unsubscribe", func() bool { return !subscribed() })

	equal(t, "answer to the request that was still open", exchange("x"), http.StatusOK)
	must(t, sell.Wait(t.Context()))
}
