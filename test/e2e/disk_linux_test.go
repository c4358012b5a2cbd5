package e2e

import (
	"strings"
	"testing"

	"github.com/amends/amends/internal/testenv"
)

func TestStatusNamesAFullDiskAndBlamesNoOtherService(t *testing.T) {
	testenv.Topology(t)
	t.Parallel()
	disk := testenv.SmallDisk(t)
	w := emptyWorld(t)
	w.reserveURL = disk.URL
	w.reserveDB = connect(t, disk.URL)
	w.furnish().succeed("reserve", "order", product, "1")
	w.exec(w.reserveDB, `UPDATE amends.outbox SET send_time = now() - interval '1 hour', attempt = 1;
		UPDATE amends.flows SET reply_time = now() - interval '2 hours'`)

	disk.Fill()
	w.expectOnlyFinding("disk is full")

	disk.Free()
	if status := w.run(nil, "worker", "status").stdout; status == "" || strings.Contains(status, "disk is full") {
		t.Errorf("with room again, status says:\n%s", status)
	}
}
