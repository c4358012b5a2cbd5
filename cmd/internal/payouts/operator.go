package payouts

import (
	"context"
	"fmt"

	"github.com/amends/amends/message"
)

// closeBatch seals a batch now, even if no server is running, and tells its saga.
func (o *office) closeBatch(ctx context.Context, tx message.Tx, id string) error {
	b, err := lockBatch(ctx, tx, takeLock, id)
	if err != nil || b.Status != pending {
		return err
	}
	if err := seal(ctx, tx, b); err != nil {
		return err
	}
	return o.engine.Deliver(ctx, tx, batchClosed.New(batchRef{id}))
}

// releaseBatch lets a held batch go, with its past execution date or a new one.
func (o *office) releaseBatch(ctx context.Context, tx message.Tx, id string, redate bool) error {
	// The row's lock keeps an exporter from recording a draft meanwhile.
	if _, err := tx.ExecContext(ctx, `SELECT FROM payout_batch WHERE id = $1 FOR NO KEY UPDATE`, id); err != nil {
		return err
	}
	b, err := loadBatch(ctx, tx, id)
	switch {
	case err != nil:
		return err
	case b.Status != held:
		return fmt.Errorf("batch %s is %s; only one that is held can be released", id, b.Status)
	case redate && b.SHA256 != "":
		return fmt.Errorf("the file of batch %s has been written and may have been handed over, so it keeps its date; release it without --redate", id)
	case redate:
		a, now, err := loadAccount(ctx, tx, b.Bank, b.Merchant)
		if err != nil {
			return err
		}
		if b.ExecutionDate = a.calendar.BusinessDay(a.calendar.Date(now)); !now.Before(a.calendar.Cutoff(b.ExecutionDate)) {
			b.ExecutionDate = a.calendar.BusinessDay(b.ExecutionDate.Next())
		}
	}
	_, err = tx.ExecContext(ctx, `UPDATE payout_batch SET status = 'exporting', execution_date = $2, released = $3 WHERE id = $1`,
		id, b.ExecutionDate, !redate)
	if err != nil {
		return err
	}
	return o.engine.Deliver(ctx, tx, batchReleased.New(batchRef{id}))
}
