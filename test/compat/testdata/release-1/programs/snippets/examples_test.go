package snippets

import (
	"context"
	"database/sql"
	"errors"
	"net/http"

	"github.com/amends/amends/amendshttp"
	"github.com/amends/amends/message"
	"github.com/amends/amends/redispub"
	"github.com/amends/amends/saga"
	"github.com/amends/amends/sql/payouts"
	"github.com/amends/amends/sql/reserve"
	"github.com/amends/amends/sql/sell"
	"github.com/amends/amends/tables"
)

// This only has to compile. It uses the names that only the examples in the
// packages' documentation show.
func _(ctx context.Context, db *sql.DB, tx *sql.Tx, transport *redispub.Transport, r *http.Request, instance saga.Instance) error {
	r.Header.Set(amendshttp.CorrelationHeader, message.CorrelationID(ctx))
	var _ saga.Action[string]
	var _ bool = instance.Status.Finished()
	channel := message.Channel{Name: "orders", Mode: message.Streams, Group: "sell"}
	_, locking := tables.LockStock(ctx, tx, []string{"kettle"}, true)
	_, listing := tables.ListProductStock(ctx, db)
	return errors.Join(locking, listing,
		tables.SetStock(ctx, db, "kettle", 5), tables.DeductStock(ctx, tx, map[string]int64{"kettle": 1}),
		reserve.Migrate(ctx, db), sell.Migrate(ctx, db), payouts.Migrate(ctx, db),
		transport.Publish(ctx, channel, [][]byte{[]byte("frame")}),
		transport.Subscribe(ctx, channel, message.Listener{Ready: func() {}, Frame: func([]byte) {}}))
}
