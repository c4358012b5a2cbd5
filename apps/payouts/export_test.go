package payouts

import (
	"bytes"
	"context"
	"os"
	"strings"
	"testing"

	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/message"
	"github.com/amends/amends/test/harness"
)

var milestones = []milestone{sealed, counted, writing, written, recorded, marked, handedOver, finished}

// tryExport exports within the test, and runs each action once, at its milestone.
func (w *world) tryExport(ctx context.Context, batch string, actions map[milestone]func()) (status, error) {
	return exporter{w.service, w.dir, func(m milestone) {
		if act := actions[m]; act != nil {
			delete(actions, m)
			act()
		}
	}}.export(ctx, batch)
}

func (w *world) export(batch string, actions map[milestone]func()) status {
	w.Helper()
	reached, err := w.tryExport(w.Context(), batch, actions)
	harness.Must(w, err)
	return reached
}

// exportUntil gives up at a milestone.
func (w *world) exportUntil(batch string, m milestone) {
	ctx, cancel := context.WithCancel(w.Context())
	defer cancel()
	_, _ = w.tryExport(ctx, batch, map[milestone]func(){m: cancel})
}

// sealedBatch returns a new batch with one payment, under an account that takes supplements.
func (w *world) sealedBatch(id string) string {
	w.Helper()
	batch := w.take(order(id))
	w.close(batch)
	return batch
}

func TestTwoExportersHandOverOneFileWhereverOneOvertakesTheOther(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	w := newWorld(t)
	w.account("M1", "--late", "supplement")
	for _, first := range milestones {
		for _, second := range []milestone{written, recorded, marked, handedOver, "the end"} {
			before, id := len(w.uploads), string(first+"-"+second)
			batch := w.sealedBatch(id)
			reached := w.export(batch, map[milestone]func(){first: func() {
				w.upload()
				w.exportUntil(batch, second)
				w.upload()
			}})
			if w.upload(); reached != exported || len(w.uploads) != before+1 {
				t.Errorf("overtaken at %s up to %s: %s, with %d files", first, second, reached, len(w.uploads)-before)
			}
			w.expectEmptyFolder()
		}
	}
	harness.Expect(t, w.db, len(w.uploads), `SELECT count(*) FROM amends.unrouted WHERE type = 'BankFileGenerated'`)
}

func TestAFileThatLeftNoTraceGoesAgainWithTheSameNameAndBytes(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.account("M1")
	batch := w.sealedBatch("a")
	w.exportUntil(batch, handedOver)
	first := w.uploadOne("a")
	w.dir = t.TempDir()
	w.account("M1", "--name", "Another Name", "--closed", futureDay)

	harness.Exec(t, w.db, `UPDATE payout_instruction SET name = 'Eve'`)
	if _, err := w.tryExport(t.Context(), batch, nil); err == nil || !strings.Contains(err.Error(), "changed after the seal") {
		t.Errorf("with other bytes under one MsgId, got %v", err)
	}
	w.expectEmptyFolder()

	harness.Exec(t, w.db, `UPDATE payout_instruction SET name = 'Ada'`)
	w.export(batch, nil)
	if again := w.uploadOne("a"); again.name != first.name || !bytes.Equal(again.bytes, first.bytes) {
		t.Errorf("%s became %s:\n%s\n%s", first.name, again.name, first.bytes, again.bytes)
	}
}

func TestADraftThatIsLostBeforeItsHandoverIsWrittenAgain(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.account("M1")
	w.export(w.sealedBatch("a"), map[milestone]func(){recorded: func() {
		harness.Must(t, os.RemoveAll(w.dir))
		harness.Must(t, os.Mkdir(w.dir, 0o750))
	}})
	w.uploadOne("a")
}

func TestADateThatPassesDuringAnExportHoldsOnlyAFileThatHasNotGone(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.account("M1", "--late", "supplement")
	daysPass := func() { harness.Exec(t, w.db, `UPDATE payout_batch SET execution_date = '2020-06-02'`) }
	if reached := w.export(w.sealedBatch("a"), map[milestone]func(){handedOver: daysPass}); reached != exported {
		t.Errorf("a file that has gone is %s", reached)
	}
	w.uploadOne("a")

	batch := w.sealedBatch("b")
	if reached := w.export(batch, map[milestone]func(){recorded: daysPass}); reached != held || len(w.upload()) > 0 {
		t.Errorf("a file that has not gone is %s, and %d are out", reached, len(w.uploads))
	}
	_, out := w.try("batches", "release", batch, "--redate")
	w.expectIn(out, "keeps its date")
	w.inTx(func(tx message.Tx) error { return w.service.releaseBatch(t.Context(), tx, batch, releaseOptions{}) })
	w.export(batch, nil)
	w.uploadOne("b")
}

func TestAFileThatHasGoneIsExportedEvenIfARivalHeldIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.account("M1")
	batch := w.sealedBatch("a")
	rival := exporter{service: w.service, dir: w.dir}
	seen, _, err := rival.loadSealed(t.Context(), batch)
	harness.Must(t, err)
	reached := w.export(batch, map[milestone]func(){handedOver: func() {
		w.uploadOne("a")
		harness.Must(t, rival.hold(t.Context(), seen))
		harness.Expect(t, w.db, held, `SELECT status FROM payout_batch`)
	}})
	if reached != exported {
		t.Errorf("a file that has gone is %s", reached)
	}
	w.expectEmptyFolder()
}
