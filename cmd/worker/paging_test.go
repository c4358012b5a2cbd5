package main

import (
	"encoding/json"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/amends/amends/test/harness"
)

func TestEveryListIsPagedAndSearched(t *testing.T) {
	t.Parallel()
	d := newOperator(t)
	d.trips(new(atomic.Bool), "a1", "a2", "b1")
	for range 3 {
		d.prints("messages retry --reason fixed "+d.put(`state = 'dead'`), "Retried 1")
	}
	for line, want := range map[string]int{
		`messages list --search "n":1`: 3, "messages list --settled": 1, "sagas list --oldest": 3, "sagas list --search A": 2, "actions --search fixed": 3, "actions": 4,
	} {
		pages := 0
		for after := ""; pages == 0 || after != "" && pages < 10; pages++ {
			got, err := d.run(line + " --json --limit 1 --after=" + after)
			harness.Must(t, err)
			var c continuation
			harness.Must(t, json.Unmarshal([]byte(got), &c))
			after = c.Next
		}
		if pages != want {
			t.Errorf("%s has %d pages, want %d", line, pages, want)
		}
	}
}

func TestAChangeByFilterShowsPayloadsAndIsOneAction(t *testing.T) {
	t.Parallel()
	d := newOperator(t)
	id := d.put(`state = 'dead'`)
	d.put(`state = 'dead'`)
	var screen strings.Builder
	d.terminal = terminal{strings.NewReader("yes\n"), &screen}
	d.prints("messages revoke --state dead", "revoke 2 messages")
	if !strings.Contains(screen.String(), id+`  Sale to shop  {"N":1}`) {
		t.Errorf("the question is %q", screen.String())
	}
	d.prints("messages revoke --consumer shop", "Nothing was changed.", "revoked already")
	d.prints("consumers resume shop", "Nothing was changed.")
	batch := harness.Value[string](t, d.db, `SELECT batch::text FROM amends.actions ORDER BY id DESC LIMIT 1`)
	d.prints("actions", "2 messages (--batch "+batch+")")
	d.prints("actions --batch "+batch, "message "+id)
}
