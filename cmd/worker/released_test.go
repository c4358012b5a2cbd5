package main

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/amends/amends/test/harness"
)

var recording = flag.String("record", "", "first add today's commands to this `release`, which test/compat has recorded")

const releases = "../../test/compat/testdata"

func TestEveryReleasedCommandAndFlagRemains(t *testing.T) {
	keepsEveryLine(t, "commands.txt", "worker ", harness.CommandLines(t, "worker", program().Commands))
	keepsEveryLine(t, "settings.txt", "worker: ", []string{"worker: AMENDS_LISTEN=" + program().Listen})
}

// keepsEveryLine checks that today has each release's lines that start with prefix.
func keepsEveryLine(t *testing.T, file, prefix string, today []string) {
	read := func(path string) []string {
		text, err := os.ReadFile(path)
		harness.Must(t, err)
		return strings.Split(strings.TrimSpace(string(text)), "\n")
	}
	if *recording != "" {
		path := filepath.Join(releases, *recording, file)
		lines := slices.Compact(slices.Sorted(slices.Values(append(read(path), today...))))
		harness.Must(t, os.WriteFile(path, []byte(strings.Join(lines, "\n")+"\n"), 0o600))
	}
	paths, err := filepath.Glob(filepath.Join(releases, "release-*", file))
	if len(paths) == 0 {
		t.Fatal("no release has recorded", file, err)
	}
	for _, path := range paths {
		released := slices.DeleteFunc(read(path), func(line string) bool { return !strings.HasPrefix(line, prefix) })
		if len(released) == 0 {
			t.Errorf("%s records nothing of the worker", path)
		}
		for _, line := range released {
			if !slices.Contains(today, line) {
				t.Errorf("this was released, and is now changed or gone: %s", line)
			}
		}
	}
}
