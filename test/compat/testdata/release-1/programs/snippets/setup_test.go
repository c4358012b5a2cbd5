// Package snippets holds the Go snippets of the first release's README and docs,
// each with the code that it needs to run. Those of docs/sagas.md are lines of
// ../checkout.
package snippets

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/amends/amends/amendstest"
	"github.com/amends/amends/inbox"
	"github.com/amends/amends/jobs"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/redispub"
	"github.com/amends/amends/saga"
	"github.com/amends/amends/sql/schema"
)

var serverURL = os.Getenv("AMENDS_DATABASE_URL")

// A service has the parts that docs/adopting.md lists, on one database.
type service struct {
	output
	t         *testing.T
	db        *sql.DB
	transport *redispub.Transport
	out       *outbox.Outbox
	in        *inbox.Inbox
	scheduler *jobs.Scheduler
	engine    *saga.Engine
}

func newService(t *testing.T, consumer string) *service {
	t.Parallel()
	ctx, db := t.Context(), amendstest.Database(t, serverURL)
	check(t, schema.Migrate(ctx, db))
	check(t, schema.Check(ctx, db))
	transport, err := redispub.Open(os.Getenv("AMENDS_REDIS_URL"), redispub.Namespace(t.Name()))
	check(t, err)
	t.Cleanup(func() { transport.Close() })
	out := outbox.New(db, transport, outbox.Config{})
	check(t, out.Declare(ctx, outbox.Consumer{Name: consumer}))
	scheduler, err := jobs.New(db, jobs.Config{Resend: "1s", Purge: "10m"})
	check(t, err)
	return &service{
		t: t, db: db, transport: transport, out: out, scheduler: scheduler,
		in:     inbox.New(db, transport, inbox.Config{Consumer: consumer}),
		engine: saga.New(db, saga.Config{Outbox: out}),
	}
}

// run runs the parts until the test ends.
func (s *service) run(more ...func(context.Context) error) {
	var group sync.WaitGroup
	s.t.Cleanup(group.Wait)
	for _, run := range append(more, s.in.Run, s.out.Run, s.scheduler.Run) {
		group.Go(func() {
			if err := run(s.t.Context()); err != nil {
				s.t.Error(err)
			}
		})
	}
}

func (s *service) commit(work func(ctx context.Context, tx *sql.Tx) error) {
	s.t.Helper()
	tx, err := s.db.BeginTx(s.t.Context(), nil)
	check(s.t, err)
	defer tx.Rollback()
	check(s.t, work(s.t.Context(), tx))
	check(s.t, tx.Commit())
}

// output keeps the lines that a snippet prints.
type output struct {
	mu    sync.Mutex
	lines []string
}

func (o *output) Println(values ...any) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.lines = append(o.lines, strings.TrimSpace(fmt.Sprintln(values...)))
}

func (o *output) printed() []string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.lines)
}

// expect waits for as many lines as it wants, and compares them.
func (o *output) expect(t *testing.T, want ...string) {
	t.Helper()
	eventually(func() bool { return len(o.printed()) >= len(want) })
	if got := o.printed(); !slices.Equal(got, want) {
		t.Fatalf("it printed %q, want %q", got, want)
	}
}

// eventually returns when done does, or after three minutes.
func eventually(done func() bool) {
	for deadline := time.Now().Add(3 * time.Minute); !done() && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
