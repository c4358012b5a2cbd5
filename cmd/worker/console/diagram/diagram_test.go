package diagram

import (
	"fmt"
	"image"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/amends/amends/saga"
)

func TestAnyGraphFitsWithNoBoxOnAnother(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		statuses := rapid.SampledFrom([]saga.Status{saga.Running, saga.Completed, saga.Compensating, saga.Compensated})
		var g saga.Graph
		for i, status := range rapid.SliceOfN(statuses, 1, 12).Draw(t, "nodes") {
			g.Nodes = append(g.Nodes, saga.Node{Name: fmt.Sprint(i, rapid.String().Draw(t, "name"), "."), Status: status})
		}
		node := rapid.SampledFrom(g.Nodes)
		for _, label := range rapid.SliceOfN(rapid.String(), 0, 30).Draw(t, "edges") {
			g.Edges = append(g.Edges, saga.Edge{From: node.Draw(t, "from").Name, To: node.Draw(t, "to").Name, Label: label})
		}

		d := New(g)
		whole := image.Rect(0, 0, d.Width, d.Height)
		area := func(b *Box) image.Rectangle { return image.Rect(b.X, b.Y, b.X+b.Width, b.Y+b.Height) }
		for i, b := range d.Boxes {
			if !area(b).In(whole) {
				t.Fatalf("%v is outside %v", area(b), whole)
			}
			for _, other := range d.Boxes[:i] {
				if area(b).Overlaps(area(other)) {
					t.Fatalf("%v is on %v", area(b), area(other))
				}
			}
			for _, a := range d.Arrows {
				if label := image.Pt(a.X, a.Y); label.In(area(b)) || !label.In(whole) {
					t.Fatalf("a label at %v is on %v, or outside %v", label, area(b), whole)
				}
			}
		}
	})
}

func TestMarksShowWhereAnInstanceIsAndWhatFailed(t *testing.T) {
	t.Parallel()
	steps := saga.Graph{Nodes: []saga.Node{
		{Name: "a", Action: "call"}, {Name: "undo a", Action: "call", Status: saga.Compensating}, {Name: "b", Action: "call"},
		{Name: "compensated", Status: saga.Compensated},
	}}
	machine := saga.Graph{Nodes: []saga.Node{{Name: "a"}, {Name: "b"}, {Name: "back", Status: saga.Compensating}}}
	for _, c := range []struct {
		graph   saga.Graph
		summary saga.Summary
		history string // subject/what/detail, ...
		want    string
	}{
		{steps, saga.Summary{State: "b", Tasks: []saga.Task{{Name: "b", Failures: 1}}}, "a/failed/,a/done/,b/failed/", "a:done b:failing"},
		{steps, saga.Summary{Status: saga.Compensated}, "a/timed out/,/turned round/,a/done/,undo a/failed/,undo a/done/", "a:failed undo a:done compensated:end"},
		{machine, saga.Summary{State: "b"}, "start/led to/a,Paid/led to/b", "a:done b:current"},
		{machine, saga.Summary{State: "back", Tasks: []saga.Task{{Name: "a", Stuck: true}}}, "start/led to/a,x/led to/b,y/led to/back,a/failed/", "a:done b:failed back:stuck"},
	} {
		instance := saga.Instance{Summary: c.summary}
		for line := range strings.SplitSeq(c.history, ",") {
			parts := strings.Split(line, "/")
			instance.History = append(instance.History, saga.Entry{Subject: parts[0], What: parts[1], Detail: parts[2]})
		}
		d := New(c.graph)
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
