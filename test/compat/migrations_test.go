package compat

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"testing"

	"github.com/amends/amends/test/harness"
)

func TestNoReleasedMigrationIsEdited(t *testing.T) {
	keepsEveryLine(t, "migrations.txt", func(t *testing.T) (lines []string) {
		tree := os.DirFS(repository)
		paths, err := fs.Glob(tree, "sql/*/*.sql")
		harness.Must(t, err)
		for _, path := range paths {
			text, err := fs.ReadFile(tree, path)
			harness.Must(t, err)
			lines = append(lines, fmt.Sprintf("%s sha256:%x", path, sha256.Sum256(text)))
		}
		return lines
	})
}
