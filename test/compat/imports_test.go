package compat

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/amends/amends/"

// layers is the order of imports: a package may import those of a later layer. A
// package belongs to the first layer that matches its path.
var layers = []struct {
	packages *regexp.Regexp
	// mingle lets the layer's packages import one another.
	mingle bool
}{
	{packages: paths(`cmd/[^/]+|examples/.+`)},
	{packages: paths(`cmd/internal/.+`), mingle: true},
	{packages: paths(`amendstest|amendshttp|saga/sagatest|tables|internal/(rig|scenario|topology)`)},
	{packages: paths(`jobs`)},
	{packages: paths(`saga|saga/internal/.+`), mingle: true},
	{packages: paths(`outbox|inbox|redispub`)},
	{packages: paths(`internal/.+|sql/.+`), mingle: true},
	{packages: paths(`message`)},
}

var (
	// testOnly packages start servers, or need the testing package.
	testOnly = paths(`internal/(rig|scenario|servers|testenv|topology)`)
	// otelAPI is the part of OpenTelemetry that binds a program to no SDK. Its root
	// package, which holds the globals, is left out.
	otelAPI = paths(`go.opentelemetry.io/otel/(attribute|baggage|codes|propagation|semconv/.+|(metric|trace)(/noop|/embedded)?)`)
)

func paths(pattern string) *regexp.Regexp { return regexp.MustCompile(`^(` + pattern + `)$`) }

func layerOf(pkg string) int {
	for i, layer := range layers {
		if layer.packages.MatchString(pkg) {
			return i
		}
	}
	return -1
}

func within(pkg, folder string) bool { return slices.Contains(strings.Split(pkg, "/"), folder) }

// objection says why pkg must not import a path, or is empty.
func objection(pkg, path string) string {
	library := !within(pkg, "cmd") && !within(pkg, "examples") && !testOnly.MatchString(pkg)
	imported, ours := strings.CutPrefix(path, module)
	telemetry := strings.HasPrefix(path, "go.opentelemetry.io/") || strings.HasPrefix(path, "github.com/prometheus/")
	switch from, to := layerOf(pkg), layerOf(imported); {
	case library && telemetry && !otelAPI.MatchString(path):
		return "of telemetry, the library takes only OpenTelemetry's API"
	case !ours:
		return ""
	case within(pkg, "examples") && within(imported, "internal"):
		return "an example uses only the public API"
	case library && testOnly.MatchString(imported):
		return "that is for tests"
	case to < from, to == from && !layers[from].mingle:
		return "that is against the order of the layers"
	}
	return ""
}

func TestImportsRunOneWay(t *testing.T) {
	t.Parallel()
	list := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"...")
	list.Stderr = t.Output()
	output, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	for _, line := range splitLines(string(output)) {
		pkg, imports, _ := strings.Cut(strings.TrimPrefix(line, module), " ")
		if layerOf(pkg) < 0 {
			t.Errorf("%q is in no layer: give it one", pkg)
			continue
		}
		for path := range strings.FieldsSeq(imports) {
			if why := objection(pkg, path); why != "" {
				t.Errorf("%s imports %s: %s", pkg, path, why)
			}
		}
	}
}

func TestEachKindOfWrongImportIsCaught(t *testing.T) {
	t.Parallel()
	for _, wrong := range [][2]string{
		{"outbox", module + "inbox"},
		{"inbox", module + "outbox"},
		{"saga", module + "jobs"},
		{"internal/store", module + "outbox"},
		{"message", module + "internal/wire"},
		{"amendstest", module + "internal/servers"},
		{"examples/checkout", module + "internal/loop"},
		{"internal/telemetry", "go.opentelemetry.io/otel/sdk/trace"},
	} {
		if objection(wrong[0], wrong[1]) == "" {
			t.Errorf("%s may import %s", wrong[0], wrong[1])
		}
	}
}
