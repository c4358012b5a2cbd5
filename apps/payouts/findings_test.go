package payouts

import (
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/test/harness"
)

// status runs worker status --check, and reports whether it passed.
func (w *world) status() (text string, passed bool) {
	w.Helper()
	cmd := exec.CommandContext(w.Context(), testenv.Build(w, "cmd/worker"), "status", "--check")
	cmd.Env = w.env
	out, err := cmd.CombinedOutput()
	return strings.Join(strings.Fields(string(out)), " "), err == nil
}

func (w *world) expectFindings(texts ...string) {
	w.Helper()
	status, passed := w.status()
	if passed {
		w.Errorf("status --check passed: %s", status)
	}
	for _, text := range texts {
		w.expectIn(status, text)
	}
}

// awaitMetrics waits until a scrape has the text, or has not.
func (w *world) awaitMetrics(text string, present bool) {
	w.Helper()
	testenv.Eventually(w, "the metrics to change for "+text, func() bool {
		response, err := http.Get("http://" + w.server.Listen + "/metrics")
		harness.Must(w, err)
		defer response.Body.Close()
		scrape, err := io.ReadAll(response.Body)
		harness.Must(w, err)
		return strings.Contains(string(scrape), text) == present
	})
}

func TestHeldAndFailingBatchesNeedAPerson(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.account("M1")
	late, marked := w.take(order("a", "time", past)), w.sealedBatch("b")
	harness.Must(t, os.WriteFile(w.markerPath(marked), nil, 0o600))
	w.serve()
	w.await(late, held)
	w.await(marked, held)
	w.expectFindings("2020-06-02 has passed", "payouts batches release "+late, "may have gone to the bank", "payouts batches show "+marked)
	w.awaitMetrics(`amends_app_findings{app="payouts",kind="held"} 2`, true)

	harness.Must(t, os.RemoveAll(w.dir))
	w.run("batches", "release", late)
	w.run("batches", "release", marked, "--force")
	w.awaitMetrics(`amends_app_findings{app="payouts",kind="export"} 2`, true)
	w.expectFindings("The export of payout batch "+late+" is failing", "no such file or directory")

	harness.Must(t, os.Mkdir(w.dir, 0o750))
	w.await(late, exported)
	w.await(marked, exported)
	w.awaitMetrics(`amends_app_findings{`, false)
	testenv.Eventually(t, "status --check to pass", func() bool {
		_, passed := w.status()
		return passed
	})
}

func TestStatusListsOnlySomeFindingsOfAKindAndOutlastsAViewThatItCannotRead(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	harness.Exec(t, w.db, `
		CREATE VIEW amends.broken_findings AS SELECT 1 AS other;
		CREATE VIEW amends.shop_findings AS
		SELECT 'late' AS kind, 'Parcel ' || n || ' is late.' AS text, NULL AS command FROM generate_series(11, 40) n`)
	w.expectFindings("amends.broken_findings cannot be read", "Parcel 20 is late.", "shop has 20 more")
	if status, _ := w.status(); strings.Contains(status, "Parcel 21") {
		t.Errorf("status lists them all: %s", status)
	}
}
