package payouts

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/amends/amends/apps/payouts/folder"
	"github.com/amends/amends/apps/payouts/sepa"
	"github.com/amends/amends/message"
)

// A milestone is a point in an export at which a crash leaves something new behind.
type milestone string

const (
	sealed     milestone = "sealed"
	counted    milestone = "counted"
	writing    milestone = "writing"
	written    milestone = "written"
	recorded   milestone = "recorded"
	marked     milestone = "marked"
	handedOver milestone = "handed-over"
	finished   milestone = "finished"
)

// An exporter turns a batch into its file. Each step starts from what the batch's
// row and the folder say, and is safe to repeat, so any number of exporters can
// work on a batch at once, and die at any point.
type exporter struct {
	service *service
	dir     string
	// onMilestone is called at each milestone. Only tests use it.
	onMilestone func(milestone)
}

var errNotDue = errors.New("the batch is not due yet; payouts batches close cuts it off early")

// export takes a batch as far as it can go: to exported, empty or held.
func (x exporter) export(ctx context.Context, id string) (status, error) {
	if err := x.service.inTx(ctx, func(tx message.Tx) error { return sealIfDue(ctx, tx, id) }); err != nil {
		return "", err
	}
	x.onMilestone(sealed)
	for {
		b, overdue, err := x.loadSealed(ctx, id)
		switch {
		case err != nil:
			return "", err
		case b.Status == exported:
			if err := x.file(b).Sweep(); err != nil {
				x.service.log.WarnContext(ctx, "temporary files are left over", "batch", id, "error", err)
			}
			return b.Status, nil
		case b.Status == held:
			// Another exporter may have held it at midnight, just as this one handed it over.
			if state, err := x.file(b).State(b.Draft); err != nil || state != folder.HandedOver {
				return held, err
			}
		case b.Status != exporting:
			return b.Status, nil
		}
		if err := x.step(ctx, b, overdue); err != nil {
			return "", err
		}
	}
}

func sealIfDue(ctx context.Context, tx message.Tx, id string) error {
	b, err := lockBatch(ctx, tx, exclusiveLock, id)
	if err != nil || b.Status != pending {
		return err
	}
	var due bool
	if err := tx.QueryRowContext(ctx, `SELECT $1 <= statement_timestamp()`, b.DueTime).Scan(&due); err != nil {
		return err
	}
	if !due {
		return errNotDue
	}
	return seal(ctx, tx, b)
}

// loadSealed returns a sealed batch, and whether it needs a release to go out today.
func (x exporter) loadSealed(ctx context.Context, id string) (b batch, overdue bool, err error) {
	err = x.service.inTx(ctx, func(tx message.Tx) (err error) {
		if b, err = loadBatch(ctx, tx, id); err != nil {
			return err
		}
		a, now, err := loadAccount(ctx, tx, b.Bank, b.Merchant)
		overdue = err == nil && !b.Released && b.ExecutionDate < a.calendar.Date(now)
		return err
	})
	return b, overdue, err
}

func (x exporter) file(b batch) folder.File { return folder.File(filepath.Join(x.dir, b.File)) }

func (x exporter) step(ctx context.Context, b batch, overdue bool) error {
	state, err := x.file(b).State(b.Draft)
	if err != nil {
		return err
	}
	found, err := x.readMarker(b.ID)
	switch {
	case err != nil:
		return err
	case state == folder.HandedOver:
		return x.report(finished, x.finish(ctx, b))
	case b.blockedBy(found, state):
		return x.holdForMarker(ctx, b, *found)
	case !b.Counted:
		return x.report(counted, x.count(ctx, b))
	case overdue:
		return x.hold(ctx, b)
	case state == folder.Unknown:
		return x.report(recorded, x.draft(ctx, b))
	case found == nil || found.Draft != b.Draft:
		return x.report(marked, x.mark(b, found))
	}
	// Whoever wrote the marker may have died before it was synced.
	if err := x.file(b).Sync(); err != nil {
		return err
	}
	return x.report(handedOver, x.file(b).HandOver(b.Draft))
}

// report tells onMilestone of a step, unless the step failed.
func (x exporter) report(m milestone, err error) error {
	if err == nil {
		x.onMilestone(m)
	}
	return err
}

// update runs a statement in its own transaction, and reports whether it changed a row.
func (x exporter) update(ctx context.Context, statement string, args ...any) (done bool, err error) {
	err = x.service.inTx(ctx, func(tx message.Tx) (err error) {
		done, err = changed(ctx, tx, statement, args...)
		return err
	})
	return done, err
}

// count records the totals, which come first in the file.
func (x exporter) count(ctx context.Context, b batch) error {
	err := x.service.inTx(ctx, func(tx message.Tx) (err error) {
		b.Payments, b.Total, err = countPayments(ctx, tx, b.ID)
		return err
	})
	if err != nil {
		return err
	}
	if b.Payments == 0 {
		_, err = x.update(ctx, `
			UPDATE payout_batch SET payments = 0, status = 'empty', msg_id = '', problem = ''
			WHERE id = $1 AND status = 'exporting' AND payments IS NULL`, b.ID)
	} else {
		_, err = x.update(ctx, `
			UPDATE payout_batch SET payments = $2, total_cents = $3
			WHERE id = $1 AND status = 'exporting' AND payments IS NULL`, b.ID, b.Payments, int64(b.Total))
	}
	return err
}

func (x exporter) hold(ctx context.Context, b batch) error {
	done, err := x.update(ctx, `
		UPDATE payout_batch SET status = 'held', problem = ''
		WHERE id = $1 AND status = 'exporting' AND NOT released AND execution_date = $2`, b.ID, b.ExecutionDate)
	if done && err == nil {
		x.service.log.WarnContext(ctx, "a file is held, as its execution date has passed; payouts batches release lets it go",
			"batch", b.ID, "execution_date", b.ExecutionDate)
	}
	return err
}

// draft writes the file under a temporary name, and records that as the one to
// hand over, unless another exporter's was recorded first.
func (x exporter) draft(ctx context.Context, b batch) error {
	header := sepa.Header{
		MsgID: b.MsgID, Created: *b.SealTime, ExecutionDate: string(b.ExecutionDate), Count: b.Payments, Total: b.Total,
		Debtor: sepa.Party{Name: b.DebtorName, IBAN: b.DebtorIBAN, BIC: b.DebtorBIC},
	}
	draft, sum, err := x.file(b).Write(func(w io.Writer) error {
		x.onMilestone(writing)
		return x.service.inTx(ctx, func(tx message.Tx) error { return sepa.Write(w, header, transfers(ctx, tx, b.ID)) })
	})
	if err != nil {
		return fmt.Errorf("writing the file into AMENDS_PAYOUTS_DIR: %w", err)
	}
	x.onMilestone(written)
	if b.SHA256 != "" && sum != b.SHA256 {
		x.file(b).Discard(draft)
		return fmt.Errorf("the file now has SHA-256 %s, not %s, and the bank may have the first; its rows were changed after the seal", sum, b.SHA256)
	}
	// After an error the update may still have committed, so the draft stays.
	won, err := x.update(ctx, `
		UPDATE payout_batch SET draft = $2, sha256 = $3
		WHERE id = $1 AND status = 'exporting' AND draft = $4 AND execution_date = $5`, b.ID, draft, sum, b.Draft, b.ExecutionDate)
	switch {
	case err != nil:
	case !won:
		x.file(b).Discard(draft)
	case b.Draft != "":
		x.service.log.WarnContext(ctx, "a file left no trace in the folder and may have been handed over; it goes again, with the same name and bytes",
			"batch", b.ID, "file", b.File)
	}
	return err
}

// finish marks the batch, and so its payments, exported together with the event.
// It does so for a held one too, since the file has gone.
func (x exporter) finish(ctx context.Context, b batch) error {
	if err := x.file(b).Sync(); err != nil {
		return err
	}
	return x.service.inTx(ctx, func(tx message.Tx) error {
		first, err := x.service.recordExport(ctx, tx, b.bankFile())
		if first && err == nil {
			x.service.log.InfoContext(ctx, "handed a file over", "batch", b.ID, "file", b.File, "payments", b.Payments, "total", b.Total)
		}
		return err
	})
}

// recordExport reports whether the batch was not exported before.
func (svc *service) recordExport(ctx context.Context, tx message.Tx, f bankFile) (first bool, err error) {
	first, err = changed(ctx, tx, `UPDATE payout_batch SET status = 'exported', problem = '' WHERE id = $1 AND status <> 'exported'`, f.Batch)
	if !first {
		return false, err
	}
	event := bankFileGenerated.New(f)
	if _, err := svc.client.Outbox.Publish(ctx, tx, event); err != nil {
		return false, err
	}
	return true, svc.client.Sagas.Deliver(ctx, tx, event)
}
