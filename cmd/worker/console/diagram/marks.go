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
	late := map[string]bool{}
	for _, e := range history {
		// A step that timed out and then took effect is still why the saga turned round.
		node := graph.NodeOf(e.Subject)
		if mark, ok := stepMarks[e.What]; ok && !late[node] {
			marks[node] = mark
		}
		if e.What == "turned round" {
			for name, mark := range marks {
				late[name] = mark == Failed
			}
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
