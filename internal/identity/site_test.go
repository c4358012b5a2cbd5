package identity_test

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"io"
	"log/slog"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/internal/identity"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/test/harness"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var sale = message.Define[int, message.None]("Sale")

const (
	countSales = `SELECT count(*) FROM sales`
	countInbox = `SELECT count(*) FROM amends.inbox`
	isCopy     = `SELECT copy_time IS NOT NULL FROM amends.identity`
	pairedWith = `SELECT coalesce(paired_with::text, '') FROM amends.consumers`
)

// A site is a sender and a consumer. No resend job runs unless a test starts it, so
// a frame that the wrong database takes is missed.
type site struct {
	*harness.Harness
	t    *testing.T
	mode message.Mode
	// transport is that of the processes which start from now on.
	transport message.Transport
}

func newSite(t *testing.T, mode message.Mode) *site {
	t.Helper()
	s := &site{Harness: harness.New(t, outbox.Consumer{Mode: mode, ResendAfter: 5 * time.Second}), t: t, mode: mode}
	s.transport = s.Net
	harness.Exec(t, s.Receiver, `CREATE TABLE sales (n integer, attempt integer)`)
	return s
}

func inBothModes(t *testing.T, test func(*testing.T, *site)) {
	t.Parallel()
	for _, mode := range []message.Mode{message.PubSub, message.Streams} {
		t.Run(string(mode), func(t *testing.T) {
			t.Parallel()
			test(t, newSite(t, mode))
		})
	}
}

// otherConsumer returns a second database for the consumer.
func (s *site) otherConsumer() *sql.DB {
	db, _ := harness.Database(s.t)
	harness.Exec(s.t, db, `CREATE TABLE sales (n integer, attempt integer)`)
	return db
}

// restore returns a new database, made from a dump of the one at url.
func (s *site) restore(url string) *sql.DB {
	s.t.Helper()
	db, target := testenv.Database(s.t)
	s.restoreInto(db, target, url)
	return db
}

// restoreInto fills db, which target opens, from a dump of the database at url.
func (s *site) restoreInto(db *sql.DB, target, url string) {
	s.t.Helper()
	bin := harness.Value[string](s.t, db, `SELECT setting FROM pg_config WHERE name = 'BINDIR'`)
	dump := filepath.Join(s.t.TempDir(), "dump")
	harness.Exec(s.t, db, `DROP SCHEMA public`)
	for _, args := range [][]string{
		{"pg_dump", "--format=custom", "--schema=amends", "--schema=public", "--file", dump, url},
		{"pg_restore", "--dbname", target, dump},
	} {
		if said, err := exec.CommandContext(s.t.Context(), filepath.Join(bin, args[0]), args[1:]...).CombinedOutput(); err != nil {
			s.t.Fatalf("%s: %v: %s", args[0], err, said)
		}
	}
}

// A process is a running Outbox or Inbox.
type process struct {
	t     *testing.T
	ready func() error
	stop  func()

	mu  sync.Mutex
	log bytes.Buffer
}

func (p *process) Write(line []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.log.Write(line)
}

func (p *process) logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(io.MultiWriter(p, p.t.Output()), nil))
}

func (p *process) logged() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.log.String()
}

func (p *process) awaitLog(text string) {
	p.t.Helper()
	testenv.Eventually(p.t, "the log says "+text, func() bool { return strings.Contains(p.logged(), text) })
}

// await waits until Ready returns want.
func (p *process) await(want error) *process {
	p.t.Helper()
	testenv.Eventually(p.t, "Ready gives what is expected", func() bool {
		err := p.ready()
		if want == nil && errors.Is(err, identity.ErrCopy) || want != nil && err == nil {
			p.t.Fatalf("Ready gives %v, want %v", err, want)
		}
		return errors.Is(err, want)
	})
	return p
}

// runFunc has no Ready method, so that harness.Start does not wait.
type runFunc func(context.Context) error

func (run runFunc) Run(ctx context.Context) error { return run(ctx) }

func (s *site) consumer(db *sql.DB) *process {
	p := &process{t: s.t}
	in := inbox.New(db, s.transport, inbox.Config{Consumer: harness.Consumer, Mode: s.mode, Logger: p.logger()})
	harness.Must(s.t, inbox.Handle(in, sale, func(ctx context.Context, tx message.Tx, m inbox.Message[int]) (message.None, error) {
		_, err := tx.ExecContext(ctx, `INSERT INTO sales VALUES ($1, $2)`, m.Payload, m.Attempt)
		return nil, err
	}))
	p.ready, p.stop = in.Ready, harness.Start(s.t, runFunc(in.Run))
	return p
}

func (s *site) outbox(db *sql.DB, log *slog.Logger) *outbox.Outbox {
	out := outbox.New(db, s.transport, outbox.Config{Logger: log})
	harness.Must(s.t, outbox.OnRejected(out, sale, func(context.Context, message.Tx, outbox.Rejected[int]) error { return nil }))
	return out
}

func (s *site) sender(db *sql.DB) *process {
	p := &process{t: s.t}
	out := s.outbox(db, p.logger())
	p.ready, p.stop = out.Ready, harness.Start(s.t, runFunc(out.Run))
	return p
}

// send commits n messages on db.
func (s *site) send(db *sql.DB, n int, options ...outbox.Option) {
	s.t.Helper()
	out := s.outbox(db, testenv.Logger(s.t))
	harness.InTx(s.t, db, func(tx *sql.Tx) (err error) {
		for i := 0; i < n && err == nil; i++ {
			_, err = out.Send(s.t.Context(), tx, harness.Consumer, sale.New(i), options...)
		}
		return err
	})
}

// trade starts the sender and the consumer, and settles one message.
func (s *site) trade() (sender, consumer *process) {
	s.t.Helper()
	sender, consumer = s.sender(s.Sender).await(nil), s.consumer(s.Receiver).await(nil)
	s.send(s.Sender, 1)
	s.Drained()
	return sender, consumer
}

func identityOf(t *testing.T, db *sql.DB) uuid.UUID {
	t.Helper()
	return harness.Value[uuid.UUID](t, db, `SELECT source FROM amends.identity`)
}
