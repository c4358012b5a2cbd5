package e2e

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/uuid"

	"github.com/amends/amends/internal/testenv"
)

const keyHeader = "Idempotency-Key"

func TestAKeyGivesItsFirstAnswerBeforeAndAfterSettling(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	reserve := w.start("reserve")
	o := order{2, 123}

	racing := make([]response, 20)
	var callers sync.WaitGroup
	for i := range racing {
		callers.Go(func() {
			racing[i], _ = call(t.Context(), reserve, http.MethodPost, "/orders", o.body(), keyHeader, "k")
		})
	}
	callers.Wait()
	first := racing[0]
	for _, r := range racing {
		equal(t, "a racing request's code", r.code, http.StatusAccepted)
		equal(t, "a racing request's body", r.body, first.body)
	}

	w.start("sell")
	w.start("worker")
	awaitStatus(t, reserve, first.ID, "sold")
	equal(t, "the same order, spelt otherwise",
		post(t, reserve, `{ "customer": 123, "amount": 2.0, "product": "ProductCode" }`, keyHeader, "k").body, first.body)
	for _, other := range []string{order{3, 123}.body(), order{2, 124}.body(), `{"product":"ProductCode","amount":2}`, `{"product":"Other","amount":2,"customer":123}`} {
		equal(t, other, post(t, reserve, other, keyHeader, "k").code, http.StatusUnprocessableEntity)
	}
	w.balance(orders{first.ID: o})
}

func TestAKeyRemembersARefusal(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	reserve := w.start("reserve")
	w.succeed("reserve", "stock", "set", product, "1")
	first := post(t, reserve, order{2, 1}.body(), keyHeader, "k")
	equal(t, "first answer", first.code, http.StatusConflict)

	w.succeed("reserve", "stock", "set", product, "2")
	equal(t, "a late copy", post(t, reserve, order{2, 1}.body(), keyHeader, "k").body, first.body)
	equal(t, "a new key", post(t, reserve, order{2, 1}.body(), keyHeader, "l").code, http.StatusAccepted)
}

func TestKeysExpireWithTheRetentionAndAreDeleted(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	reserve := w.start("reserve", "AMENDS_HISTORY_RETENTION=1h")
	first := map[string]uuid.UUID{}
	for key, age := range map[string]string{"young": "50 minutes", "reused": "70 minutes", "old": "70 minutes"} {
		first[key] = post(t, reserve, order{1, 1}.body(), keyHeader, key).ID
		w.exec(w.reserveDB, `UPDATE order_key SET create_time = now() - $2::interval WHERE key = $1`, key, age)
	}
	again := post(t, reserve, order{2, 1}.body(), keyHeader, "reused")
	equal(t, "another order under an expired key", again.code, http.StatusAccepted)

	must(t, reserve.Restart()) // Keys are swept at start, and each minute.
	must(t, reserve.WaitReady(t.Context()))
	w.await(w.reserveDB, `SELECT count(*) FROM order_key`, 2)
	equal(t, "the young key", post(t, reserve, order{1, 1}.body(), keyHeader, "young").ID, first["young"])
	equal(t, "the reused key", post(t, reserve, order{2, 1}.body(), keyHeader, "reused").ID, again.ID)
	equal(t, "stock", w.stock(), startingStock-5)
}

func TestACommitWhoseAnswerIsLostIsNotRepeatedUnderItsKey(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	w := newWorld(t)
	reserve := w.start("reserve", "AMENDS_DATABASE_URL="+loseFirstOrdersCommit(t, w.reserveURL))
	o := order{2, 1}

	lost := post(t, reserve, o.body(), keyHeader, "k")
	equal(t, "first answer", lost.code, http.StatusServiceUnavailable)
	contains(t, "first answer", lost.Detail, "may or may not")
	equal(t, "stock, as the commit did succeed", w.stock(), startingStock-2)

	again := post(t, reserve, o.body(), keyHeader, "k")
	equal(t, "second answer", again.code, http.StatusAccepted)
	w.start("sell")
	w.start("worker")
	w.balance(orders{again.ID: o})
}

// loseFirstOrdersCommit returns the URL of a proxy to a database. The proxy
// lets the first order commit, and hangs up in place of saying so.
func loseFirstOrdersCommit(t *testing.T, databaseURL string) string {
	t.Helper()
	u, err := url.Parse(databaseURL)
	must(t, err)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	var (
		pumps sync.WaitGroup
		lost  atomic.Bool
	)
	t.Cleanup(func() {
		must(t, listener.Close())
		pumps.Wait()
	})
	database := u.Host
	pumps.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := new(net.Dialer).DialContext(t.Context(), "tcp", database)
			if err != nil {
				_ = client.Close()
				continue
			}
			pump := func(to io.Writer, from io.Reader) {
				_, _ = io.Copy(to, from)
				_, _ = client.Close(), server.Close()
			}
			var ordering atomic.Bool
			requests := tap{server, func(chunk []byte) bool {
				ordering.CompareAndSwap(false, bytes.Contains(chunk, []byte("UPDATE order_key")))
				return true
			}}
			answers := tap{client, func(chunk []byte) bool {
				committed := ordering.Load() && bytes.Contains(chunk, []byte("COMMIT"))
				return !committed || lost.Swap(true)
			}}
			pumps.Go(func() { pump(requests, client) })
			pumps.Go(func() { pump(answers, server) })
		}
	})
	u.Host = listener.Addr().String()
	return u.String()
}

// A tap is a writer that sees each chunk on its way, and can break the connection.
type tap struct {
	to   io.Writer
	pass func(chunk []byte) bool
}

func (t tap) Write(chunk []byte) (int, error) {
	if !t.pass(chunk) {
		return 0, io.ErrClosedPipe
	}
	return t.to.Write(chunk)
}
