package main

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/amends/amends/admin"
	"github.com/amends/amends/test/harness"
)

func TestThePagesOfATraceHaveEachLineOnce(t *testing.T) {
	t.Parallel()
	d := newOperator(t)
	harness.Exec(t, d.db, `SELECT amends.send('shop', 'Sale' || i, '1', key => 'busy') FROM generate_series(1, 5) i`)
	read := func(flags string) (lines []string, next string) {
		got, err := d.run("trace busy --json " + flags)
		harness.Must(t, err)
		var trace admin.Trace
		harness.Must(t, json.Unmarshal([]byte(got), &trace))
		for _, e := range trace.Events {
			lines = append(lines, e.Text)
		}
		return lines, trace.Next
	}

	whole, _ := read("")
	var paged []string
	var next string
	for range 4 {
		var lines []string
		lines, next = read("--limit 3 --after=" + next)
		paged = append(paged, lines...)
	}
	if len(whole) != 10 || next != "" || !slices.Equal(paged, whole) {
		t.Errorf("got %q and then %q, want %q", paged, next, whole)
	}
	if lines, _ := read("--search SALE3"); len(lines) != 2 {
		t.Errorf("the search finds %q", lines)
	}
	d.prints("trace busy --limit 3", "There are more: add --after '3'")
	d.prints("trace busy --after 99", "No line matches.")
	d.fails("trace busy --after x", "earlier page")
}
