package docs

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/amends/amends/outbox"
	"github.com/amends/amends/test/harness"
)

const root = "../.."

func readFromRoot(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(root, path))
	harness.Must(t, err)
	return string(text)
}

// blocks returns a page's code blocks in one language.
func blocks(t *testing.T, page, language string) (found []string) {
	t.Helper()
	for _, block := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(readFromRoot(t, page), -1) {
		found = append(found, block[1])
	}
	if len(found) == 0 {
		t.Fatalf("%s has no %s", page, language)
	}
	return found
}

// snippets returns the code on the messaging page, split at empty lines.
func snippets(t *testing.T, language string) []string {
	t.Helper()
	return strings.Split(strings.Join(blocks(t, "docs/messaging.md", language), "\n"), "\n\n")
}

func TestTheReadmesProgramIsTheQuickstart(t *testing.T) {
	t.Parallel()
	if !slices.Equal(blocks(t, "README.md", "go"), []string{readFromRoot(t, "examples/quickstart/main.go")}) {
		t.Error("the program in README.md differs from examples/quickstart/main.go")
	}
}

func TestTheManualsGoIsFromExamplesThatRun(t *testing.T) {
	t.Parallel()
	words := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	examples := words(readFromRoot(t, "outbox/example_test.go") + readFromRoot(t, "inbox/example_test.go") +
		readFromRoot(t, "schedule_example_test.go"))
	for _, snippet := range snippets(t, "go") {
		if !strings.Contains(examples, words(snippet)) {
			t.Errorf("no example has:\n%s", snippet)
		}
	}
}

func TestTheManualsSQLRunsAndItsGrantsSuffice(t *testing.T) {
	t.Parallel()
	db, _ := harness.Database(t)
	harness.Must(t, outbox.New(db, nil, outbox.Config{}).Declare(t.Context(), outbox.Consumer{Name: "sell", Events: []string{"Placed"}}))
	statements := snippets(t, "sql")
	sends := slices.DeleteFunc(slices.Clone(statements), func(s string) bool { return !strings.HasPrefix(s, "SELECT amends.") })

	tx := harness.Begin(t, db)
	defer tx.Rollback()
	for _, statement := range slices.Concat(
		[]string{`CREATE ROLE storefront`}, statements,
		[]string{`SET LOCAL ROLE storefront`, `SELECT amends.publish('Unrouted', '{}')`}, sends,
	) {
		if _, err := tx.ExecContext(t.Context(), statement); err != nil {
			t.Fatalf("%s\n%v", statement, err)
		}
	}
}
