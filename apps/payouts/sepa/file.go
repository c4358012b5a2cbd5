package sepa

import (
	"bufio"
	"fmt"
	"io"
	"iter"
	"strings"
	"time"
)

// notProvided is what SEPA puts in place of an id that is missing.
const notProvided = "NOTPROVIDED"

// A Party is an account and its holder. The BIC may be empty.
type Party struct{ Name, IBAN, BIC string }

// A Header is all that a file says besides its transfers.
type Header struct {
	// MsgID also serves as the id of the file's one block of payments.
	MsgID         string
	Created       time.Time
	ExecutionDate string
	Debtor        Party
	Count         int64
	Total         Cents
}

// A Transfer is one payment.
type Transfer struct {
	EndToEndID string
	Amount     Cents
	Creditor   Party
	Reference  string
}

// A file that is written again after an upgrade must have the same bytes, so a
// change to these needs the old ones kept for batches that are already sealed.
const (
	opening = `<?xml version="1.0" encoding="UTF-8"?>
<Document xmlns="urn:iso:std:iso:20022:tech:xsd:pain.001.001.09">
<CstmrCdtTrfInitn>
  <GrpHdr>
    <MsgId>%[1]s</MsgId>
    <CreDtTm>%[2]s</CreDtTm>
    <NbOfTxs>%[3]d</NbOfTxs>
    <CtrlSum>%[4]s</CtrlSum>
    <InitgPty><Nm>%[5]s</Nm></InitgPty>
  </GrpHdr>
  <PmtInf>
    <PmtInfId>%[1]s</PmtInfId>
    <PmtMtd>TRF</PmtMtd>
    <NbOfTxs>%[3]d</NbOfTxs>
    <CtrlSum>%[4]s</CtrlSum>
    <PmtTpInf><SvcLvl><Cd>SEPA</Cd></SvcLvl></PmtTpInf>
    <ReqdExctnDt><Dt>%[6]s</Dt></ReqdExctnDt>
    <Dbtr><Nm>%[5]s</Nm></Dbtr>
    <DbtrAcct><Id><IBAN>%[7]s</IBAN></Id></DbtrAcct>
    <DbtrAgt><FinInstnId>%[8]s</FinInstnId></DbtrAgt>
    <ChrgBr>SLEV</ChrgBr>
`
	transfer = `    <CdtTrfTxInf>
      <PmtId><EndToEndId>%s</EndToEndId></PmtId>
      <Amt><InstdAmt Ccy="EUR">%s</InstdAmt></Amt>%s
      <Cdtr><Nm>%s</Nm></Cdtr>
      <CdtrAcct><Id><IBAN>%s</IBAN></Id></CdtrAcct>%s
    </CdtTrfTxInf>
`
	closing = `  </PmtInf>
</CstmrCdtTrfInitn>
</Document>
`
)

// Write streams a pain.001.001.09 file. The same arguments give the same bytes.
// It fails if the transfers do not add up to the header.
//
// Nothing is escaped, since some banks refuse even that. The SEPA characters
// need none, and any other is an error.
func Write(to io.Writer, h Header, transfers iter.Seq2[Transfer, error]) error {
	if err := checkText(h.MsgID, h.ExecutionDate, h.Debtor.Name, h.Debtor.IBAN, h.Debtor.BIC); err != nil {
		return err
	}
	agent := "<Othr><Id>" + notProvided + "</Id></Othr>"
	if h.Debtor.BIC != "" {
		agent = "<BICFI>" + h.Debtor.BIC + "</BICFI>"
	}
	w := bufio.NewWriterSize(to, 256<<10) // It remembers an error, and Flush returns it.
	fmt.Fprintf(w, opening, h.MsgID, h.Created.UTC().Format(time.RFC3339), h.Count, h.Total, h.Debtor.Name, h.ExecutionDate, h.Debtor.IBAN, agent)

	var count int64
	var total Cents
	for t, err := range transfers {
		if err == nil {
			err = t.write(w)
		}
		if err != nil {
			return err
		}
		count, total = count+1, total+t.Amount
	}
	if count != h.Count || total != h.Total {
		return fmt.Errorf("found %d payments of %s in all, where %d of %s were counted", count, total, h.Count, h.Total)
	}
	fmt.Fprint(w, closing)
	return w.Flush()
}

func (t Transfer) write(w io.Writer) error {
	if err := checkText(t.EndToEndID, t.Creditor.Name, t.Creditor.IBAN, t.Creditor.BIC, t.Reference); err != nil {
		return err
	}
	_, err := fmt.Fprintf(w, transfer, t.EndToEndID, t.Amount,
		optional("<CdtrAgt><FinInstnId><BICFI>", t.Creditor.BIC, "</BICFI></FinInstnId></CdtrAgt>"),
		t.Creditor.Name, t.Creditor.IBAN,
		optional("<RmtInf><Ustrd>", t.Reference, "</Ustrd></RmtInf>"))
	return err
}

func optional(before, text, after string) string {
	if text == "" {
		return ""
	}
	return "\n      " + before + text + after
}

func checkText(texts ...string) error {
	for _, text := range texts {
		if strings.ContainsFunc(text, illegal) {
			return fmt.Errorf("%q is not in the SEPA character set", text)
		}
	}
	return nil
}
