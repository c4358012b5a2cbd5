package saga_test

import (
	"testing"
	"time"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/saga"
	"github.com/amends/amends/test/harness"
)

// The consumer's handlers wait at a gate, so nothing in its backlog is ever answered.
func TestAStepThatTimesOutBehindABacklogIsCompensatedBeforeIt(t *testing.T) {
	p := newPair(t, outbox.Consumer{ResendAfter: 5 * time.Second})
	p.Pair()
	g := harness.NewGate(t)
	p.stock(func(string, inbox.Message[order]) error {
		g.Pass()
		return nil
	})
	defer g.Open()
	harness.Exec(t, p.db, `SELECT count(amends.send('shop', 'Reserve', '{"ID":"backlog"}')) FROM generate_series(1, 10000)`)
	slow := reserveStep()
	slow.Timeout = 500 * time.Millisecond
	checkout := p.serve(steps(undoable("note"), slow))
	g.Await(t, 1)

	start := time.Now()
	p.start(checkout, "a")

	done := p.reaches("a", saga.Compensated)
	t.Log("compensated after", time.Since(start))
	expect(t, "reason", done.Reason, "reserve timed out")
	p.did("a", "note unnote")
	harness.Expect(t, p.db, 0, `SELECT count(*) FROM amends.history WHERE verdict = 'applied'`)
}
