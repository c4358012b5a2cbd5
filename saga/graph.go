package saga

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/amends/amends/saga/internal/core"
)

// A Graph is the shape of a definition, without its code.
type Graph struct {
	Name    string `json:"name"`
	Version int    `json:"version"`
	// Nodes begin with the first step or state.
	Nodes []Node `json:"nodes"`
	Edges []Edge `json:"edges"`
}

// A Node is a state, a step or a compensation. Its name is what
// [Summary.State] says of an instance that is there.
type Node struct {
	Name   string `json:"name"`
	Status Status `json:"status"`
	// Action describes a step's or a compensation's work.
	Action string `json:"action,omitempty"`
}

// An Edge is a way from one node to another.
type Edge struct {
	From  string `json:"from"`
	To    string `json:"to"`
	Label string `json:"label,omitempty"`
}

// Graph returns the plan's shape. That of the zero Plan is empty.
func (p Plan) Graph() Graph {
	d := core.Open(p)
	if d == nil {
		return Graph{}
	}
	// Register compares the nodes and edges with the stored ones, and for a version
	// that only the first release has registered, their labels too.
	g := Graph{Name: d.Name, Version: d.Version}
	for _, state := range d.States {
		g.Nodes = append(g.Nodes, Node{Name: state.Name, Status: Status(state.Status)})
		for _, to := range state.Next {
			g.Edges = append(g.Edges, Edge{state.Name, to, enterLabel})
		}
		for _, t := range state.Transitions {
			if len(t.To) == 0 {
				t.To = []string{state.Name}
			}
			for _, to := range t.To {
				g.Edges = append(g.Edges, Edge{state.Name, to, t.Trigger.String()})
			}
		}
	}
	if len(d.Steps) > 0 {
		g.addSteps(d.Steps)
	}
	return g
}

// enterLabel labels the edge to a state that an Enter may move on to.
const enterLabel = "on entry"

// ownUndoLabels label the edge from a step to its own compensation: they say why a step that
// did not succeed may still need to be undone.
var ownUndoLabels = map[core.Kind]string{core.Call: "in doubt", core.Remote: "applied too late"}

func (g *Graph) addSteps(steps []core.Step) {
	back, pivoted := string(Compensated), false
	for i, step := range steps {
		node, next := Node{step.Name, Running, describe(&step, step.Do)}, string(Completed)
		if i+1 < len(steps) {
			next = steps[i+1].Name
		}
		if len(step.Parallel) > 0 {
			back = g.addGroup(&step, next, back, pivoted)
			continue
		}
		g.Edges = append(g.Edges, Edge{From: step.Name, To: next})
		switch {
		case step.Pivot:
			node.Action, pivoted = node.Action+", the pivot", true
			g.Edges = append(g.Edges, Edge{step.Name, back, "rejected"})
		case !pivoted:
			g.Edges = append(g.Edges, Edge{step.Name, back, "no effect"})
		}
		g.Nodes = append(g.Nodes, node)

		if step.Undo.Kind != "" {
			undo := core.UndoName(step.Name)
			g.Nodes = append(g.Nodes, Node{undo, Compensating, describe(&step, step.Undo)})
			g.Edges = append(g.Edges, Edge{From: undo, To: back})
			if step.Each {
				g.Edges = append(g.Edges, Edge{step.Name, undo, "an element fails"})
			} else if label, ok := ownUndoLabels[step.Do.Kind]; ok {
				g.Edges = append(g.Edges, Edge{step.Name, undo, label})
			}
			back = undo
		}
	}
	g.Nodes = append(g.Nodes, Node{Name: string(Completed), Status: Completed}, Node{Name: string(Compensated), Status: Compensated})
}

// handlesCancel is true for any saga of steps, and for a machine with an [OnCancel].
func (g Graph) handlesCancel() bool {
	return slices.ContainsFunc(g.Nodes, func(n Node) bool { return n.Action != "" }) ||
		slices.ContainsFunc(g.Edges, func(e Edge) bool { return e.Label == string(core.OnCancel) })
}

// addGroup adds a group that leads to next, or else back to an earlier compensation. It returns
// where a later step goes back to.
func (g *Graph) addGroup(group *core.Step, next, back string, pivoted bool) string {
	g.Nodes = append(g.Nodes, Node{group.Name, Running, describe(group, group.Do)})
	undoGroup := back
	if slices.ContainsFunc(group.Parallel, func(b core.Step) bool { return b.Undo.Kind != "" }) {
		undoGroup = core.UndoName(group.Name)
		g.Nodes = append(g.Nodes, Node{undoGroup, Compensating, describe(group, group.Undo)})
	}
	for _, branch := range group.Parallel {
		g.Nodes = append(g.Nodes, Node{branch.Name, Running, describe(&branch, branch.Do)})
		g.Edges = append(g.Edges, Edge{From: group.Name, To: branch.Name}, Edge{From: branch.Name, To: next})
		if branch.Undo.Kind != "" {
			undo := core.UndoName(branch.Name)
			g.Nodes = append(g.Nodes, Node{undo, Compensating, describe(&branch, branch.Undo)})
			g.Edges = append(g.Edges, Edge{From: undoGroup, To: undo}, Edge{From: undo, To: back})
		}
	}
	if !pivoted {
		g.Edges = append(g.Edges, Edge{group.Name, undoGroup, "a branch fails"})
	}
	return undoGroup
}

// NodeOf returns the name of the node that a task or a history entry of a saga of steps is about:
// "seat" for the element "seat[2]".
func (g Graph) NodeOf(subject string) string {
	if slices.ContainsFunc(g.Nodes, func(n Node) bool { return n.Name == subject }) {
		return subject
	}
	return core.WithoutElement(subject)
}

// waitsForOutside reports whether an event or a cancel can move a machine that is in a state.
// It relies on the labels that [core.Trigger.String] gives.
func (g Graph) waitsForOutside(state string) bool {
	return slices.ContainsFunc(g.Edges, func(e Edge) bool {
		own := e.Label == enterLabel || e.Label == string(core.OnTimeout) || strings.HasPrefix(e.Label, string(core.OnTimer)+" ") ||
			strings.HasSuffix(e.Label, " "+string(core.OnApplied)) || strings.HasSuffix(e.Label, " "+string(core.OnRejected))
		return e.From == state && !own
	})
}

func describe(step *core.Step, a core.Action) string {
	text := string(a.Kind)
	switch a.Kind {
	case core.Remote:
		text = a.Type + " to " + a.Consumer
	case core.Await:
		text = "await " + a.Type
	case "":
		text = "in parallel"
	default:
	}
	if step.Each {
		text += ", for each"
	}
	if step.Conditional {
		text += ", if needed"
	}
	return text
}

// Mermaid draws the graph as a Mermaid flowchart, with the edges into compensation dotted.
func (g Graph) Mermaid() string {
	var b strings.Builder
	b.WriteString("flowchart TD\n")
	number, undoing := map[string]int{}, map[string]bool{}
	for i, n := range g.Nodes {
		number[n.Name], undoing[n.Name] = i, n.Status == Compensating || n.Status == Compensated
		text, shape := mermaidText(n.Name), `    n%d["%s"]`
		if n.Action != "" {
			text += "<br>(" + mermaidText(n.Action) + ")"
		}
		if n.Status.Finished() {
			shape = `    n%d(["%s"])`
		}
		fmt.Fprintf(&b, shape+"\n", i, text)
	}
	for _, e := range g.Edges {
		arrow := "-->"
		if undoing[e.To] {
			arrow = "-.->"
		}
		if e.Label != "" {
			arrow += `|"` + mermaidText(e.Label) + `"|`
		}
		fmt.Fprintf(&b, "    n%d %s n%d\n", number[e.From], arrow, number[e.To])
	}
	return b.String()
}

// mermaidText writes all but plain words as entity codes, so that a name can be
// neither markup nor a terminal's escape sequence.
func mermaidText(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune(" ,.-", r) {
			b.WriteRune(r)
		} else {
			fmt.Fprintf(&b, "#%d;", r)
		}
	}
	return b.String()
}
