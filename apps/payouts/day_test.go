package payouts

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/amends/amends/internal/cli/web"
	"github.com/amends/amends/test/harness"
)

func TestADaysPaymentsBecomeOneFile(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.account("M1")
	w.serve()
	const batch = "B1.M1.EUR." + futureDay + ".1"

	first := w.expect(w.pay(order("a", "name", "Würth", "bic", "abna nl 2a", "reference", "Nº 7")),
		"http", "202", "status", "accepted", "batch", batch, "business_date", futureDay, "name", "Wurth", "late", "")
	w.pay(order("b"))
	awkward := w.pay(order("/pay_1 <ü>/", "name", "A & B", "amount", "999999999.99"))
	w.pay(order("d"))
	w.pay(order("e", "name", "Łukasz", "amount", "0.1", "iban", "nl91 abna 0417 1643 00"))
	w.expectSame(w.pay(order(" a", "name", "Wu\u0308rth ", "bic", "ABNANL2A", "reference", "Nº 7", "time", "2200-06-03T10:00:00+01:00")), first)
	w.expect(w.pay(order("a", "amount", "20.00")), "http", "409")
	for _, id := range []string{"b", "d", "d"} {
		w.expect(w.cancel(id), "http", "200", "status", "cancelled")
	}
	w.expect(w.get("a"), "status", "pending")
	w.expect(w.get("z"), "http", "404")
	w.expectIn(strings.Join(strings.Fields(w.run("batches", "list")), " "), "pending "+first["cutoff"]+" 3 1000000020.08")
	w.expectEmptyFolder()

	w.run("batches", "close", batch)
	w.await(batch, exported)
	file := w.uploadOne("a", awkward["end_to_end_id"], "e")
	if want := []credit{
		{"a", "19.99", "Wurth", payeeIBAN, "ABNANL2A", "No 7"},
		{awkward["end_to_end_id"], "999999999.99", "A + B", payeeIBAN, "", ""},
		{"e", "0.10", "Lukasz", payeeIBAN, "", ""},
	}; !slices.Equal(file.Block.Credits, want) || file.Block.Date != futureDay || file.Block.Payer != "Cafe Nord" || file.Block.PayerIBAN != payerIBAN {
		t.Errorf("the file says %+v", file.Block)
	}

	w.expect(w.cancel("a"), "status", "too_late", "msg_id", file.Header.MsgID, "payment_info_id", file.Block.ID, "end_to_end_id", "a")
	w.expect(w.get("/pay_1 <ü>/"), "status", "exported", "file", file.name)
	w.expect(w.get("b"), "status", "cancelled", "file", "")
	w.expect(w.cancel("b"), "status", "cancelled")
	w.expectSame(w.pay(order("a", "name", "Würth", "bic", "ABNANL2A", "reference", "Nº 7")), first)
	shown, err := flatten([]byte(w.run("batches", "close", batch, "--json")))
	harness.Must(t, err)
	w.expect(shown, "status", "exported", "payments", "3", "file", file.name, "sha256", file.sha256())
	w.expectIn(w.run("batches", "show", batch), file.sha256())
	w.expectEmptyFolder()
	harness.Must(t, w.server.Stop())
}

func TestAPaymentBelongsToTheDayOfItsOwnTime(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.serve()
	for i, c := range []struct{ time, closed, day, cutoff string }{
		{"2027-03-25T15:59:59.999999999+01:00", "2000-01-01", "2027-03-25", "2027-03-25T15:00:00Z"},
		{"2027-03-25T15:00:00Z", "2000-01-01", "2027-03-30", "2027-03-30T14:00:00Z"},
		{"2027-03-24T20:00:00-12:00", "2000-01-01", "2027-03-25", "2027-03-25T15:00:00Z"},
		{"2027-12-23T17:00:00Z", "2027-12-24,2027-12-27", "2027-12-28", "2027-12-28T15:00:00Z"},
	} {
		id := fmt.Sprint("M", i)
		w.account(id, "--closed", c.closed)
		w.expect(w.pay(order(id, "merchant", id, "time", c.time)), "business_date", c.day, "cutoff", c.cutoff)
	}

	// Without a time it is now, whichever day that is, and a repeat still matches.
	now := w.pay(order("now", "time", ""))
	harness.Expect(t, w.db, true, `SELECT business_time BETWEEN now() - interval '10 minutes' AND now() AND business_time < cutoff
		FROM payout_payment WHERE payment_id = 'now'`)
	w.expectSame(w.pay(order("now", "time", "")), now)
}

func TestABatchKeepsItsCutoffWhenItsAccountChanges(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.account("M1", "--grace", "7m")
	w.serve()
	first := w.pay(order("a"))
	harness.Await(t, w.db, true, `SELECT due_time = $2::timestamptz + interval '7 minutes' FROM amends.sagas WHERE key = $1`, first["batch"], first["cutoff"])

	w.account("M1", "--cutoff", "22:00")
	w.expect(w.pay(order("b", "time", futureDay+"T18:00:00Z")), "business_date", "2200-06-04")
	w.account("M1", "--closed", futureDay)
	w.close(first["batch"])
	w.await(first["batch"], exported)
	if date := w.uploadOne("a").Block.Date; date != "2200-06-04" {
		t.Errorf("the execution date is %s, want the day after the closed one", date)
	}
}

func TestAPaymentForASealedBatchGoesWhereItsAccountSays(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.account("M1")
	w.account("M2", "--late", "supplement")
	w.serve()
	one, two := w.pay(order("a"))["batch"], w.pay(order("b", "merchant", "M2"))["batch"]
	w.close(one)
	w.close(two)
	w.await(one, exported)
	w.await(two, exported)
	if files := w.upload(); len(files) != 2 || files[0].Header.MsgID == files[1].Header.MsgID {
		t.Fatalf("want two files with a MsgId each, got %+v", files)
	}

	w.expect(w.pay(order("c")), "late", "next-day", "batch", "B1.M1.EUR.2200-06-04.1")
	w.expect(w.pay(order("c", "merchant", "M2")), "http", "409")
	for _, sequence := range []string{"2", "3"} {
		batch := "B1.M2.EUR." + futureDay + "." + sequence
		w.expect(w.pay(order("d"+sequence, "merchant", "M2")), "late", "supplement", "batch", batch)
		w.expect(w.pay(order("e"+sequence, "merchant", "M2")), "batch", batch)
		w.close(batch)
		w.await(batch, exported)
		w.uploadOne("d"+sequence, "e"+sequence)
	}
}

func TestACancellationAheadOfItsPaymentOutlastsARestart(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.account("M1")
	w.serve()
	w.expect(w.cancel("a"), "http", "200", "status", "remembered")
	dayBefore := w.expect(w.ask("POST", "/payments/b/cancel", fields{"bank": "B1", "merchant": "M1", "time": "2200-06-02T09:00:00Z"}.json()),
		"status", "remembered", "batch", "B1.M1.EUR.2200-06-02.1")["batch"]
	w.close(dayBefore)
	w.await(dayBefore, empty)
	w.server.Kill()
	w.serve()

	w.expect(w.pay(order("a")), "http", "202", "status", "cancelled")
	batch := w.expect(w.pay(order("b")), "status", "cancelled")["batch"]
	w.expect(w.cancel("a"), "status", "cancelled")
	w.pay(order("c"))
	w.cancel("c")
	w.close(batch)
	w.await(batch, empty)
	w.expectEmptyFolder()
}

func TestMissedCutoffsAreCaughtUpAndHeldForAnOperator(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.account("M1")
	kept, moved := w.take(order("a", "time", past)), w.take(order("b", "time", "2020-06-03T09:00:00Z"))
	w.serve()
	w.await(kept, held)
	w.await(moved, held)
	w.expectEmptyFolder()
	w.expect(w.get("a"), "status", "held")
	w.expect(w.cancel("a"), "status", "too_late")

	w.run("batches", "release", kept)
	w.await(kept, exported)
	if date := w.uploadOne("a").Block.Date; date != "2020-06-02" {
		t.Errorf("a released file has the date %s", date)
	}
	w.run("batches", "release", moved, "--redate")
	w.await(moved, exported)
	const ahead = `SELECT $1::date >= current_date - 1`
	harness.Expect(t, w.db, true, ahead, w.uploadOne("b").Block.Date)
	harness.Expect(t, w.db, true, ahead, w.expect(w.pay(order("c", "time", past)), "late", "next-day")["business_date"])

	if status, out := w.try("batches", "release", kept); status != 1 || !strings.Contains(out, "is exported") {
		t.Errorf("a second release exited with %d: %s", status, out)
	}
}

func TestAnUnwritableFolderDelaysTheFile(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.account("M1")
	// Permissions would not stop root.
	harness.Must(t, os.Remove(w.dir))
	harness.Must(t, os.WriteFile(w.dir, nil, 0o600))
	w.serve()
	batch := w.pay(order("a"))["batch"]
	w.close(batch)
	harness.Await(t, w.db, true, `SELECT (data->>'failures')::int >= 2 FROM amends.sagas`)
	w.expect(w.get("a"), "status", "exporting")
	w.expectIn(w.run("batches", "show", batch), "not a directory")

	harness.Must(t, os.Remove(w.dir))
	harness.Must(t, os.Mkdir(w.dir, 0o750))
	w.await(batch, exported)
	w.uploadOne("a")
	w.expectEmptyFolder()
}

func TestBadInputIsRefusedAndLeavesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for field, value := range map[string]string{
		"currency": "USD", "zone": "Local", "cutoff": "4pm", "iban": "DE88370400440532013000", "closed": "24/12/2027", "grace": "25h", "late": "never",
	} {
		if status, out := w.try(accountArgs("M1", "--"+field, value)...); status != 2 || !strings.Contains(out, field+" ") {
			t.Errorf("--%s %s exited with %d: %s", field, value, status, out)
		}
	}
	if status, out := w.try("batches", "close", "nothing"); status != 1 || !strings.Contains(out, "no such batch") {
		t.Errorf("closing nothing exited with %d: %s", status, out)
	}
	w.serve()
	w.expectIn(w.expect(w.pay(order("a")), "http", "400")["detail"], `merchant "M1" has no account`)
	w.expectIn(w.expect(w.pay(order("a", "name", "张伟")), "http", "400")["detail"], "name has '张'")
	w.expect(w.pay(order("a", "reference", strings.Repeat(" ", web.MaxBodyBytes))), "http", "413")
	w.expect(w.ask("POST", "/payments/a/cancel", []byte(`{"id":"b"}`)), "http", "400")
	harness.Expect(t, w.db, 0, `SELECT (SELECT count(*) FROM payout_instruction) + (SELECT count(*) FROM payout_batch)`)
}
