package main

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/amends/amends/saga"
	"github.com/amends/amends/test/harness"
)

const (
	manual = "README.md"
	// sagasPage takes its code from this example too.
	sagasPage = "../../docs/sagas.md"
)

var update = flag.Bool("update", false, "rewrite the generated parts of "+manual)

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	harness.Must(t, err)
	return string(text)
}

func diagram(t *testing.T, definition saga.Definition[Order]) string {
	plan, err := saga.Check(definition)
	harness.Must(t, err)
	return plan.Graph().Mermaid()
}

func routesDiagram() string {
	var b strings.Builder
	b.WriteString("sequenceDiagram\n")
	for _, r := range routes {
		arrow := "->>"
		if strings.HasPrefix(r.event.Name(), "Un") {
			arrow = "-->>"
		}
		fmt.Fprintf(&b, "    %s%s%s: %s\n", r.from, arrow, r.to, r.event.Name())
	}
	return b.String()
}

func TestTheManualsDiagramsAndHistoryAreCurrent(t *testing.T) {
	was := read(t, manual)
	now := was
	for name, text := range map[string]string{
		"steps":        diagram(t, steps(time.Minute)),
		"machine":      diagram(t, machine(time.Minute)),
		"choreography": routesDiagram(),
		"finding":      finding(t, "a compensation that is not idempotent") + "\n",
	} {
		at := regexp.MustCompile("<!-- generated: " + name + " -->\n```\\w+\n([^`]*)```").FindStringSubmatchIndex(now)
		if at == nil {
			t.Fatalf("%s has no block for %q", manual, name)
		}
		now = now[:at[2]] + text + now[at[3]:]
	}
	if *update {
		harness.Must(t, os.WriteFile(manual, []byte(now), 0o644))
	} else if now != was {
		t.Errorf("%s is out of date: run scripts/test ./examples/checkout -run Manual -update", manual)
	}
}

func TestTheManualsCodeIsTheExamples(t *testing.T) {
	t.Parallel()
	words := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	files, err := filepath.Glob("*.go")
	harness.Must(t, err)
	var source strings.Builder
	for _, file := range files {
		source.WriteString(words(read(t, file)))
	}
	blocks := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(read(t, manual)+read(t, sagasPage), -1)
	if len(blocks) == 0 {
		t.Error("the manual has no code")
	}
	for _, block := range blocks {
		if !strings.Contains(source.String(), words(block[1])) {
			t.Errorf("the example no longer has:\n%s", block[1])
		}
	}
}
