package reserve

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/amends/amends/apps/shop/sale"
	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/outbox"
	"github.com/amends/amends/tables"
)

var (
	// errInDoubt marks a commit that got no answer, and so may have happened.
	errInDoubt = errors.New("the order may or may not have been placed")
	errLocked  = errors.New("another transaction holds the product's stock")
)

// limits make a transaction give up its turn when a lock is slow to come, and
// give up its products if this process freezes. Its plans are made once, and use
// the indexes however small the tables are by then.
const limits = `SET LOCAL lock_timeout = '250ms'; SET LOCAL idle_in_transaction_session_timeout = '5s';
	SET LOCAL plan_cache_mode = force_generic_plan; SET LOCAL enable_seqscan = off; SET LOCAL jit = off`

func (d *OrderBatcher) begin(ctx context.Context) (*pg.PlainTx, error) {
	if err := d.statements.PrepareWaiting(ctx); err != nil {
		return nil, fmt.Errorf("%w: %w", pg.ErrUnreachable, err)
	}
	tx, err := d.pool.Start(ctx, limits)
	if err != nil {
		return nil, fmt.Errorf("starting the order's transaction: %w", err)
	}
	return tx, nil
}

// commit answers a batch in tx, and ends it. The answers stand only if it
// returns nil. Unless it is to wait, a locked product's tickets get errLocked.
func (d *OrderBatcher) commit(ctx context.Context, transaction *pg.PlainTx, batch []*ticket, wait bool) error {
	defer transaction.Rollback()
	tx := transaction.SQL.Tx

	// Products come before keys, so that whoever holds a key waits for no product.
	products := make([]string, len(batch))
	for i, t := range batch {
		products[i] = t.order.Product
	}
	stock, err := tables.LockStock(ctx, d.statements.Prepared(tx), products, wait)
	if err != nil {
		return err
	}
	var free []*ticket
	for _, t := range batch {
		if stock[t.order.Product] == tables.Locked {
			t.err = errLocked
			continue
		}
		free, t.err = append(free, t), nil
	}
	if err := d.onceEach(ctx, tx, free, func(fresh []*ticket) error { return d.reserve(ctx, tx, fresh, stock) }); err != nil {
		return err
	}

	// A repeated answer or a refusal rests on rows that other transactions wrote.
	if err := transaction.ConfirmReads(ctx); err != nil {
		return err
	}
	err = transaction.Commit()
	if errors.Is(err, pg.ErrInDoubt) {
		return fmt.Errorf("%w: %w", errInDoubt, err)
	}
	return err
}

// reserve answers orders in turn from the locked stock. For each that it places,
// it deducts the amount and sends the message.
func (d *OrderBatcher) reserve(ctx context.Context, tx *sql.Tx, batch []*ticket, stock map[string]int64) error {
	var (
		accepted  []*ticket
		envelopes []outbox.Envelope
		taken     = map[string]int64{}
	)
	for _, t := range batch {
		switch amount, known := stock[t.order.Product]; {
		case !known:
			t.answer = answer{outcome: unknownProduct}
		case amount-taken[t.order.Product] < t.order.Amount:
			t.answer = answer{outcome: tooLittleStock}
		default:
			taken[t.order.Product] += t.order.Amount
			accepted = append(accepted, t)
			envelopes = append(envelopes, outbox.Envelope{
				Consumer: sale.Consumer, Message: sale.Message.New(t.order),
				Options: []outbox.Option{t.origin, outbox.Deadline(t.deadline)},
			})
		}
	}
	if len(accepted) == 0 {
		return nil
	}
	if err := tables.DeductStock(ctx, d.statements.Prepared(tx), taken); err != nil {
		return err
	}
	ids, err := d.out.SendMany(ctx, tx, envelopes)
	for i, id := range ids {
		accepted[i].answer = answer{outcome: placed, id: id}
	}
	return err
}
