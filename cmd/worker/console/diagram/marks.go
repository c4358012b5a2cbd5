package diagram

import (
	"slices"

	"github.com/amends/amends/saga"
)

// A Mark is what an instance has made of a node.
type Mark string

// A node that the instance has not reached has no mark.
const (
	Done    Mark = "done"
	Skipped Mark = "skipped"
	Failed  Mark = "failed"
	Current Mark = "current"
	Failing Mark = "failing"
	Stuck   Mark = "stuck"
	End     Mark = "end"
)

// stepMarks says what a line of history leaves on the step that it is about.
var stepMarks = map[string]Mark{
	"done": Done, "skipped": Skipped, "rejected": Failed, "failed": Failed, "timed out": Failed, "interrupted": Failed,
}

// Mark draws an instance on the diagram: where it has been, what failed, and where it is.
func (d *Diagram) Mark(instance saga.Instance) {
	marks := map[string]Mark{}
	// Only steps have actions. A machine's history and tasks are about triggers,
	// whose names may happen to be those of states.
	steps := slices.ContainsFunc(d.Boxes, func(b *Box) bool { return b.Action != "" })
	var graph saga.Graph
	for _, b := range d.Boxes {
		graph.Nodes = append(graph.Nodes, b.Node)
	}
	if steps {
		markSteps(marks, graph, instance.History)
		d.markGroups(marks)
	} else {
		d.markStates(marks, instance.History)
	}

	switch {
	case !instance.Status.Finished():
		marks[instance.State] = Current
	case steps:
		marks[string(instance.Status)] = End
	default:
		marks[instance.State] = End
	}
	for _, task := range instance.Tasks {
		name := instance.State
		if steps {
			name = graph.NodeOf(task.Name)
		}
		switch {
		case task.Stuck || marks[name] == Stuck:
			marks[name] = Stuck
		case task.Failures > 0 || marks[name] == Failing:
			marks[name] = Failing
		default:
			marks[name] = Current
		}
	}
	for _, b := range d.Boxes {
		b.Mark = marks[b.Name]
	}
}

func markSteps(marks map[string]Mark, graph saga.Graph, history []saga.Entry) {
	var previous, cause string
	for _, e := range history {
		// The step that made the saga compensate stays failed, even if it or another of its
		// elements takes effect later. Its failure is the line before.
		if e.What == "turned round" && marks[previous] == Failed {
			cause = previous
		}
		node := graph.NodeOf(e.Subject)
		if mark, ok := stepMarks[e.What]; ok && node != cause {
			marks[node] = mark
		}
		previous = node
	}
}

// markGroups marks each group after its branches, since the history names only those.
// Only a group has several arrows without a label.
func (d *Diagram) markGroups(marks map[string]Mark) {
	branches := map[string][]Mark{}
	for _, a := range d.Arrows {
		if a.Full == "" {
			branches[a.from.Name] = append(branches[a.from.Name], marks[a.to.Name])
		}
	}
	for name, all := range branches {
		switch {
		case len(all) < 2:
		case slices.Contains(all, Failed):
			marks[name] = Failed
		case slices.Contains(all, Done), slices.Contains(all, Skipped):
			marks[name] = Done
		}
	}
}

// markStates blames the last state before the machine took the way back.
func (d *Diagram) markStates(marks map[string]Mark, history []saga.Entry) {
	var last *Box
	for _, e := range history {
		i := slices.IndexFunc(d.Boxes, func(b *Box) bool { return b.Name == e.Detail })
		if e.What != "led to" || i < 0 {
			continue
		}
		if last != nil && !last.Back() && d.Boxes[i].Back() {
			marks[last.Name] = Failed
		}
		last = d.Boxes[i]
		marks[last.Name] = Done
	}
}
