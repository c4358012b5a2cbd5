package servers

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// find locates a program on PATH, or else in the directories that match the
// patterns. A directory given in the environment variable is the only place
// searched, so that a mistake in it cannot pick another version.
func find(program, variable string, patterns ...string) (string, error) {
	if dir := os.Getenv(variable); dir != "" {
		path, err := exec.LookPath(filepath.Join(dir, program))
		if err != nil {
			return "", fmt.Errorf("find %s in %s: %w", program, variable, err)
		}
		return filepath.Abs(path)
	}
	candidates := []string{program}
	for _, pattern := range append(patterns, filepath.Join(cacheDir(), "*", "bin")) {
		matches, _ := filepath.Glob(filepath.Join(pattern, program)) // A malformed pattern has none.
		slices.Reverse(matches)                                      // Newest first.
		candidates = append(candidates, matches...)
	}
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is not installed: install it as docs/install.md says, or set %s to its directory", program, variable)
}

// cacheDir is where scripts/servers.sh installs what the system lacks.
func cacheDir() string {
	if os.Geteuid() == 0 {
		return "/var/cache/amends"
	}
	return filepath.Join(cmp.Or(os.Getenv("XDG_CACHE_HOME"), os.Getenv("HOME")+"/.cache"), "amends")
}

// findPostgres returns the directory that holds initdb and postgres. Debian,
// Red Hat and Homebrew all keep it off PATH.
func findPostgres() (string, error) {
	initdb, err := find("initdb", "AMENDS_POSTGRES_BIN",
		"/usr/lib/postgresql/[1-9][0-9]/bin", "/usr/pgsql-[1-9][0-9]/bin",
		"/opt/homebrew/opt/postgresql*/bin", "/usr/local/opt/postgresql*/bin")
	if err != nil {
		return "", fmt.Errorf("look for PostgreSQL: %w", err)
	}
	initdb, err = filepath.EvalSymlinks(initdb)
	return filepath.Dir(initdb), err
}

// ClearPostgresEnv unsets the PG* variables. lib/pq fills the gaps in a URL
// from them, so settings meant for another server would reach a private one.
func ClearPostgresEnv() {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "PG") {
			_ = os.Unsetenv(name) // Cannot fail on Unix.
		}
	}
}

// inheritedEnv is the environment without the settings that could point a
// child at somebody's real servers.
func inheritedEnv() []string {
	return slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "PG") || strings.HasPrefix(entry, "AMENDS_") || strings.HasPrefix(entry, "OTEL_")
	})
}
