package e2e

import (
	"database/sql"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/amends/amends/internal/servers"
	"github.com/amends/amends/internal/testenv"
)

func TestTheProgramsLeaveAnOldPrimaryThatReturnsAsAStandby(t *testing.T) {
	t.Parallel()
	w, standby := replicatedWorld(t)
	var target atomic.Pointer[servers.Postgres]
	target.Store(w.postgres)
	addr := movableAddress(t, &target)
	w.reserveURL = strings.Replace(w.reserveURL, w.postgres.Addr(), addr, 1)
	w.sellURL = strings.Replace(w.sellURL, w.postgres.Addr(), addr, 1)
	all := w.startAll()
	body := order{amount: 1}.body()
	equal(t, "answer before the failover", post(t, all["reserve"], body).code, http.StatusAccepted)
	w.await(w.sellDB, `SELECT count(*) FROM product_sell`, 1)

	must(t, w.postgres.Crash())
	must(t, standby.Promote(t.Context()))
	must(t, w.postgres.Follow(t.Context(), standby))
	for program, p := range all {
		testenv.Eventually(t, program+" names the standby", func() bool { return strings.Contains(p.Log(), "is a standby") })
		equal(t, program+" is ready", p.Ready(t.Context()), false)
	}
	equal(t, "answer on the standby", post(t, all["reserve"], body).code, http.StatusServiceUnavailable)

	target.Store(standby)
	for _, p := range all {
		must(t, p.WaitReady(t.Context()))
	}
	for range 20 {
		equal(t, "answer after the move", post(t, all["reserve"], body).code, http.StatusAccepted)
	}
	w.reserveDB, w.sellDB = connect(t, standby.URL("reserve")), connect(t, standby.URL("sell"))
	w.await(w.reserveDB, `SELECT count(*) FROM product_message`, 0)
	equal(t, "sales", w.number(w.sellDB, `SELECT count(*) FROM product_sell`), 21)
	equal(t, "stock", w.stock(), startingStock-21)
}

// movableAddress leads to the server in target. As with a host name that moves, a
// change affects only new connections.
func movableAddress(t *testing.T, target *atomic.Pointer[servers.Postgres]) string {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go forwardTo(target.Load().Addr(), client)
		}
	}()
	return listener.Addr().String()
}

func forwardTo(addr string, client net.Conn) {
	defer client.Close()
	server, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.Close()
	}()
	_, _ = io.Copy(client, server)
}

func connect(t *testing.T, url string) *sql.DB {
	db, err := sql.Open("postgres", url)
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	return db
}
