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

func readFromRoot(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("..", "..", path))
	harness.Must(t, err)
	return string(text)
}

// snippets returns the code in one language from the library's pages of the manual.
func snippets(t *testing.T, language string) (found []string) {
	t.Helper()
	pages := readFromRoot(t, "README.md") + readFromRoot(t, "docs/messaging.md") + readFromRoot(t, "docs/adopting.md")
	for _, block := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(pages, -1) {
		found = append(found, strings.Split(block[1], "\n\n")...)
	}
	if len(found) == 0 {
		t.Fatalf("the manual has no %s", language)
	}
	return found
}

func TestTheManualsGoIsFromExamplesThatRun(t *testing.T) {
	t.Parallel()
	words := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	examples := words(readFromRoot(t, "outbox/example_test.go") + readFromRoot(t, "inbox/example_test.go") +
		readFromRoot(t, "test/docs/readme_test.go"))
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
