package compat

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/kelseyhightower/envconfig"

	"github.com/amends/amends/apps/payouts"
	"github.com/amends/amends/apps/shop"
	"github.com/amends/amends/internal/cli"
	"github.com/amends/amends/internal/cli/settings"
	"github.com/amends/amends/test/harness"
)

func programs() []cli.Program {
	return []cli.Program{payouts.Program(), shop.ReserveProgram(), shop.SellProgram()}
}

func TestEveryReleasedCommandAndFlagRemains(t *testing.T) {
	keepsEveryLine(t, "commands.txt", func(t *testing.T) (lines []string) {
		for _, p := range programs() {
			lines = append(lines, harness.CommandLines(t, p.Name, p.Commands)...)
		}
		return lines
	})
}

func TestEveryReleasedSettingRemains(t *testing.T) {
	keepsEveryLine(t, "settings.txt", func(t *testing.T) []string {
		var list strings.Builder
		harness.Must(t, envconfig.Usagef("AMENDS", &settings.Settings{}, &list, "{{range .}}{{usage_key .}}={{usage_default .}}\n{{end}}"))
		// The retentions' defaults are those that a new database stores.
		db, _ := harness.Database(t)
		lines := append(splitLines(list.String()), splitLines(harness.Value[string](t, db, `
			SELECT string_agg(format(E'AMENDS_%s_RETENTION=%sh\n', upper(name), extract(epoch FROM retention)::int / 3600), '')
			FROM amends.retentions`))...)
		for _, p := range programs() {
			lines = append(lines, p.Name+": AMENDS_LISTEN="+p.Listen)
		}
		return lines
	})
}

// A ServeMux cannot list its patterns, so they are read from the source, outside comments.
var routePattern = regexp.MustCompile(`//.*|"((?:GET|POST|PUT|PATCH|DELETE) /[^" ]*)"`)

// isPromised leaves out the console's inner pages, which are for people.
func isPromised(server, route string) bool {
	return route != "" && (server != "worker" || route == "GET /{$}" || strings.HasPrefix(route, "POST "))
}

func TestEveryReleasedRouteRemains(t *testing.T) {
	keepsEveryLine(t, "routes.txt", func(t *testing.T) (lines []string) {
		tree := os.DirFS(repository)
		servers := map[string]string{"internal/cli": "all", "apps/shop": "reserve", "apps/payouts": "payouts", "cmd/worker/console": "worker"}
		for pkg, server := range servers {
			files, err := fs.Glob(tree, path.Join(pkg, "*.go"))
			harness.Must(t, err)
			for _, file := range files {
				if strings.HasSuffix(file, "_test.go") {
					continue
				}
				source, err := fs.ReadFile(tree, file)
				harness.Must(t, err)
				for _, match := range routePattern.FindAllStringSubmatch(string(source), -1) {
					if isPromised(server, match[1]) {
						lines = append(lines, server+": "+match[1])
					}
				}
			}
		}
		return lines
	})
}
