package pg

import (
	"errors"
	"os"
	"syscall"
	"testing"

	"github.com/amends/amends/internal/servers"
	"github.com/amends/amends/internal/testenv"
)

func TestAFullDiskIsReportedUntilThereIsRoom(t *testing.T) {
	testenv.Topology(t)
	t.Parallel()
	dir, err := servers.TempDir("disk")
	must(t, err)
	t.Cleanup(func() { must(t, dir.Remove()) })
	if err := syscall.Mount("tmpfs", dir.Path, "tmpfs", 0, "size=16m,uid=65534,mode=700"); err != nil {
		t.Skip("a small disk takes the right to mount one:", err)
	}
	t.Cleanup(func() { must(t, syscall.Unmount(dir.Path, syscall.MNT_DETACH)) })
	server := testenv.Postgres(t)
	admin := openPlain(t, server.URL("postgres"))
	for _, statement := range []string{`CREATE TABLESPACE small LOCATION '` + dir.Path + `'`, `CREATE DATABASE shop TABLESPACE small`} {
		_, err := admin.Exec(statement)
		must(t, err)
	}
	p := NewPool(open(t, server.URL("shop")))
	must(t, run(t.Context(), p, `CREATE TABLE rows (n integer)`))
	must(t, p.ProbeDisk(t.Context()))

	filler := dir.Path + "/filler"
	if err := os.WriteFile(filler, make([]byte, 16<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("filling the disk gave %v", err)
	}
	p.Observe(run(t.Context(), p, `INSERT INTO rows VALUES (1)`))
	if checked, probed := p.CheckDisk(t.Context()), p.ProbeDisk(t.Context()); !errors.Is(checked, ErrDiskFull) || !errors.Is(probed, ErrDiskFull) {
		t.Errorf("the check gives %v and the probe %v, want a full disk", checked, probed)
	}

	must(t, os.Remove(filler))
	testenv.Eventually(t, "there is room again", func() bool { return p.CheckDisk(t.Context()) == nil })
}
