package pg

import (
	"errors"
	"testing"

	"github.com/amends/amends/internal/testenv"
)

func TestAFullDiskIsReportedUntilThereIsRoom(t *testing.T) {
	testenv.Topology(t)
	t.Parallel()
	disk := testenv.SmallDisk(t)
	p := NewPool(open(t, disk.URL))
	must(t, run(t.Context(), p, `CREATE TABLE rows (n integer)`))
	must(t, p.ProbeDisk(t.Context()))

	disk.Fill()
	p.Observe(run(t.Context(), p, `INSERT INTO rows VALUES (1)`))
	if checked, probed := p.CheckDisk(t.Context()), p.ProbeDisk(t.Context()); !errors.Is(checked, ErrDiskFull) || !errors.Is(probed, ErrDiskFull) {
		t.Errorf("the check gives %v and the probe %v, want a full disk", checked, probed)
	}

	disk.Free()
	testenv.Eventually(t, "there is room again", func() bool { return p.CheckDisk(t.Context()) == nil })
}
