package docs

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/amends/amends/test/harness"
)

var (
	codeBlock   = regexp.MustCompile("(?s)```.*?```")
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.+)$`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
	// pageName is how comments, messages and scripts name a page.
	pageName = regexp.MustCompile(`\b(docs|apps)/[\w/]+\.md(#[\w-]+)?`)
)

// files returns the repository's files, without generated ones and earlier releases' data.
func files(t *testing.T) (found []string) {
	t.Helper()
	harness.Must(t, fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", "bin", "dist", "node_modules", "testdata"}, entry.Name()):
			return fs.SkipDir
		case entry.Type().IsRegular():
			found = append(found, name)
		}
		return nil
	}))
	return found
}

func prose(t *testing.T, page string) string {
	t.Helper()
	return codeBlock.ReplaceAllString(readFromRoot(t, page), "")
}

// checkTarget checks that a file exists, and has the heading that an anchor names.
func checkTarget(t *testing.T, from, file, anchor string) {
	t.Helper()
	if _, err := os.Stat(path.Join(root, file)); err != nil {
		t.Errorf("%s refers to %s, which does not exist", from, file)
		return
	}
	if anchor == "" {
		return
	}
	for _, title := range heading.FindAllStringSubmatch(prose(t, file), -1) {
		if anchor == strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-") {
			return
		}
	}
	t.Errorf("%s refers to %s#%s, which has no such heading", from, file, anchor)
}

func TestEveryLinkHasATargetAndEveryPageIsLinked(t *testing.T) {
	t.Parallel()
	pages := slices.DeleteFunc(files(t), func(name string) bool { return path.Ext(name) != ".md" })
	linked := map[string]bool{}
	for _, page := range pages {
		for _, match := range link.FindAllStringSubmatch(prose(t, page), -1) {
			if strings.Contains(match[1], "://") {
				continue
			}
			relative, anchor, _ := strings.Cut(match[1], "#")
			file := page
			if relative != "" {
				file = path.Join(path.Dir(page), relative)
				linked[file] = true
			}
			checkTarget(t, page, file, anchor)
		}
	}
	if len(linked) == 0 {
		t.Fatal("found no links")
	}
	for _, page := range pages {
		if strings.HasPrefix(page, "docs/") && !linked[page] {
			t.Errorf("no page links to %s", page)
		}
	}
}

func TestEveryPageThatTheCodeNamesExists(t *testing.T) {
	t.Parallel()
	for _, name := range files(t) {
		if path.Ext(name) == ".md" {
			continue
		}
		for _, reference := range pageName.FindAllString(readFromRoot(t, name), -1) {
			file, anchor, _ := strings.Cut(reference, "#")
			checkTarget(t, name, file, anchor)
		}
	}
}
