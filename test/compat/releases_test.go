package compat

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/test/harness"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var recording = flag.String("record", "", "first record today's code as this `release`, such as release-1")

// repository is the way from here to the module's root.
const repository = "../.."

// A release is the folder of what one release has recorded.
type release string

func (r release) read(t *testing.T, file string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(string(r), file))
	harness.Must(t, err)
	return string(text)
}

func (r release) write(t *testing.T, file, text string) {
	t.Helper()
	harness.Must(t, os.MkdirAll(string(r), 0o750))
	harness.Must(t, os.WriteFile(filepath.Join(string(r), file), []byte(text), 0o600))
}

// forEachRelease checks every release, after recording the one that -record names.
func forEachRelease(t *testing.T, record, check func(*testing.T, release)) {
	t.Parallel()
	if *recording != "" {
		record(t, release(filepath.Join("testdata", *recording)))
	}
	folders, err := filepath.Glob("testdata/release-*")
	if len(folders) == 0 {
		t.Fatal("testdata holds no release", err)
	}
	for _, folder := range folders {
		t.Run(filepath.Base(folder), func(t *testing.T) { check(t, release(folder)) })
	}
}

// keepsEveryLine checks that today's list has every line of each release's.
func keepsEveryLine(t *testing.T, file string, today func(*testing.T) []string) {
	record := func(t *testing.T, r release) { r.write(t, file, joinLines(today(t))) }
	forEachRelease(t, record, func(t *testing.T, r release) {
		kept := today(t)
		for _, line := range splitLines(r.read(t, file)) {
			if !slices.Contains(kept, line) && !checkedByWorker(line) {
				t.Errorf("this was released, and is now changed or gone: %s", line)
			}
		}
	})
}

// checkedByWorker reports whether a test in cmd/worker checks a recorded line. The
// worker is a main package, so this package cannot import its commands.
func checkedByWorker(line string) bool {
	return strings.HasPrefix(line, "worker ") || strings.HasPrefix(line, "worker: AMENDS_LISTEN=")
}

func joinLines(lines []string) string {
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(lines))), "\n") + "\n"
}

// splitLines gives an empty file one line, so that it cannot pass for a promise kept.
func splitLines(text string) []string { return strings.Split(strings.TrimSuffix(text, "\n"), "\n") }
