package compat

import (
	"os"
	"os/exec"
	"testing"

	"github.com/amends/amends/cmd/demo/checkout"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/test/harness"
)

// documented holds the Go code that the first release's docs show. Change it
// only for a deliberate break, whose upgrade step is in CHANGELOG.md.
const documented = "testdata/release-1/programs/"

// buildDocumented builds one of those programs with today's library.
func buildDocumented(t *testing.T, program string) string {
	t.Helper()
	return testenv.Build(t, "test/compat/"+documented+program)
}

func TestTheFirstReleasesQuickstartRuns(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.Redis(t))
	quickstart := exec.CommandContext(t.Context(), buildDocumented(t, "quickstart"))
	quickstart.Env, quickstart.Stderr = s.env(), t.Output()

	printed, err := quickstart.Output()

	if err != nil || string(printed) != "Hello, world\n" {
		t.Fatalf("it printed %q and ended with %v", printed, err)
	}
	harness.Expect(t, s.db, "applied", `SELECT verdict FROM amends.history`)
}

func TestTheFirstReleasesCheckoutRuns(t *testing.T) {
	t.Parallel()
	for _, style := range []string{checkout.Orchestrated, checkout.Machine, checkout.Choreographed} {
		t.Run(style, func(t *testing.T) {
			if style != checkout.Orchestrated {
				testenv.Slow(t)
			}
			t.Parallel()
			c := newMixedCheckout(t, recompiled, style)
			c.placeEachKind(c.running["order"])
			c.checkBooks()
		})
	}
}

func TestTheFirstReleasesSnippetsRun(t *testing.T) {
	t.Parallel()
	_, url := testenv.Database(t)
	tests := exec.CommandContext(t.Context(), "go", "test", "-vet=off", "-count=1", "-p=1",
		"./"+documented+"snippets", "./"+documented+"checkout")
	tests.Env = append(os.Environ(), "AMENDS_DATABASE_URL="+url, "AMENDS_REDIS_URL="+testenv.Redis(t).URL())
	if output, err := tests.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}
