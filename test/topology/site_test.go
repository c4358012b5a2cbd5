package topology

import (
	"context"
	"database/sql"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/internal/servers"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/jobs"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/redispub"
	"github.com/amends/amends/test/harness"
)

func TestMain(m *testing.M) {
	logging.Disable()
	testenv.Main(m)
}

var (
	modes = []message.Mode{message.PubSub, message.Streams}
	sale  = message.Define[int, message.None]("Sale")
)

// A site is one deployment: a consumer that records sales, and its senders.
type site struct {
	*testing.T
	transport message.Transport
	mode      message.Mode
	consumer  string
	// resendAfter is short, unless a test must show that nothing was sent twice.
	resendAfter time.Duration
	// pooled puts a pooler between the library and each database.
	pooled bool

	db      *sql.DB
	url     string
	senders []*sender
	sent    int
}

func newSite(t *testing.T, mode message.Mode, redisURL string, options ...redispub.Option) *site {
	t.Helper()
	transport, err := redispub.Open(redisURL, options...)
	harness.Must(t, err)
	t.Cleanup(func() { _ = transport.Close() })
	s := &site{T: t, transport: transport, mode: mode, consumer: "shop", resendAfter: 500 * time.Millisecond}
	s.db, s.url = harness.Database(t)
	harness.Exec(t, s.db, `CREATE TABLE sales (message_id uuid)`)
	return s
}

func (s *site) open(url string) *sql.DB {
	if s.pooled {
		url = testenv.PgBouncer(s, url, "default_pool_size = 3")
	}
	db, err := sql.Open("postgres", url)
	harness.Must(s, err)
	s.Cleanup(func() { _ = db.Close() })
	return db
}

// replica starts a replica of the consumer.
func (s *site) replica() {
	s.Helper()
	in := inbox.New(s.open(s.url), s.transport,
		inbox.Config{Consumer: s.consumer, Mode: s.mode, Logger: testenv.Logger(s)})
	harness.Must(s, inbox.Handle(in, sale, func(ctx context.Context, tx message.Tx, m inbox.Message[int]) (message.None, error) {
		_, err := tx.ExecContext(ctx, `INSERT INTO sales VALUES ($1)`, m.ID)
		return nil, err
	}))
	harness.Start(s, in)
}

// A sender is one sending database.
type sender struct {
	*site
	direct, pool *sql.DB
	out          *outbox.Outbox
}

// source adds a sending database, with a running outbox and the resend job.
func (s *site) source() *sender {
	s.Helper()
	direct, url := harness.Database(s)
	from := &sender{site: s, direct: direct, pool: s.open(url)}
	from.out = from.process()
	scheduler, err := jobs.New(from.pool, jobs.Config{Resend: "100ms", Logger: testenv.Logger(s)})
	harness.Must(s, err)
	harness.Start(s, scheduler)
	s.senders = append(s.senders, from)
	return from
}

// process starts another outbox on the sender's database.
func (s *sender) process() *outbox.Outbox {
	s.Helper()
	out := outbox.New(s.pool, s.transport, outbox.Config{Logger: testenv.Logger(s)})
	harness.Must(s, out.Declare(s.Context(), outbox.Consumer{Name: s.consumer, Mode: s.mode, ResendAfter: s.resendAfter}))
	harness.Start(s, out)
	return out
}

// send commits n messages, each by itself.
func (s *sender) send(n int) {
	s.Helper()
	for i := range n {
		harness.InTx(s, s.pool, func(tx *sql.Tx) error {
			_, err := s.out.Send(s.Context(), tx, s.consumer, sale.New(i))
			return err
		})
	}
	s.sent += n
}

// books waits until every message is settled, and checks that each was one sale.
func (s *site) books() {
	s.Helper()
	settled := 0
	for _, from := range s.senders {
		harness.Await(s, from.direct, 0, `SELECT count(*) FROM amends.outbox`)
		settled += harness.Value[int](s, from.direct, `SELECT count(*) FROM amends.history WHERE verdict = 'applied'`)
	}
	if settled != s.sent {
		s.Fatalf("%d messages were applied, want %d", settled, s.sent)
	}
	harness.Expect(s, s.db, s.sent, `SELECT count(*) FROM sales`)
	harness.Expect(s, s.db, s.sent, `SELECT count(DISTINCT message_id) FROM sales`)
}

// trade starts a replica and a source, and sees some messages through.
func (s *site) trade() *sender {
	s.Helper()
	s.replica()
	from := s.source()
	from.send(20)
	s.books()
	return from
}

func inEachMode(t *testing.T, test func(*testing.T, message.Mode)) {
	t.Parallel()
	for _, mode := range modes {
		t.Run(string(mode), func(t *testing.T) {
			t.Parallel()
			test(t, mode)
		})
	}
}

func admin(t *testing.T, server *servers.Redis) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: server.Addr(), Protocol: 2})
	t.Cleanup(func() { _ = client.Close() })
	return client
}
