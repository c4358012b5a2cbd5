package compat

import (
	"encoding/xml"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/test/harness"
)

// Two business days, which will always be ahead and behind.
const (
	openDay, openBatch = "2200-06-03", "B1.M1.EUR.2200-06-03.1"
	heldDay, heldBatch = "2020-06-02", "B1.M1.EUR.2020-06-02.1"

	batchStates = `
		SELECT string_agg(concat_ws(' ', b.status, s.status), ', ' ORDER BY b.id)
		FROM payout_batch b JOIN amends.sagas s ON s.key = b.id`
	heldAndOpen = "held running, pending running"
)

func TestAReleasesPayoutsAreFinished(t *testing.T) { forEachRelease(t, recordPayouts, finishPayouts) }

func newOffice(t *testing.T) (office *site, folder string) {
	folder = t.TempDir()
	return newSite(t, testenv.Redis(t), "AMENDS_PAYOUTS_DIR="+folder, "AMENDS_RESEND_AFTER=500ms"), folder
}

func (s service) pay(id, amount, day string, status int) string {
	s.t.Helper()
	return s.post("/payments", "", fmt.Sprintf(`{"id":%q,"bank":"B1","merchant":"M1","currency":"EUR","amount":%q,
		"name":"Würth","iban":"NL91ABNA0417164300","reference":"Invoice 7","time":"%sT09:00:00Z"}`, id, amount, day), status)
}

func recordPayouts(t *testing.T, r release) {
	office, _ := newOffice(t)
	office.run("payouts account set B1 M1 --name Nord --iban DE89370400440532013000 --cutoff 16:00 --zone Europe/Berlin")
	server := office.start("payouts", "serve")
	server.pay("overdue", "0.01", heldDay, 202)
	server.pay("kept", "0.02", openDay, 202)
	server.pay("cancelled", "0.04", openDay, 202)
	server.post("/payments/cancelled/cancel", "", "", 200)
	server.post("/payments/forestalled/cancel", "", "", 200)
	harness.Await(t, office.db, 1, `SELECT count(*) FROM amends.sagas WHERE state = 'held'`)
	server.stop()
	r.write(t, "payouts.sql", office.dump())
}

func finishPayouts(t *testing.T, r release) {
	office, folder := newOffice(t)
	office.restore(r.read(t, "payouts.sql"))
	harness.Expect(t, office.db, heldAndOpen, batchStates)
	office.purge()

	server := office.start("payouts", "serve")
	server.pay("kept", "0.02", openDay, 202) // a repeat
	server.pay("kept", "0.03", openDay, 409)
	server.pay("forestalled", "0.08", openDay, 202)
	server.pay("new", "0.16", openDay, 202)
	office.run("payouts batches close "+openBatch, "payouts batches release "+heldBatch)
	harness.Await(t, office.db, "exported completed, exported completed", batchStates)

	want := []bankFile{{heldDay, "0.01", []string{"overdue"}}, {openDay, "0.18", []string{"kept", "new"}}}
	if got := readBankFiles(t, folder); !reflect.DeepEqual(got, want) {
		t.Errorf("the bank gets %+v, want %+v", got, want)
	}
}

type bankFile struct {
	Day      string   `xml:"CstmrCdtTrfInitn>PmtInf>ReqdExctnDt>Dt"`
	Total    string   `xml:"CstmrCdtTrfInitn>GrpHdr>CtrlSum"`
	Payments []string `xml:"CstmrCdtTrfInitn>PmtInf>CdtTrfTxInf>PmtId>EndToEndId"`
}

func readBankFiles(t *testing.T, folder string) (files []bankFile) {
	entries, err := os.ReadDir(folder)
	harness.Must(t, err)
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), ".xml") {
			continue
		}
		text, err := os.ReadFile(filepath.Join(folder, entry.Name()))
		harness.Must(t, err)
		var file bankFile
		harness.Must(t, xml.Unmarshal(text, &file))
		files = append(files, file)
	}
	return files
}
