package orm

import (
	"context"
	"errors"
	"testing"

	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/pgdialect"

	"github.com/amends/amends/message"
	"github.com/amends/amends/saga"
	"github.com/amends/amends/test/harness"
)

func TestEveryCallJoinsABunTransaction(t *testing.T) {
	pool, _ := harness.Database(t)
	client := newClient(t, pool)
	paid := message.Define[string, message.None]("Paid")
	invoice, err := saga.Register(t.Context(), client.Sagas, saga.Machine[string]{
		Name: "invoice", Events: []saga.Event{saga.Correlate(paid, func(key string) string { return key })},
		States: []saga.State[string]{
			{Name: "open", On: []saga.Transition[string]{saga.On[string](paid, nil).To("closed"), saga.OnCancel[string](nil).To("closed")}},
			{Name: "closed", Status: saga.Completed},
		},
	})
	harness.Must(t, err)

	db := bun.NewDB(pool, pgdialect.New())
	for written, outcome := range []error{errors.New("changed my mind"), nil} {
		err := db.RunInTx(t.Context(), nil, func(ctx context.Context, tx bun.Tx) error {
			id, sendErr := client.Send(ctx, tx, "hotel", book.New("why?"))
			_, publishErr := client.Publish(ctx, &tx, book.New("suite"))
			_, startErr := invoice.Start(ctx, tx, "invoice-1", "")
			harness.Must(t, errors.Join(sendErr, publishErr, startErr,
				client.Revoke(ctx, tx, id),
				client.Sagas.Deliver(ctx, tx, paid.New("invoice-1")),
				client.Sagas.Cancel(ctx, tx, "invoice", "invoice-1", "a mistake")))
			return outcome
		})
		if !errors.Is(err, outcome) {
			t.Fatal(err)
		}
		harness.Expect(t, pool, 2*written, `SELECT count(*) FROM amends.outbox`)
		harness.Expect(t, pool, written, `SELECT count(*) FROM amends.sagas`)
	}
}
