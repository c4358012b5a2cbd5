package main

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/amends/amends/internal/testenv"
)

func TestAnInstalledDemoRunsTheProgramsBesideItAndNamesAMissingOne(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	installed, elsewhere := t.TempDir(), t.TempDir()
	for _, program := range []string{"demo", "payouts"} {
		if err := os.Link(testenv.Build(t, "cmd/"+program), filepath.Join(installed, program)); err != nil {
			t.Fatal(err)
		}
	}
	link := filepath.Join(elsewhere, "amends-demo")
	if err := os.Symlink(filepath.Join(installed, "demo"), link); err != nil {
		t.Fatal(err)
	}

	s := startAt(t, link, "payouts", "--pause=1m")
	s.expect(`M1 at B1 pays`)
	s.must(s.process.Signal(os.Interrupt))
	s.expect(`interrupted`)
	s.expectEnd(1)

	s = startAt(t, link, "checkout")
	s.expect(regexp.QuoteMeta(filepath.Join(installed, "checkout")) + `.*must be beside this program.*go install`)
	s.expectEnd(1)
}
