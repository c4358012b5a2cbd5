package testenv

import (
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/amends/amends/internal/servers"
)

const diskBytes = 32 << 20

// A Disk is a small file system that holds one database.
type Disk struct {
	// URL leads to the database.
	URL string

	t      testing.TB
	filler string
}

// SmallDisk returns an empty database on a server and a disk of the test's own.
// It skips the test where it may not mount a file system.
func SmallDisk(t testing.TB) *Disk {
	t.Helper()
	dir, err := servers.TempDir("disk")
	check(t, err)
	t.Cleanup(func() { check(t, dir.Remove()) })
	if err := syscall.Mount("tmpfs", dir.Path, "tmpfs", 0, "size=32m,uid=65534,mode=700"); err != nil {
		t.Skip("a small disk takes the right to mount one:", err)
	}
	t.Cleanup(func() { check(t, syscall.Unmount(dir.Path, syscall.MNT_DETACH)) })

	server := Postgres(t)
	admin, err := sql.Open("postgres", server.URL("postgres"))
	check(t, err)
	defer admin.Close()
	for _, statement := range []string{`CREATE TABLESPACE small LOCATION '` + dir.Path + `'`, `CREATE DATABASE shop TABLESPACE small`} {
		_, err := admin.ExecContext(t.Context(), statement)
		check(t, err)
	}
	return &Disk{URL: server.URL("shop"), t: t, filler: filepath.Join(dir.Path, "filler")}
}

// Fill takes all the room that is left.
func (d *Disk) Fill() {
	d.t.Helper()
	if err := os.WriteFile(d.filler, make([]byte, diskBytes), 0o600); !errors.Is(err, syscall.ENOSPC) {
		d.t.Fatalf("filling the disk gave %v", err)
	}
}

// Free gives back what Fill took.
func (d *Disk) Free() {
	d.t.Helper()
	check(d.t, os.Remove(d.filler))
}
