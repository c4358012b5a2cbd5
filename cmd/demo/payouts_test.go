package main

import (
	"testing"

	"github.com/amends/amends/internal/testenv"
)

func TestThePayoutsStoryEndsWithOneFileDespiteACrash(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	testenv.Build(t, "cmd/payouts")
	s := start(t, "payouts", "--pause=0")
	for _, pattern := range []string{
		`"Wurth \+ Sohne"`, `status: 409`, `"remembered"`, `uploader takes \S+\.xml`, `is killed`, `status +exporting`, `status +exported`,
		`"too_late"`, `"next-day"`, `<CtrlSum>2526\.79<`, `✓ One file went out, with the 2 payments`,
	} {
		s.expect(pattern)
	}
	s.expectEnd(0)
}
