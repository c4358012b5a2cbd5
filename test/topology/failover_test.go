package topology

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/servers"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/saga"
	"github.com/amends/amends/sql/schema"
	"github.com/amends/amends/test/harness"
)

const cancelCommits = `SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'`

// A pair is a primary and its synchronous standby, behind one address.
type pair struct {
	t                *testing.T
	primary, standby *servers.Postgres
	// admin is connected to the first primary.
	admin *sql.DB
	// url leads to the server in target. Like a host name that moves, a change of
	// target affects only new connections.
	url    string
	target atomic.Pointer[servers.Postgres]
}

func newPair(t *testing.T) *pair {
	testenv.Topology(t)
	p := &pair{t: t, primary: testenv.Postgres(t)}
	p.admin = connect(t, p.primary.URL("postgres"))
	harness.Must(t, schema.Migrate(t.Context(), p.admin))
	p.standby = testenv.Standby(t, p.primary)
	harness.Must(t, p.primary.SetSynchronous(t.Context(), true))
	p.target.Store(p.primary)

	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	harness.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	p.url = "postgres://postgres@" + listener.Addr().String() + "/postgres?sslmode=disable"
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go forward(client, p.target.Load().Addr())
		}
	}()
	return p
}

func forward(client net.Conn, addr string) {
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
	harness.Must(t, err)
	db.SetMaxIdleConns(16)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

// cutCommitsShort cancels every wait for the standby until it has seen n of them.
func (p *pair) cutCommitsShort(n int) {
	p.t.Helper()
	const began = `SELECT coalesce(max(concat(pid, query_start, pg_cancel_backend(pid))), '') FROM pg_stat_activity WHERE wait_event = 'SyncRep'`
	seen := map[string]bool{"": true}
	testenv.Eventually(p.t, "commits wait for the standby", func() bool {
		seen[harness.Value[string](p.t, p.admin, began)] = true
		return len(seen) > n
	})
}

// promote makes the standby the primary, and returns a pool on it.
func (p *pair) promote() *sql.DB {
	harness.Must(p.t, p.standby.Promote(p.t.Context()))
	return connect(p.t, p.standby.URL("postgres"))
}

// logs collects a logger's lines.
type logs struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *logs) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logs) logger() *slog.Logger { return slog.New(slog.NewTextHandler(l, nil)) }

func (l *logs) expectOnce(t *testing.T, text string) {
	t.Helper()
	l.mu.Lock()
	defer l.mu.Unlock()
	if n := strings.Count(l.text.String(), text); n != 1 {
		t.Errorf("the log has %q %d times, want once:\n%s", text, n, &l.text)
	}
}

// sendingFrom returns a rig whose sender's database is the pair, on a user's pool.
func sendingFrom(t *testing.T, p *pair) *harness.Harness {
	r := harness.New(t, outbox.Consumer{})
	r.Sender = connect(t, p.url)
	harness.Must(t, r.Outbox().Declare(t.Context(), outbox.Consumer{Name: harness.Consumer, ResendAfter: 300 * time.Millisecond}))
	return r
}

func applyAll(t *testing.T, in *inbox.Inbox) *inbox.Inbox {
	harness.Must(t, inbox.Handle(in, sale, func(context.Context, message.Tx, inbox.Message[int]) (message.None, error) { return nil, nil }))
	return in
}

func trySend(ctx context.Context, db *sql.DB, out *outbox.Outbox) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if _, err := out.Send(ctx, tx, harness.Consumer, sale.New(1)); err != nil {
		return err
	}
	return tx.Commit()
}

func TestNoFrameStatesARowThatTheStandbyLacks(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	r := sendingFrom(t, p)
	out := r.Outbox()
	harness.Start(t, applyAll(t, r.Inbox()))
	harness.Start(t, out)
	r.Resend()

	harness.Must(t, p.standby.Stop())
	sent := make(chan error, 1)
	go func() { sent <- trySend(t.Context(), r.Sender, out) }()
	testenv.Eventually(t, "the row is claimed", func() bool {
		harness.Exec(t, p.admin, cancelCommits)
		return harness.Value[bool](t, p.admin, `SELECT EXISTS (SELECT FROM amends.outbox WHERE attempt > 1)`) || len(r.Net.Seen(harness.IsFrame)) > 0
	})
	harness.Must(t, <-sent)
	if frames := r.Net.Seen(harness.IsFrame); len(frames) > 0 {
		t.Errorf("%d frames were published without the standby", len(frames))
	}

	harness.Must(t, p.standby.Start())
	r.Drained()
}

func TestNoReplyStatesAVerdictThatTheStandbyLacks(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	r := harness.New(t, outbox.Consumer{})
	r.Receiver = connect(t, p.url)
	out, in := r.Outbox(), applyAll(t, r.Inbox())
	harness.Start(t, in)
	harness.Start(t, out)
	r.Resend()
	r.Send(out, sale.New(1))
	r.Drained()

	harness.Must(t, p.standby.Stop())
	id := r.Send(out, sale.New(2))
	// The first is the verdict's own commit, and the others answer duplicates from its row.
	p.cutCommitsShort(4)
	harness.Expect(t, p.admin, 1, `SELECT count(*) FROM amends.inbox WHERE message_id = $1`, id)
	testenv.Eventually(t, "the consumer is unready", func() bool { return errors.Is(in.Ready(), pg.ErrStandbyAway) })
	harness.Expect(t, r.Sender, "pending", `SELECT state FROM amends.outbox`)

	harness.Must(t, p.primary.Crash())
	harness.Must(t, p.standby.Start())
	promoted := p.promote()
	p.target.Store(p.standby)
	r.Drained()
	harness.Expect(t, promoted, 2, `SELECT count(*) FROM amends.inbox WHERE verdict = 'applied'`)
}

func TestAUsersPoolLeavesAPrimaryThatHasBecomeReadOnly(t *testing.T) {
	t.Parallel()
	for cause, demote := range demotions {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			p := newPair(t)
			r := sendingFrom(t, p)
			var log logs
			out := outbox.New(r.Sender, r.Net, outbox.Config{Logger: log.logger()})
			harness.Start(t, applyAll(t, r.Inbox()))
			harness.Start(t, out)

			promoted := p.promote()
			demote(p)
			testenv.Eventually(t, "the sender is unready", func() bool { return out.Ready() != nil && strings.Contains(out.Ready().Error(), cause) })
			for range 20 {
				if trySend(t.Context(), r.Sender, out) == nil {
					t.Fatal("a message was committed on the old primary")
				}
			}

			p.target.Store(p.standby)
			testenv.Eventually(t, "the sender is ready", func() bool { return out.Ready() == nil })
			testenv.Eventually(t, "a message is committed", func() bool { return trySend(t.Context(), r.Sender, out) == nil })
			harness.Await(t, promoted, 1, `SELECT count(*) FROM amends.history`)
			log.expectOnce(t, "PostgreSQL is unavailable")
		})
	}
}

// demotions are what can become of an old primary, by a text that names the cause.
var demotions = map[string]func(*pair){
	"default_transaction_read_only is on": func(p *pair) {
		harness.Must(p.t, p.primary.SetSynchronous(p.t.Context(), false))
		harness.Must(p.t, p.primary.Set(p.t.Context(), "default_transaction_read_only", "on"))
	},
	"is a standby": func(p *pair) { harness.Must(p.t, p.primary.Follow(p.t.Context(), p.standby)) },
}

func TestASagaMakesNoCallOnAStartThatTheStandbyLacks(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	db := connect(t, p.url)
	var calls atomic.Int32
	engine := saga.New(db, saga.Config{Lease: time.Second, Logger: testenv.Logger(t)})
	charge, err := saga.Register(t.Context(), engine, saga.Steps[string]{Name: "charge", Steps: []saga.Step[string]{
		{Name: "pay", Do: saga.Call(func(context.Context, saga.Attempt, *string) error {
			calls.Add(1)
			return nil
		})},
	}})
	harness.Must(t, err)
	harness.Start(t, engine)

	tx := harness.Begin(t, db)
	_, err = tx.Exec(`SET LOCAL synchronous_commit = local`)
	harness.Must(t, err)
	_, err = charge.Start(t.Context(), tx, "order-1", "card")
	harness.Must(t, err)
	harness.Must(t, p.standby.Stop())
	harness.Must(t, tx.Commit())
	testenv.Eventually(t, "the call is leased", func() bool {
		harness.Exec(t, p.admin, cancelCommits)
		return harness.Value[bool](t, p.admin, `SELECT turn > 0 FROM amends.sagas`)
	})
	p.cutCommitsShort(2)
	if n := calls.Load(); n > 0 {
		t.Errorf("%d calls were made without the standby", n)
	}

	harness.Must(t, p.standby.Start())
	harness.Await(t, p.admin, "completed", `SELECT status FROM amends.sagas`)
}

func TestAFullDiskMakesBothSidesUnreadyUntilThereIsRoom(t *testing.T) {
	testenv.Topology(t)
	t.Parallel()
	r := harness.New(t, outbox.Consumer{})
	var senderLog, consumerLog logs
	out := outbox.New(r.Sender, r.Net, outbox.Config{Logger: senderLog.logger()})
	in := applyAll(t, inbox.New(r.Receiver, r.Net, inbox.Config{Consumer: harness.Consumer, Logger: consumerLog.logger()}))
	harness.Start(t, in)
	harness.Start(t, out)
	r.Resend()
	const fill = `CREATE FUNCTION full_disk() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
		CREATE TRIGGER full_disk BEFORE INSERT ON amends.inbox EXECUTE FUNCTION full_disk();
		CREATE TRIGGER full_disk BEFORE INSERT ON amends.outbox EXECUTE FUNCTION full_disk()`

	harness.Exec(t, r.Receiver, fill)
	r.Send(out, sale.New(1))
	harness.Exec(t, r.Sender, fill)
	if trySend(t.Context(), r.Sender, out) == nil {
		t.Fatal("a message was committed on a full disk")
	}
	testenv.Eventually(t, "the sender is unready", func() bool { return errors.Is(out.Ready(), pg.ErrDiskFull) })
	testenv.Eventually(t, "the consumer is unready", func() bool { return errors.Is(in.Ready(), pg.ErrDiskFull) })

	harness.Exec(t, r.Sender, `DROP FUNCTION full_disk CASCADE`)
	harness.Exec(t, r.Receiver, `DROP FUNCTION full_disk CASCADE`)
	r.Drained()
	testenv.Eventually(t, "both are ready", func() bool { return out.Ready() == nil && in.Ready() == nil })
	senderLog.expectOnce(t, "disk is full")
	consumerLog.expectOnce(t, "disk is full")
}
