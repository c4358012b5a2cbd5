package compat

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"testing"

	"github.com/amends/amends/internal/rig"
)

func TestNoReleasedMigrationIsEdited(t *testing.T) {
	keepsEveryLine(t, "migrations.txt", func(t *testing.T) (lines []string) {
		tree := os.DirFS(repository)
		paths, err := fs.Glob(tree, "sql/*/*.sql")
		rig.Must(t, err)
		for _, path := range paths {
			text, err := fs.ReadFile(tree, path)
			rig.Must(t, err)
			lines = append(lines, fmt.Sprintf("%s sha256:%x", path, sha256.Sum256(text)))
		}
		return lines
	})
}
