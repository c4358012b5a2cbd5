package payouts

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/test/harness"
)

// backUp copies the rows of every table. The function that it returns kills the
// server, if there is one, and puts those rows back.
func (w *world) backUp() (restore func()) {
	w.Helper()
	const tables = `
		SELECT c.oid, c.oid::regclass AS name, (
			SELECT string_agg(quote_ident(attname), ', ') FROM pg_attribute
			WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = '') AS columns
		FROM pg_class c WHERE relkind = 'r' AND relnamespace::regnamespace::text IN ('amends', 'public')`
	harness.Exec(w, w.db, `
		DO $$ DECLARE t record; BEGIN
			DROP SCHEMA IF EXISTS backup CASCADE;
			CREATE SCHEMA backup;
			FOR t IN `+tables+` LOOP
				EXECUTE format('CREATE TABLE backup.t%s AS TABLE %s', t.oid, t.name);
			END LOOP;
		END $$`)
	return func() {
		w.Helper()
		if w.server.Path != "" {
			w.server.Kill()
		}
		harness.Exec(w, w.db, `
			DO $$ DECLARE t record; BEGIN
				SET LOCAL session_replication_role = replica;
				FOR t IN `+tables+` LOOP
					EXECUTE format('DELETE FROM %1$s; INSERT INTO %1$s (%2$s) OVERRIDING SYSTEM VALUE SELECT %2$s FROM backup.t%3$s', t.name, t.columns, t.oid);
				END LOOP;
			END $$`)
	}
}

func (w *world) markerPath(batch string) string { return filepath.Join(w.dir, "."+batch+".marker") }

func (w *world) refused(want string, args ...string) {
	w.Helper()
	status, out := w.try(args...)
	if w.expectIn(out, want); status != 1 {
		w.Errorf("payouts %q exited with %d, want 1", args, status)
	}
}

func (w *world) force(batch string) {
	w.Helper()
	w.inTx(func(tx message.Tx) error {
		return w.service.releaseBatch(w.Context(), tx, batch, releaseOptions{Force: true})
	})
}

func (w *world) expectHeld(batch string) {
	w.Helper()
	if reached := w.export(batch, nil); reached != held || len(w.upload()) > 0 {
		w.Fatalf("%s is %s, and %d files have gone out", batch, reached, len(w.uploads))
	}
}

func TestADatabaseRestoredToBeforeASealPaysNobodyAgainUnlessForced(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.account("M1")
	batch := w.take(order("a"))
	restore := w.backUp()
	sealAgain := func(want status) {
		restore()
		w.serve()
		w.close(batch)
		w.await(batch, want)
	}
	sealAgain(exported)
	first := w.uploadOne("a")

	sealAgain(held)
	w.expectIn(w.run("batches", "show", batch), "may have gone to the bank: "+first.name)
	w.refused("--force", "batches", "release", batch)
	w.refused("--force", "batches", "release", batch, "--redate")
	if _, err := w.db.Exec(`UPDATE payout_batch SET status = 'exporting', released = true`); err == nil {
		t.Error("the first release's statement released the batch")
	}
	w.expectEmptyFolder()
	w.run("batches", "release", batch, "--force")
	w.await(batch, exported)
	second := w.uploadOne("a")
	if second.Header.MsgID != first.Header.MsgID || second.name != first.name {
		t.Errorf("%s came again as %s", first.name, second.name)
	}

	sealAgain(held)
	w.run("batches", "confirm", batch)
	w.await(batch, exported)
	w.expect(w.get("a"), "status", "exported", "file", second.name)
	w.expectIn(w.run("batches", "show", batch), second.sha256())
	w.expectEmptyFolder()
}

func TestARestoreToAnyPointOfAnExportWritesNoSecondFile(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.account("M1", "--late", "supplement")
	for _, m := range []milestone{sealed, counted, written, recorded, marked, handedOver} {
		var restore func()
		batch := w.sealedBatch(string(m))
		w.export(batch, map[milestone]func(){m: func() { restore = w.backUp() }})
		w.uploadOne(string(m))
		restore()
		w.expectHeld(batch)

		// A forced release is good for one file, also if it is in the backup.
		w.force(batch)
		restore = w.backUp()
		w.export(batch, nil)
		w.uploadOne(string(m))
		restore()
		w.expectHeld(batch)
	}
}

func TestTheMarkerIsWrittenBeforeTheFileIsVisible(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.account("M1")
	batch := w.sealedBatch("a")
	w.exportUntil(batch, marked)
	if _, err := os.Stat(w.markerPath(batch)); err != nil || len(w.upload()) > 0 {
		t.Fatalf("%d files are out, and the marker gives %v", len(w.uploads), err)
	}
	w.export(batch, nil)
	w.uploadOne("a")
}

func TestAnEarlierFileWithOtherPaymentsCannotBeConfirmed(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.account("M1")
	restore := w.backUp()
	w.export(w.sealedBatch("a"), nil)
	w.uploadOne("a")
	restore()
	w.take(order("a"))
	batch := w.sealedBatch("b")
	w.expectHeld(batch)
	w.refused("(payments: 2, EUR 39.98) differs from the earlier file (payments: 1, EUR 19.99)", "batches", "confirm", batch)
}

func TestADamagedMarkerStillHoldsItsBatch(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.account("M1")
	batch := w.sealedBatch("a")
	harness.Must(t, os.WriteFile(w.markerPath(batch), nil, 0o600))
	w.expectHeld(batch)
	w.refused("nothing to confirm", "batches", "confirm", batch)
	w.force(batch)
	w.export(batch, nil)
	w.uploadOne("a")
}

func TestBatchesThatTheFirstReleaseExportedGetMarkersAndKeepTheirMsgID(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	w := newWorld(t)
	w.account("M1", "--late", "supplement")
	batch := w.take(order("a"))
	restore := w.backUp()
	w.close(batch)
	harness.Exec(t, w.db, `UPDATE payout_batch SET msg_id = 'DRAWN'`)
	w.export(batch, nil)
	if id := w.uploadOne("a").Header.MsgID; id != "DRAWN" {
		t.Errorf("the stored MsgId became %s", id)
	}
	harness.Must(t, os.Remove(w.markerPath(batch)))
	w.run("migrate")
	harness.Must(t, os.Remove(w.markerPath(batch))) // This fails unless migrate wrote it.
	w.serve()

	// The first release, running beside the server, exports another.
	harness.Exec(t, w.db, `
		INSERT INTO payout_batch (id, bank, merchant, currency, business_date, sequence, cutoff, due_time, status, seal_time, msg_id, draft)
		VALUES ('beside', 'B1', 'M1', 'EUR', '2200-01-01', 1, now(), now(), 'exported', now(), 'OTHER', 'DRAFT')`)
	testenv.Eventually(t, "its marker is written", func() bool {
		_, err := os.Stat(w.markerPath("beside"))
		return err == nil
	})

	restore()
	w.close(batch)
	w.expectHeld(batch)
	w.expectIn(w.run("batches", "confirm", batch), batch+".DRAWN.xml")
}

func TestTheMsgIDDependsOnlyOnTheSourceAndTheBatch(t *testing.T) {
	t.Parallel()
	const source, batch = "00000000-0000-4000-8000-000000000001", "B1.M1.EUR.2200-06-03.1"
	if got := msgID(source, batch); got != "65SVN6VS775UGTQOBGQVFDRSPQ" {
		t.Errorf("got %s; a restore across an upgrade would draw a second MsgId", got)
	}
	if id := msgID(source, batch); id == msgID(source+"2", batch) || id == msgID(source, batch+"2") {
		t.Errorf("%s is not unique", id)
	}
}
