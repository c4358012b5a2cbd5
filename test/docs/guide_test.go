package docs

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/test/harness"
)

const (
	guide  = "docs/guide.md"
	module = "github.com/amends/amends"
)

// buildGuide writes the guide's files into a module of their own, as a reader
// does, and returns the folder that has the built programs.
func buildGuide(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	write := func(name, text string) {
		path := filepath.Join(dir, name)
		harness.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		harness.Must(t, os.WriteFile(path, []byte(text), 0o644))
	}
	for _, source := range blocks(t, guide, "go") {
		firstLine, _, _ := strings.Cut(source, "\n")
		write(strings.TrimPrefix(firstLine, "// "), source)
	}
	library, err := filepath.Abs(root)
	harness.Must(t, err)
	write("go.sum", readFromRoot(t, "go.sum"))
	write("go.mod", strings.Replace(readFromRoot(t, "go.mod"), module, "shop", 1)+
		"\nrequire "+module+" v0.0.0\n\nreplace "+module+` => "`+library+"\"\n")

	build := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-ldflags=-w", "-o", "bin/", "./billing", "./orders")
	build.Dir = dir
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("build the guide's programs: %v\n%s", err, out)
	}
	return filepath.Join(dir, "bin")
}

// createTable returns the statement that the guide runs on a database.
func createTable(t *testing.T, database string) string {
	t.Helper()
	found := regexp.MustCompile(`psql ` + database + ` -c "(CREATE .*)"`).FindStringSubmatch(readFromRoot(t, guide))
	if found == nil {
		t.Fatalf("the guide creates no table in %s", database)
	}
	return found[1]
}

func TestTheGuidesServicesPayOneOrderAndCancelTheOther(t *testing.T) {
	testenv.Slow(t) // It compiles the library a second time, without the race detector.
	t.Parallel()
	bin, redis := buildGuide(t), testenv.Redis(t)
	start := func(program, databaseURL string, args ...string) {
		cmd := exec.Command(filepath.Join(bin, program), args...)
		cmd.Env = []string{"DATABASE_URL=" + databaseURL, "REDIS_URL=" + redis.URL()}
		cmd.Stderr = t.Output()
		harness.Must(t, cmd.Start())
		t.Cleanup(func() {
			_ = cmd.Process.Signal(os.Interrupt) // If it has ended already, Wait says how.
			if err := cmd.Wait(); err != nil {
				t.Errorf("%s ended with %v", program, err)
			}
		})
	}
	orders, ordersURL := testenv.Database(t)
	billing, billingURL := testenv.Database(t)
	harness.Exec(t, orders, createTable(t, "orders"))
	harness.Exec(t, billing, createTable(t, "billing"))
	const statuses = `SELECT coalesce(string_agg(status, ', ' ORDER BY id), '') FROM orders`

	start("orders", ordersURL, "500", "99900")
	harness.Await(t, orders, "pending, pending", statuses)
	start("billing", billingURL)

	harness.Await(t, orders, "paid, cancelled: over the limit", statuses)
	harness.Expect(t, billing, "1: 500", `SELECT string_agg(order_id || ': ' || cents, ', ') FROM charges`)
}
