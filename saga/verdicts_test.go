package saga_test

import (
	"context"
	"testing"
	"time"

	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/saga"
	"github.com/amends/amends/test/harness"
)

func TestASagaWaitsForNeitherLockedInstancesNorAnotherTypesVerdicts(t *testing.T) {
	p := newPair(t, outbox.Consumer{})
	out := outbox.New(p.db, p.Net, outbox.Config{Logger: testenv.Logger(t), HandlerTimeout: time.Hour})
	blocked, unblock := context.WithCancel(t.Context())
	defer unblock()
	harness.Must(t, outbox.OnRejected(out, paid, func(context.Context, message.Tx, outbox.Rejected[order]) error {
		<-blocked.Done()
		return nil
	}))
	p.site = p.replica(saga.Config{Outbox: out})
	checkout := p.site.serve(steps(reserveStep()))
	harness.Start(t, out)
	p.Resend()
	harness.Exec(t, p.db, `
		INSERT INTO amends.outbox (consumer, type, payload, state) SELECT 'shop', 'Paid', '{}', 'rejected' FROM generate_series(1, 64)`)
	// There are more locked instances than the listener runs at once.
	p.start(checkout, "a", "b", "c", "d", "e", "f", "g", "h", "i", "j")
	harness.Await(t, p.db, 10, `SELECT count(*) FROM amends.outbox WHERE listener = '@saga'`)
	holder := harness.Begin(t, p.db)
	_, err := holder.ExecContext(t.Context(), `SELECT FROM amends.sagas FOR UPDATE`)
	harness.Must(t, err)
	p.stock(nil)
	harness.Await(t, p.db, 10, `SELECT count(*) FROM amends.outbox WHERE state = 'applied'`)

	p.start(checkout, "free")

	p.reaches("free", saga.Completed)
	harness.Must(t, holder.Commit())
	harness.Await(t, p.db, 11, `SELECT count(*) FROM amends.sagas WHERE status = 'completed'`)
	harness.Expect(t, p.db, 0, `SELECT sum(failures) FROM amends.history`)
}
