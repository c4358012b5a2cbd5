package pg

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"testing"
	"time"

	"github.com/amends/amends/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAFrozenServerCannotHoldACommit(t *testing.T) {
	t.Parallel()
	pg := testenv.Postgres(t)
	// No sslmode, and a server without TLS.
	db, err := Open("postgres://postgres@"+pg.Addr()+"/postgres", "test", 2*time.Second)
	must(t, err)
	defer func() { must(t, db.Close()) }()
	// A stall can use up so little patience while the server is well, too.
	var tx *sql.Tx
	testenv.Eventually(t, "a transaction begins", func() bool {
		tx, err = db.BeginTx(t.Context(), nil)
		return err == nil
	})

	must(t, pg.Freeze())
	if err := tx.Commit(); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("got %v, want a timeout", err)
	}
	must(t, pg.Thaw())
	testenv.Eventually(t, "the pool works again", func() bool { return db.PingContext(t.Context()) == nil })
}

func TestDiallingAgainClosesTheAbandonedSocket(t *testing.T) {
	t.Parallel()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	defer func() { must(t, listener.Close()) }()
	ctx := context.WithValue(t.Context(), attemptKey{}, new(attempt))
	first, err := dialer{time.Minute}.DialContext(ctx, "tcp", listener.Addr().String())
	must(t, err)
	second, err := dialer{time.Minute}.DialContext(ctx, "tcp", listener.Addr().String())
	must(t, err)

	if _, err := io.WriteString(first, "x"); !errors.Is(err, net.ErrClosed) {
		t.Errorf("writing to the first socket: got %v, want it closed", err)
	}
	must(t, second.Close())
}

func TestOfSeveralHostsTheOneThatTakesWritesIsUsed(t *testing.T) {
	t.Parallel()
	readOnly := testenv.Postgres(t)
	first, err := Open(readOnly.URL("postgres"), "test", time.Minute)
	must(t, err)
	_, err = first.ExecContext(t.Context(), `ALTER ROLE postgres SET default_transaction_read_only = on`)
	must(t, errors.Join(err, first.Close()))
	_, writable := testenv.Database(t)
	u, err := url.Parse(writable)
	must(t, err)
	host, port, err := net.SplitHostPort(readOnly.Addr())
	must(t, err)

	both := fmt.Sprintf("postgres://postgres@/postgres?host=%s,%s&port=%s,%s", host, u.Hostname(), port, u.Port())
	db, err := Open(both, "test", time.Minute)
	must(t, err)
	defer func() { must(t, db.Close()) }()
	var reached string
	must(t, db.QueryRowContext(t.Context(), `SELECT current_setting('port')`).Scan(&reached))
	if reached != u.Port() {
		t.Errorf("reached port %s, want %s", reached, u.Port())
	}

	if _, err := Open(both+"&target_session_attrs=prefer-standby", "test", time.Minute); err == nil {
		t.Error("prefer-standby is accepted")
	}
}
