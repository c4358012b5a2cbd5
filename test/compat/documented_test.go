package compat

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/amends/amends/cmd/demo/checkout"
	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/test/harness"
)

// These folders hold the Go code that the first release's docs show, and what the
// second's add. Change it only for a deliberate break, whose upgrade step is in CHANGELOG.md.
const (
	documented       = "testdata/release-1/programs/"
	documentedSecond = "testdata/release-2/programs/"
)

// buildDocumented builds one of the first release's programs with today's library.
func buildDocumented(t *testing.T, program string) string {
	t.Helper()
	return testenv.Build(t, "test/compat/"+documented+program)
}

func TestTheFirstReleasesQuickstartRuns(t *testing.T) {
	testenv.Slow(t)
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
	testenv.Slow(t)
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

func TestEachReleasesSnippetsRun(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	_, url := testenv.Database(t)
	tests := exec.CommandContext(t.Context(), "go", "test", "-vet=off", "-count=1", "-p=1",
		"./"+documented+"snippets", "./"+documented+"checkout", "./"+documentedSecond+"snippets")
	tests.Env = append(os.Environ(), "AMENDS_DATABASE_URL="+url, "AMENDS_REDIS_URL="+testenv.Redis(t).URL())
	if output, err := tests.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}

func TestTheSecondReleasesQuickstartAndGuideRun(t *testing.T) {
	testenv.Slow(t) // It links three programs.
	t.Parallel()
	bin, programs := t.TempDir(), "./"+documentedSecond
	harness.Must(t, runIn(".", "go", "build", "-buildvcs=false", "-ldflags=-w", "-o", bin,
		programs+"quickstart", programs+"guide/orders", programs+"guide/billing"))
	redis := testenv.Redis(t)
	command := func(s *site, program string, args ...string) *exec.Cmd {
		c := exec.CommandContext(t.Context(), filepath.Join(bin, program), args...)
		c.Env = []string{"AMENDS_DATABASE_URL=" + s.url, "DATABASE_URL=" + s.url, "REDIS_URL=" + redis.URL()}
		c.Stderr = t.Output()
		return c
	}

	if printed, err := command(newSite(t, redis), "quickstart").Output(); err != nil || string(printed) != "Hello, world\n" {
		t.Errorf("the quickstart printed %q and ended with %v", printed, err)
	}

	orders, billing := newSite(t, redis), newSite(t, redis)
	harness.Exec(t, orders.db, `CREATE TABLE orders (id serial PRIMARY KEY, cents int, status text DEFAULT 'pending')`)
	harness.Exec(t, billing.db, `CREATE TABLE charges (order_id int, cents int)`)
	for _, service := range []*exec.Cmd{command(billing, "billing"), command(orders, "orders", "500", "99900")} {
		harness.Must(t, service.Start())
		t.Cleanup(func() { _ = service.Wait() }) // The end of the test's context kills it.
	}
	harness.Await(t, orders.db, "paid, cancelled: over the limit", `SELECT coalesce(string_agg(status, ', ' ORDER BY id), '') FROM orders`)
	harness.Expect(t, billing.db, 500, `SELECT sum(cents) FROM charges`)
}
