package diagram

import (
	"strings"
	"testing"

	"github.com/amends/amends/saga"
)

func TestEachBranchOfAGroupHasItsOwnMark(t *testing.T) {
	t.Parallel()
	graph := saga.Graph{
		Nodes: []saga.Node{{Name: "book"}, {Name: "hotel", Action: "call"}, {Name: "seat", Action: "call"}, {Name: "pay", Action: "call"}},
		Edges: []saga.Edge{{From: "book", To: "hotel"}, {From: "book", To: "seat"}, {From: "hotel", To: "pay"}, {From: "seat", To: "pay"}},
	}
	compensated := saga.Summary{Status: saga.Compensated}
	for _, c := range []struct {
		summary saga.Summary
		history string // subject/what, ...
		want    string
	}{
		{saga.Summary{State: "book", Tasks: []saga.Task{{Name: "seat[1]"}}}, "hotel/done,seat[0]/done", "book:current hotel:done seat:current"},
		{
			saga.Summary{State: "book", Tasks: []saga.Task{{Name: "hotel", Failures: 1}, {Name: "seat[0]", Stuck: true}, {Name: "seat[1]"}}},
			"hotel/failed", "book:current hotel:failing seat:stuck",
		},
		{saga.Summary{State: "pay"}, "hotel/skipped,seat[0]/done", "book:done hotel:skipped seat:done pay:current"},
		{compensated, "hotel/done,seat[0]/rejected,/turned round,seat[1]/done", "book:failed hotel:done seat:failed"},
		{compensated, "hotel/failed,seat[0]/rejected,/turned round,hotel/done", "book:failed hotel:done seat:failed"},
	} {
		instance := saga.Instance{Summary: c.summary}
		for line := range strings.SplitSeq(c.history, ",") {
			subject, what, _ := strings.Cut(line, "/")
			instance.History = append(instance.History, saga.Entry{Subject: subject, What: what})
		}
		d := New(graph)
		d.Mark(instance)
		var marks []string
		for _, b := range d.Boxes {
			if b.Mark != "" {
				marks = append(marks, b.Name+":"+string(b.Mark))
			}
		}
		if got := strings.Join(marks, " "); got != c.want {
			t.Errorf("%s:\ngot  %s\nwant %s", c.history, got, c.want)
		}
	}
}
