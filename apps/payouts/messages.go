package payouts

import (
	"encoding/json"
	"time"

	"github.com/amends/amends/apps/payouts/calendar"
	"github.com/amends/amends/apps/payouts/sepa"
	"github.com/amends/amends/message"
)

// consumer is the name that senders declare.
const consumer = "payouts"

var (
	// Requests stay raw, so that one parser judges them and those over HTTP, and
	// a bad one is rejected at once where it would otherwise fail to decode.
	requestPayment = message.Define[json.RawMessage, receipt]("RequestPayment")
	cancelPayment  = message.Define[json.RawMessage, cancelAnswer]("CancelPayment")

	paymentAccepted   = message.Define[receipt, message.None]("PaymentAccepted")
	paymentCancelled  = message.Define[cancelAnswer, message.None]("PaymentCancelled")
	bankFileGenerated = message.Define[bankFile, message.None]("BankFileGenerated")

	// These pass between a batch's saga and the rest of this program.
	generateBankFile = message.Define[batchRef, exportReport]("GenerateBankFile")
	batchClosed      = message.Define[batchRef, message.None]("BatchClosed")
	batchReleased    = message.Define[batchRef, message.None]("BatchReleased")
)

// A status is how a batch or a payment stands, or what a request was answered.
type status string

const (
	// A payment that is not cancelled has its batch's status.
	pending   status = "pending"
	exporting status = "exporting"
	held      status = "held"
	exported  status = "exported"
	empty     status = "empty"

	accepted   status = "accepted"
	cancelled  status = "cancelled"
	tooLate    status = "too_late"
	remembered status = "remembered"
)

// A receipt says where a payment is, and what the bank gets.
type receipt struct {
	ID           string        `json:"id" db:"payment_id"`
	Status       status        `json:"status"`
	Batch        string        `json:"batch"`
	BusinessDate calendar.Date `json:"business_date" db:"business_date"`
	Cutoff       time.Time     `json:"cutoff"`
	// Late says where it went because its own batch was sealed, if it was.
	Late       latePolicy `json:"late,omitempty"`
	Amount     sepa.Cents `json:"amount" db:"cents"`
	Name       string     `json:"name"`
	IBAN       string     `json:"iban"`
	BIC        string     `json:"bic,omitempty"`
	Reference  string     `json:"reference,omitempty"`
	EndToEndID string     `json:"end_to_end_id" db:"end_to_end_id"`
}

// A cancelAnswer is what came of a cancellation.
type cancelAnswer struct {
	ID         string `json:"id"`
	Status     status `json:"status"`
	Batch      string `json:"batch,omitempty"`
	EndToEndID string `json:"end_to_end_id,omitempty"`
	recall
}

// A recall is what a bank needs, besides the end-to-end id, to find a payment.
type recall struct {
	MsgID         string        `json:"msg_id,omitempty"`
	PaymentInfoID string        `json:"payment_info_id,omitempty"`
	ExecutionDate calendar.Date `json:"execution_date,omitempty"`
	File          string        `json:"file,omitempty"`
}

// A bankFile is a file that has been handed over.
type bankFile struct {
	Batch string `json:"batch"`
	recall
	SHA256   string `json:"sha256"`
	Payments int64  `json:"payments"`
	Total    string `json:"total"`
}

type batchRef struct {
	Batch string `json:"batch"`
}

// An exportReport says how far one GenerateBankFile got.
type exportReport struct {
	Status  status `json:"status"`
	Problem string `json:"problem,omitempty"`
}
