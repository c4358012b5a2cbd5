package postgres

import (
	"context"
	"errors"
	"io"
	"net"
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
	tx, err := db.BeginTx(t.Context(), nil)
	must(t, err)

	must(t, pg.Freeze())
	if err := tx.Commit(); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("got %v, want a timeout", err)
	}
	must(t, pg.Thaw())
	must(t, db.PingContext(t.Context()))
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
