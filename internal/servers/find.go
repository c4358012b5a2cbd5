package servers

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// find locates a program. A directory given in the environment variable is the
// only place searched, so that a mistake in it cannot pick another version.
func find(program, variable string, elsewhere ...string) (string, error) {
	if dir := os.Getenv(variable); dir != "" {
		path, err := exec.LookPath(filepath.Join(dir, program))
		if err != nil {
			return "", fmt.Errorf("find %s in %s: %w", program, variable, err)
		}
		return filepath.Abs(path)
	}
	for _, candidate := range append([]string{program}, elsewhere...) {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is not installed: run scripts/test or scripts/demo, which install it, or set %s to its directory", program, variable)
}

// findPostgres returns the directory that holds initdb and postgres.
func findPostgres() (string, error) {
	debian, _ := filepath.Glob("/usr/lib/postgresql/[1-9][0-9]/bin/initdb") // The pattern is well formed.
	slices.Reverse(debian)                                                  // Newest first.
	initdb, err := find("initdb", "AMENDS_POSTGRES_BIN", debian...)
	if err != nil {
		return "", err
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
