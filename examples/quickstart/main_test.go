package main

import (
	"os/exec"
	"testing"

	"github.com/amends/amends/internal/testenv"
	"github.com/amends/amends/test/harness"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestTheGreetingComesBackAndIsSettled(t *testing.T) {
	db, url := testenv.Database(t)
	cmd := exec.CommandContext(t.Context(), testenv.Build(t, "github.com/amends/amends/examples/quickstart"))
	cmd.Env = []string{"AMENDS_DATABASE_URL=" + url}
	cmd.Stderr = t.Output()

	printed, err := cmd.Output()

	if err != nil || string(printed) != "Hello, world\n" {
		t.Fatalf("it printed %q and ended with %v", printed, err)
	}
	harness.Expect(t, db, "applied", `SELECT verdict FROM amends.history`)
}
