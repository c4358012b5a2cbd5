package payouts

import (
	"context"
	"fmt"

	"github.com/amends/amends/message"
)

// closeBatch seals a batch now, even if no server is running, and tells its saga.
func (svc *service) closeBatch(ctx context.Context, tx message.Tx, id string) error {
	b, err := lockBatch(ctx, tx, exclusiveLock, id)
	if err != nil || b.Status != pending {
		return err
	}
	if err := seal(ctx, tx, b); err != nil {
		return err
	}
	return svc.client.Sagas.Deliver(ctx, tx, batchClosed.New(batchRef{id}))
}

// lockHeldBatch returns a batch that is held. The row's lock keeps an exporter
// from recording a draft meanwhile.
func lockHeldBatch(ctx context.Context, tx message.Tx, id string) (batch, error) {
	if _, err := tx.ExecContext(ctx, `SELECT FROM payout_batch WHERE id = $1 FOR NO KEY UPDATE`, id); err != nil {
		return batch{}, err
	}
	b, err := loadBatch(ctx, tx, id)
	if err == nil && b.Status != held {
		err = fmt.Errorf("batch %s is %s, not held", id, b.Status)
	}
	return b, err
}

// releaseOptions are the flags of batches release.
type releaseOptions struct {
	Redate bool `help:"Move the execution date to the next business day whose cut-off is still ahead."`
	Force  bool `help:"Write a file although an earlier one may have gone out. If the bank has that one, everyone may be paid twice."`
}

// releaseBatch lets a held batch go, with its execution date or a new one.
func (svc *service) releaseBatch(ctx context.Context, tx message.Tx, id string, options releaseOptions) error {
	b, err := lockHeldBatch(ctx, tx, id)
	switch {
	case err != nil:
		return err
	case b.EarlierFile != nil && !b.Forced && !options.Force:
		return fmt.Errorf("batch %s is held because %s; if the bank has that file, run payouts batches confirm, and if not, release it with --force",
			id, b.EarlierFile.problem())
	case options.Redate && b.SHA256 != "":
		return fmt.Errorf("the file of batch %s has been written and may have been handed over, so it keeps its date; release it without --redate", id)
	case options.Redate:
		a, now, err := loadAccount(ctx, tx, b.Bank, b.Merchant)
		if err != nil {
			return err
		}
		b.ExecutionDate = a.calendar.BusinessDay(a.calendar.Date(now))
		if !now.Before(a.calendar.Cutoff(b.ExecutionDate)) {
			b.ExecutionDate = a.calendar.BusinessDay(b.ExecutionDate.Next())
		}
	}
	_, err = tx.ExecContext(ctx, `
		UPDATE payout_batch SET status = 'exporting', execution_date = $2, released = $3, forced = earlier_file IS NOT NULL, problem = ''
		WHERE id = $1`,
		id, b.ExecutionDate, !options.Redate)
	if err != nil {
		return err
	}
	return svc.client.Sagas.Deliver(ctx, tx, batchReleased.New(batchRef{id}))
}

// confirmBatch records that the earlier file, which a batch is held for, has paid
// the batch. The row then describes that file, as a recall needs its MsgId.
func (svc *service) confirmBatch(ctx context.Context, tx message.Tx, id string) error {
	b, err := lockHeldBatch(ctx, tx, id)
	if err != nil {
		return err
	}
	earlier := b.EarlierFile
	if earlier == nil || earlier.Draft == unreadable {
		return fmt.Errorf("batch %s has no readable marker of an earlier file, so there is nothing to confirm", id)
	}
	payments, total, err := countPayments(ctx, tx, id)
	if err != nil {
		return err
	}
	if payments != earlier.Payments || total.String() != earlier.Total {
		return fmt.Errorf("batch %s (payments: %d, EUR %s) differs from the earlier file (payments: %d, EUR %s), so that file cannot stand for it",
			id, payments, total, earlier.Payments, earlier.Total)
	}
	_, err = tx.ExecContext(ctx, `
		UPDATE payout_batch SET msg_id = $2, execution_date = $3, draft = $4, sha256 = $5, payments = $6, total_cents = $7 WHERE id = $1`,
		id, earlier.MsgID, earlier.ExecutionDate, earlier.Draft, earlier.SHA256, payments, int64(total))
	if err != nil {
		return err
	}
	_, err = svc.recordExport(ctx, tx, earlier.bankFile)
	return err
}
