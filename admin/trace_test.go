package admin

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/amends/amends/inbox"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/test/harness"
)

func TestASlowTransactionalVerdictIsTracedAtTheEndOfItsHandler(t *testing.T) {
	t.Parallel()
	r := harness.New(t, outbox.Consumer{})
	in, out := r.Inbox(), r.Outbox()
	harness.Exec(t, r.Receiver, `CREATE TABLE handled (time timestamptz)`)
	harness.Must(t, inbox.Handle(in, sale, func(ctx context.Context, tx message.Tx, _ inbox.Message[int]) (message.None, error) {
		_, err := tx.ExecContext(ctx, `INSERT INTO handled SELECT clock_timestamp() FROM pg_sleep(0.3)`)
		return nil, err
	}))
	harness.Start(t, in)
	harness.Start(t, out)
	r.Resend()
	id := r.Send(out, sale.New(1))
	r.Drained()
	handled := harness.Value[time.Time](t, r.Receiver, `TABLE handled`)

	trace, err := New(r.Sender, Config{Peers: []Peer{{harness.Consumer, r.Receiver}}}).Trace(t.Context(), TraceQuery{ID: id.String()})
	harness.Must(t, err)
	var kinds []EventKind
	for _, e := range trace.Events {
		kinds = append(kinds, e.Kind)
	}
	if !slices.Equal(kinds, []EventKind{EventSent, EventApplied, EventSettled}) || trace.Events[1].Time.Before(handled) {
		t.Errorf("the handler ran at %s; got %+v", handled, trace.Events)
	}
}
