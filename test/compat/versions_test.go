package compat

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/test/harness"
)

const firstReleaseCommit = "85cc0c6faf406168daf5051b7820b34996ca76c5"

// A version is a set of programs. Its name is their application_name, so the
// database can tell which version wrote a row.
type version int

const (
	current version = iota
	firstRelease
	// recompiled is the first release's examples, built with today's library.
	recompiled
)

var versions = []version{firstRelease, current}

func (v version) String() string {
	if v == firstRelease {
		return "old"
	}
	return "new"
}

// path returns one of the version's programs, and builds it if need be.
func (v version) path(t *testing.T, program string) string {
	t.Helper()
	switch {
	case v == firstRelease:
		dir, err := firstReleaseDir()
		harness.Must(t, err)
		return filepath.Join(dir, program)
	case v == recompiled:
		return buildDocumented(t, program)
	case program == "checkout":
		return testenv.Build(t, "examples/checkout")
	default:
		return testenv.Build(t, "cmd/"+program)
	}
}

// buildBothVersions builds programs now, so that no traffic runs during a build.
func buildBothVersions(t *testing.T, programs ...string) {
	t.Helper()
	for _, v := range versions {
		for _, program := range programs {
			v.path(t, program)
		}
	}
}

// firstReleaseDir returns the directory of the first release's programs. They
// never change, so they are built once and kept in the user's cache.
var firstReleaseDir = sync.OnceValues(func() (string, error) {
	if err := runIn(repository, "git", "cat-file", "-e", firstReleaseCommit+"^{commit}"); err != nil {
		return "", fmt.Errorf("this test builds the first release from commit %s, which this clone lacks; "+
			"if it is a shallow clone, run git fetch --unshallow: %w", firstReleaseCommit, err)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "amends", fmt.Sprintf("%s-%s-%s", firstReleaseCommit, runtime.GOOS, runtime.GOARCH))
	if exists(dir) {
		return dir, nil
	}
	return dir, buildFirstRelease(dir)
})

// buildFirstRelease creates dir with one rename, so that neither an interrupted
// test nor a concurrent one leaves it incomplete.
func buildFirstRelease(dir string) (err error) {
	if err := os.MkdirAll(filepath.Dir(dir), 0o750); err != nil {
		return err
	}
	source, err := os.MkdirTemp(filepath.Dir(dir), "build-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(source)) }()

	if err := runIn(repository, "git", "archive", "--output", filepath.Join(source, "source.tar"), firstReleaseCommit); err != nil {
		return err
	}
	if err := runIn(source, "tar", "-xf", "source.tar"); err != nil {
		return err
	}
	if err := runIn(source, "go", "build", "-race=false", "-buildvcs=false", "-ldflags=-w", "-o", "bin/",
		"./cmd/reserve", "./cmd/sell", "./cmd/worker", "./examples/checkout"); err != nil {
		return err
	}
	if err := os.Rename(filepath.Join(source, "bin"), dir); err != nil && !exists(dir) {
		return err
	}
	return nil
}

func runIn(dir, program string, args ...string) error {
	command := exec.Command(program, args...)
	command.Dir = dir
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", command, err, output)
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
