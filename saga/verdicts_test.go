package saga_test

import (
	"context"
	"testing"
	"time"

	"github.com/amends/amends/internal/rig"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/saga"
)

func TestASagaWaitsForNeitherLockedInstancesNorAnotherTypesVerdicts(t *testing.T) {
	p := newPair(t, outbox.Consumer{})
	out := outbox.New(p.db, p.Net, outbox.Config{Logger: testenv.Logger(t), HandlerTimeout: time.Hour})
	blocked, unblock := context.WithCancel(t.Context())
	defer unblock()
	rig.Must(t, outbox.OnRejected(out, paid, func(context.Context, message.Tx, outbox.Rejected[order]) error {
		<-blocked.Done()
		return nil
	}))
	p.site = p.replica(saga.Config{Outbox: out})
	checkout := p.site.serve(steps(reserveStep()))
	rig.Start(t, out)
	p.Resend()
	rig.Exec(t, p.db, `
		INSERT INTO amends.outbox (consumer, type, payload, state) SELECT 'shop', 'Paid', '{}', 'rejected' FROM generate_series(1, 64)`)
	// There are more locked instances than the listener runs at once.
	p.start(checkout, "a", "b", "c", "d", "e", "f", "g", "h", "i", "j")
	rig.Await(t, p.db, 10, `SELECT count(*) FROM amends.outbox WHERE listener = '@saga'`)
	holder := rig.Begin(t, p.db)
	_, err := holder.ExecContext(t.Context(), `SELECT FROM amends.sagas FOR UPDATE`)
	rig.Must(t, err)
	p.stock(nil)
	rig.Await(t, p.db, 10, `SELECT count(*) FROM amends.outbox WHERE state = 'applied'`)

	p.start(checkout, "free")

	p.reaches("free", saga.Completed)
	rig.Must(t, holder.Commit())
	rig.Await(t, p.db, 11, `SELECT count(*) FROM amends.sagas WHERE status = 'completed'`)
	rig.Expect(t, p.db, 0, `SELECT sum(failures) FROM amends.history`)
}
