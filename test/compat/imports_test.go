package compat

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const (
	module = "github.com/amends/amends"
	// rootPackage stands for the module's root among the other packages' paths.
	rootPackage = "amends"
)

// layers is the order of imports, from the top. A package may import those of a
// later layer, and those of its own layer that are in its own top-level folder
// or, under cmd/, apps/ and examples/, in its own program.
var layers = []*regexp.Regexp{
	paths(`test/.+`),
	paths(`cmd/.+|examples/.+`),
	paths(`apps/.+`),
	serverTools,
	programFrame,
	paths(`admin|admin/internal/.+|amendstest|saga/sagatest|tables`),
	paths(rootPackage),
	paths(`jobs|amendshttp|amendspgx`),
	paths(`saga|saga/internal/.+`),
	paths(`outbox|inbox|redispub`),
	paths(`internal/.+`),
	paths(`sql/.+`),
	paths(`internal/migrate`),
	paths(`message`),
}

var (
	// programFrame is what the programs share: flags, settings, serving and output.
	programFrame = paths(`internal/(cli(/.+)?|escape)`)
	// serverTools start servers and programs, for tests and the demo.
	serverTools = paths(`internal/(servers|stack|testenv)`)
	// databaseAccess is every way to run SQL other than through admin.
	databaseAccess = paths(`database/sql|github.com/(lib/pq|jmoiron/sqlx|jackc/pgx)(/.+)?|` + module + `/(tables|internal/(pg|\w+sql))`)
	// otelAPI is the part of OpenTelemetry that binds a program to no SDK. Its root
	// package, which holds the globals, is left out.
	otelAPI = paths(`go.opentelemetry.io/otel/(attribute|baggage|codes|propagation|semconv/.+|(metric|trace)(/noop|/embedded)?)`)
)

func paths(pattern string) *regexp.Regexp { return regexp.MustCompile(`^(` + pattern + `)$`) }

// layerOf returns the index of a package's layer, or -1. A layer that names an
// internal package takes precedence over the one for all of them.
func layerOf(pkg string) int {
	const anyInternal = "internal/other"
	named := slices.IndexFunc(layers, func(layer *regexp.Regexp) bool {
		return layer.MatchString(pkg) && !layer.MatchString(anyInternal)
	})
	if named >= 0 {
		return named
	}
	return slices.IndexFunc(layers, func(layer *regexp.Regexp) bool { return layer.MatchString(pkg) })
}

// ownerOf returns the folder whose packages may import one another within a layer.
func ownerOf(pkg string) string {
	parts := strings.Split(pkg, "/")
	if slices.Contains([]string{"cmd", "apps", "examples"}, parts[0]) {
		return parts[0] + "/" + parts[1]
	}
	return parts[0]
}

func under(pkg, folder string) bool { return strings.HasPrefix(pkg+"/", folder+"/") }

// inModule returns an import path as a path from the module's root.
func inModule(path string) (pkg string, ok bool) {
	if path == module {
		return rootPackage, true
	}
	return strings.CutPrefix(path, module+"/")
}

// brokenRule says why pkg must not import a path, or is empty.
func brokenRule(pkg, path string) string {
	imported, ours := inModule(path)
	from, to := layerOf(pkg), layerOf(imported)
	library := from > slices.Index(layers, programFrame)
	telemetry := strings.HasPrefix(path, "go.opentelemetry.io/") || strings.HasPrefix(path, "github.com/prometheus/")
	switch {
	case library && telemetry && !otelAPI.MatchString(path):
		return "of telemetry, the library takes only OpenTelemetry's API"
	case under(pkg, "cmd/worker") && databaseAccess.MatchString(path):
		return "the worker and its console reach the database only through admin"
	case (under(path, "github.com/jackc/pgx") || imported == "amendspgx") && pkg != "amendspgx" && !under(pkg, "examples") && !under(pkg, "test"):
		return "only a program that imports amendspgx links pgx"
	case !ours:
		return ""
	case under(pkg, "examples") && under(imported, "internal"):
		return "an example uses only the public API"
	case under(pkg, "apps") && under(imported, "internal") && !programFrame.MatchString(imported):
		return "an app uses only the public API and the programs' frame"
	case to < from, to == from && ownerOf(pkg) != ownerOf(imported):
		return "that is against the order of the layers"
	}
	return ""
}

// Imports in _test.go files are not checked.
func TestImportsFollowTheLayers(t *testing.T) {
	t.Parallel()
	list := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...")
	list.Dir, list.Stderr = repository, t.Output()
	output, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	for _, line := range splitLines(string(output)) {
		importer, imports, _ := strings.Cut(line, " ")
		pkg, _ := inModule(importer)
		if layerOf(pkg) < 0 {
			t.Errorf("%q is in no layer: give it one", pkg)
			continue
		}
		for path := range strings.FieldsSeq(imports) {
			if why := brokenRule(pkg, path); why != "" {
				t.Errorf("%s imports %s: %s", pkg, strings.TrimPrefix(path, module+"/"), why)
			}
		}
	}
}

func TestEachKindOfWrongImportIsCaught(t *testing.T) {
	t.Parallel()
	for _, wrong := range [][2]string{
		{"outbox", module + "/inbox"},
		{"saga", module + "/jobs"},
		{"internal/pg", "github.com/jackc/pgx/v5/pgconn"},
		{"amendstest", module + "/amendspgx"},
		{"jobs", module},
		{rootPackage, module + "/admin"},
		{"admin", module + "/internal/cli"},
		{"internal/pg", module + "/outbox"},
		{"message", module + "/internal/wire"},
		{"amendstest", module + "/internal/servers"},
		{"examples/checkout", module + "/internal/cli"},
		{"apps/shop", module + "/internal/pg"},
		{"apps/shop", module + "/apps/payouts"},
		{"cmd/sell", module + "/cmd/worker/console"},
		{"cmd/worker", module + "/internal/outboxsql"},
		{"cmd/worker/console", "database/sql"},
		{"cmd/demo", module + "/test/harness"},
		{"internal/telemetry", "go.opentelemetry.io/otel/sdk/trace"},
	} {
		if brokenRule(wrong[0], wrong[1]) == "" {
			t.Errorf("%s may import %s", wrong[0], wrong[1])
		}
	}
}
