package harness

import (
	"context"
	"database/sql"
	"fmt"
	"io"
	"os"
	"slices"
	"testing"

	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/redispub"
)

// A StandIn is the testing.TB of code that has none, such as an example. It
// panics where a test would fail.
type StandIn struct {
	testing.TB
	cleanups []func()
}

// Helper does nothing.
func (*StandIn) Helper() {}

// Context never ends.
func (*StandIn) Context() context.Context { return context.Background() }

// Output is stderr, which an example's output does not include.
func (*StandIn) Output() io.Writer { return os.Stderr }

// Fatal panics.
func (*StandIn) Fatal(args ...any) { panic(fmt.Sprint(args...)) }

// Fatalf panics.
func (*StandIn) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }

// Errorf panics.
func (t *StandIn) Errorf(format string, args ...any) { t.Fatalf(format, args...) }

// Cleanup leaves work for Close.
func (t *StandIn) Cleanup(cleanup func()) { t.cleanups = append(t.cleanups, cleanup) }

// Close runs the cleanups, last first.
func (t *StandIn) Close() {
	for _, cleanup := range slices.Backward(t.cleanups) {
		cleanup()
	}
}

// A Stage is the servers of an example, whose sender and consumer share a database.
type Stage struct {
	StandIn
	DB        *sql.DB
	Transport message.Transport
}

// NewStage returns a Stage whose database has the engine's tables, and has then
// run the statements.
func NewStage(statements ...string) *Stage {
	s := &Stage{}
	s.DB, _ = Database(s)
	for _, statement := range statements {
		Exec(s, s.DB, statement)
	}
	transport, err := redispub.Open(testenv.Redis(s).URL())
	Must(s, err)
	s.Cleanup(func() { _ = transport.Close() })
	s.Transport = transport
	return s
}

// Start starts each runner in turn, and leaves it running until Close.
func (s *Stage) Start(runners ...Runner) {
	for _, runner := range runners {
		Start(s, runner)
	}
}

// Settle is Start, and then waits until every message has settled.
func (s *Stage) Settle(runners ...Runner) {
	s.Start(runners...)
	Await(s, s.DB, 0, `SELECT count(*) FROM amends.outbox`)
}
