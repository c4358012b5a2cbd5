package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/amends/amends/internal/servers"
)

const module = "github.com/amends/amends"

var binDir = sync.OnceValues(func() (*servers.Dir, error) {
	dir, err := servers.TempDir("bin")
	if err == nil {
		afterAllTests(dir.Remove)
	}
	return dir, err
})

var builds = struct {
	sync.Mutex
	paths map[string]string
}{paths: map[string]string{}}

// Build compiles a main package, once for all tests, and returns the program's
// path. pkg is an import path, or a path from the module's root such as
// "cmd/sell". All programs land in one directory, and have the race detector
// if the tests do. In a full run, scripts/test has built all but those in testdata.
func Build(t testing.TB, pkg string) (path string) {
	t.Helper()
	requireMain(t)
	if built := os.Getenv("AMENDS_TEST_BIN"); built != "" && !strings.Contains(pkg, "/testdata/") {
		return filepath.Join(built, filepath.Base(pkg))
	}
	dir, err := binDir()
	check(t, err)
	pkg = module + "/" + strings.TrimPrefix(strings.TrimPrefix(pkg, "./"), module+"/")

	builds.Lock()
	defer builds.Unlock()
	if path, ok := builds.paths[pkg]; ok {
		return path
	}
	path = filepath.Join(dir.Path, filepath.Base(pkg))
	if strings.Contains(pkg, "/testdata/") {
		// It may have the same name as one of the module's own programs.
		path = filepath.Join(dir.Path, "testdata", filepath.Base(pkg))
	}
	// Leaving out what only a debugger needs makes linking quicker.
	build := exec.Command("go", "build", fmt.Sprintf("-race=%t", race), "-buildvcs=false", "-ldflags=-w", "-o", path, pkg)
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("build %s: %v\n%s", pkg, err, out)
	}
	builds.paths[pkg] = path
	return path
}
