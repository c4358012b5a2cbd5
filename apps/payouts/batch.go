package payouts

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/base32"
	"errors"
	"fmt"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/amends/amends/apps/payouts/calendar"
	"github.com/amends/amends/apps/payouts/folder"
	"github.com/amends/amends/apps/payouts/sepa"
	"github.com/amends/amends/message"
)

// A batch is the payments that go into one file.
type batch struct {
	ID           string        `json:"batch"`
	Status       status        `json:"status"`
	Bank         string        `json:"bank"`
	Merchant     string        `json:"merchant"`
	BusinessDate calendar.Date `json:"business_date" db:"business_date"`
	Cutoff       time.Time     `json:"cutoff"`
	DueTime      time.Time     `json:"due_time" db:"due_time"`

	SealTime      *time.Time    `json:"seal_time,omitempty" db:"seal_time"`
	MsgID         string        `json:"msg_id,omitempty" db:"msg_id"`
	ExecutionDate calendar.Date `json:"execution_date,omitempty" db:"execution_date"`
	DebtorName    string        `json:"-" db:"debtor_name"`
	DebtorIBAN    string        `json:"-" db:"debtor_iban"`
	DebtorBIC     string        `json:"-" db:"debtor_bic"`

	Counted  bool         `json:"-"`
	Payments int64        `json:"payments"`
	Total    sepa.Cents   `json:"total" db:"total_cents"`
	Draft    folder.Draft `json:"-"`
	// File is a name that has the MsgId, so that no other database's file can have it.
	File     string `json:"file,omitempty"`
	SHA256   string `json:"sha256,omitempty"`
	Released bool   `json:"released,omitempty"`
	Problem  string `json:"problem,omitempty"`

	// EarlierFile is the marker that the batch was held for, if any. Forced says
	// that an operator has released the batch in spite of that marker.
	EarlierFile *marker `json:"earlier_file,omitempty" db:"earlier_file"`
	Forced      bool    `json:"forced,omitempty"`
}

var errNoBatch = errors.New("there is no such batch")

func batchID(a account, day calendar.Date, sequence int) string {
	return fmt.Sprintf("%s.%s.%s.%s.%d", a.bank, a.merchant, sepa.Euro, day, sequence)
}

func loadBatch(ctx context.Context, tx message.Tx, id string) (b batch, err error) {
	err = sqlx.GetContext(ctx, tx, &b, `
		SELECT id, status, bank, merchant, business_date, cutoff, due_time,
		       seal_time, msg_id, execution_date, debtor_name, debtor_iban, debtor_bic,
		       payments IS NOT NULL AS counted, coalesce(payments, 0) AS payments, total_cents, draft, sha256, released, problem,
		       earlier_file, forced, CASE WHEN msg_id = '' THEN '' ELSE id || '.' || msg_id || '.xml' END AS file
		FROM payout_batch WHERE id = $1`, id)
	if errors.Is(err, sql.ErrNoRows) {
		err = fmt.Errorf("%w as %.200q", errNoBatch, id)
	}
	return b, err
}

func (b batch) recall() recall {
	return recall{MsgID: b.MsgID, PaymentInfoID: b.MsgID, ExecutionDate: b.ExecutionDate, File: b.File}
}

func (b batch) bankFile() bankFile {
	return bankFile{Batch: b.ID, recall: b.recall(), SHA256: b.SHA256, Payments: b.Payments, Total: b.Total.String()}
}

// msgID is the same each time a restored database seals the batch, so that the
// bank can refuse a second file. It must never change between releases.
func msgID(source, batch string) string {
	sum := sha256.Sum256([]byte(source + " " + batch))
	return base32.StdEncoding.WithPadding(base32.NoPadding).EncodeToString(sum[:16])
}

// A transaction that changes a batch's payments takes the shared lock, and the seal
// takes the exclusive one. So each change either commits before the seal, or sees it.
//
// The lock is advisory because those are granted in order of arrival. A row's shared
// lock is not, and a steady stream of payments could keep the seal waiting for ever.
const (
	sharedLock    = `SELECT pg_advisory_xact_lock_shared(hashtextextended($1, 0))`
	exclusiveLock = `SELECT pg_advisory_xact_lock(hashtextextended($1, 0))`
)

// lockBatch returns a batch as it is once the lock is granted. That takes a
// second statement, since the first sees only what was there before its wait.
func lockBatch(ctx context.Context, tx message.Tx, lock, id string) (batch, error) {
	if _, err := tx.ExecContext(ctx, lock, "payout_batch "+id); err != nil {
		return batch{}, err
	}
	return loadBatch(ctx, tx, id)
}

// seal freezes a pending batch, whose lock the caller has taken, and all that its
// file will say.
func seal(ctx context.Context, tx message.Tx, b batch) error {
	a, now, err := loadAccount(ctx, tx, b.Bank, b.Merchant)
	if err != nil {
		return err
	}
	var source string
	if err := tx.QueryRowContext(ctx, `SELECT source FROM amends.identity`).Scan(&source); err != nil {
		return err
	}
	// The day may have been declared closed since the batch began.
	execution := a.calendar.BusinessDay(b.BusinessDate)
	_, err = tx.ExecContext(ctx, `
		UPDATE payout_batch
		SET status = 'exporting', seal_time = $2, msg_id = $3, execution_date = $4, debtor_name = $5, debtor_iban = $6, debtor_bic = $7
		WHERE id = $1 AND status = 'pending'`,
		b.ID, now, msgID(source, b.ID), execution, a.holder.Name, a.holder.IBAN, a.holder.BIC)
	return err
}

// changed runs a statement, and reports whether it changed a row.
func changed(ctx context.Context, tx message.Tx, statement string, args ...any) (bool, error) {
	result, err := tx.ExecContext(ctx, statement, args...)
	if err != nil {
		return false, err
	}
	n, err := result.RowsAffected()
	return n > 0, err
}
