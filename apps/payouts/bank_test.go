package payouts

import (
	"bytes"
	"crypto/sha256"
	"encoding/xml"
	"fmt"
	"math/big"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/amends/amends/test/harness"
)

// This file plays the uploader and the bank. It shares no code with the writer.

// schemaVariable names a copy of ISO 20022's pain.001.001.09.xsd.
const schemaVariable = "AMENDS_TEST_PAIN_XSD"

type totals struct{ NbOfTxs, CtrlSum string }

// An upload is a file as the bank read it.
type upload struct {
	name  string
	bytes []byte

	Header struct {
		MsgID string `xml:"MsgId"`
		totals
	} `xml:"CstmrCdtTrfInitn>GrpHdr"`
	Block struct {
		ID string `xml:"PmtInfId"`
		totals
		Date      string   `xml:"ReqdExctnDt>Dt"`
		Payer     string   `xml:"Dbtr>Nm"`
		PayerIBAN string   `xml:"DbtrAcct>Id>IBAN"`
		Credits   []credit `xml:"CdtTrfTxInf"`
	} `xml:"CstmrCdtTrfInitn>PmtInf"`
}

type credit struct {
	ID        string `xml:"PmtId>EndToEndId"`
	Amount    string `xml:"Amt>InstdAmt"`
	Name      string `xml:"Cdtr>Nm"`
	IBAN      string `xml:"CdtrAcct>Id>IBAN"`
	BIC       string `xml:"CdtrAgt>FinInstnId>BICFI"`
	Reference string `xml:"RmtInf>Ustrd"`
}

func (u upload) sha256() string { return fmt.Sprintf("%x", sha256.Sum256(u.bytes)) }

// upload takes the finished files away, and returns them checked.
func (w *world) upload() (taken []upload) {
	w.Helper()
	paths, err := filepath.Glob(filepath.Join(w.dir, "*.xml"))
	harness.Must(w, err)
	for _, path := range paths {
		u := upload{name: filepath.Base(path)}
		u.bytes, err = os.ReadFile(path)
		harness.Must(w, err)
		lint(w, path)
		harness.Must(w, os.Remove(path))
		harness.Must(w, xml.Unmarshal(u.bytes, &u))
		u.check(w)
		taken = append(taken, u)
	}
	w.uploads = append(w.uploads, taken...)
	return taken
}

// uploadOne expects one new file, with these payments in this order.
func (w *world) uploadOne(ids ...string) upload {
	w.Helper()
	taken := w.upload()
	if len(taken) != 1 {
		w.Fatalf("%d new files, want one", len(taken))
	}
	if !slices.EqualFunc(taken[0].Block.Credits, ids, func(c credit, id string) bool { return c.ID == id }) {
		w.Errorf("the file pays %v, want %q", taken[0].Block.Credits, ids)
	}
	return taken[0]
}

// expectEmptyFolder also finds temporary files. Only markers may stay.
func (w *world) expectEmptyFolder() {
	w.Helper()
	entries, err := os.ReadDir(w.dir)
	entries = slices.DeleteFunc(entries, func(e os.DirEntry) bool { return filepath.Ext(e.Name()) == ".marker" })
	if err != nil || len(entries) > 0 {
		w.Errorf("the folder holds %v (%v)", entries, err)
	}
}

func lint(t testing.TB, path string) {
	t.Helper()
	args := []string{"--nonet", "--noout", "--stream", path}
	if schema := os.Getenv(schemaVariable); schema != "" {
		args = append(args, "--schema", schema)
	}
	if out, err := exec.Command("xmllint", args...).CombinedOutput(); err != nil {
		t.Errorf("xmllint: %v\n%s", err, out)
	}
}

var (
	bankID     = regexp.MustCompile(`^[A-Za-z0-9/?:().,'+ -]{1,35}$`)
	badSlash   = regexp.MustCompile(`^/|//|/$`)
	bankName   = regexp.MustCompile(`^[A-Za-z0-9/?:().,'+-][A-Za-z0-9/?:().,'+ -]{0,69}$`)
	bankText   = regexp.MustCompile(`^[A-Za-z0-9/?:().,'+ -]{0,140}$`)
	bankAmount = regexp.MustCompile(`^\d{1,9}\.\d\d$`)
	bankFaults = regexp.MustCompile(`&|[^\n -~]|<\w+:|<\w+>\s*</`)
)

// check applies the rules that the schema does not have, and recounts.
func (u upload) check(t testing.TB) {
	t.Helper()
	if fault := bankFaults.Find(u.bytes); fault != nil || !bytes.HasPrefix(u.bytes, []byte("<?xml ")) {
		t.Errorf("%s starts wrongly, or has %q", u.name, fault)
	}
	sum, seen := new(big.Rat), map[string]bool{}
	for _, c := range u.Block.Credits {
		amount, ok := new(big.Rat).SetString(c.Amount)
		if !ok || amount.Sign() <= 0 || !bankAmount.MatchString(c.Amount) || seen[c.ID] ||
			!bankID.MatchString(c.ID) || badSlash.MatchString(c.ID) || !bankName.MatchString(c.Name) || !bankText.MatchString(c.Reference) {
			t.Fatalf("a bank would refuse %+v", c)
		}
		sum, seen[c.ID] = sum.Add(sum, amount), true
	}
	want := totals{fmt.Sprint(len(seen)), sum.FloatString(2)}
	if len(seen) == 0 || u.Header.totals != want || u.Block.totals != want || !bankID.MatchString(u.Header.MsgID) {
		t.Errorf("%s says %v and %v, and holds %v", u.name, u.Header, u.Block.totals, want)
	}
}

// The schema is not ours to ship. Where it is given, every file of every test is
// checked against it, and this shows that the check can fail.
func TestFilesFitTheISOSchema(t *testing.T) {
	t.Parallel()
	schema := os.Getenv(schemaVariable)
	if schema == "" {
		t.Skip("files are not checked against the schema: set " + schemaVariable + " to the path of pain.001.001.09.xsd")
	}
	w := newWorld(t)
	w.account("M1", "--bic", "COBADEFFXXX")
	batch := w.take(order("a", "bic", "ABNANL2A", "reference", "Invoice 7"))
	w.close(batch)
	w.export(batch, nil)
	cmd := exec.Command("xmllint", "--nonet", "--noout", "--stream", "--schema", schema, "-")
	cmd.Stdin = bytes.NewReader(bytes.Replace(w.uploadOne("a").bytes, []byte("SLEV"), []byte("NONE"), 1))
	out, _ := cmd.CombinedOutput()
	w.expectIn(string(out), "fails to validate")
}
