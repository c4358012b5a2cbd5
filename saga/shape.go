package saga

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/amends/amends/internal/pg"
	"github.com/amends/amends/internal/sagasql"
	"github.com/amends/amends/saga/internal/core"
)

var errShapeChanged = errors.New("this version is stored with other steps or states: " +
	"give the change a new version, and register the old one beside it until its instances finish")

// A shape is the structure of a definition, without its code, timeouts and
// retry policies. It is stored and compared as JSON, so a field that is added
// must be omitted when it is zero.
type shape struct {
	Steps   []stepShape           `json:"steps,omitempty"`
	Initial string                `json:"initial,omitempty"`
	States  map[string]stateShape `json:"states,omitempty"`
}

type stepShape struct {
	Name  string      `json:"name"`
	Do    actionShape `json:"do"`
	Undo  actionShape `json:"undo,omitzero"`
	Pivot bool        `json:"pivot,omitempty"`

	Each        bool        `json:"each,omitempty"`
	Conditional bool        `json:"conditional,omitempty"`
	Parallel    []stepShape `json:"parallel,omitempty"`
}

func stepShapes(steps []core.Step) (shapes []stepShape) {
	action := func(a core.Action) actionShape { return actionShape{a.Kind, a.Consumer, a.Type} }
	for _, s := range steps {
		shapes = append(shapes, stepShape{s.Name, action(s.Do), action(s.Undo), s.Pivot, s.Each, s.Conditional, stepShapes(s.Parallel)})
	}
	return shapes
}

type actionShape struct {
	Kind     core.Kind `json:"kind"`
	Consumer string    `json:"consumer,omitempty"`
	Type     string    `json:"type,omitempty"`
}

type stateShape struct {
	Status core.Status `json:"status"`
	// Targets holds the states that each trigger may lead to, by "kind:name".
	Targets map[string][]string `json:"targets,omitempty"`
}

func shapeOf(d *core.Definition) shape {
	s := shape{Steps: stepShapes(d.Steps), States: map[string]stateShape{}}
	for i, state := range d.States {
		if i == 0 {
			s.Initial = state.Name
		}
		targets := map[string][]string{}
		for _, t := range state.Transitions {
			to := slices.Clone(t.To)
			if len(to) > 1 {
				// The first is the default. The order of the others has no meaning.
				slices.Sort(to[1:])
			}
			targets[string(t.Trigger.Kind)+":"+t.Trigger.Name] = to
		}
		if len(state.Next) > 0 {
			targets[string(core.OnReenter)+":"] = slices.Sorted(slices.Values(state.Next))
		}
		s.States[state.Name] = stateShape{state.Status, targets}
	}
	return s
}

// define stores a version, and refuses one that is stored with another shape.
// It does so even if no instance is unfinished: a process that has the stored
// shape may still start or run one.
func define(ctx context.Context, tx *pg.Tx, plan Plan) error {
	d, graph := core.Open(plan), plan.Graph()
	graphJSON, graphErr := json.Marshal(graph)
	shapeJSON, shapeErr := json.Marshal(shapeOf(d))
	if err := errors.Join(graphErr, shapeErr); err != nil {
		return err
	}
	stored, err := sagasql.DefineSaga(ctx, tx, sagasql.SagaVersion{Name: d.Name, Version: d.Version}, graphJSON, shapeJSON)
	if err != nil {
		return err
	}
	var storedGraph Graph
	if err := json.Unmarshal(stored.Graph, &storedGraph); err != nil {
		return err
	}
	// The first release stores only a graph, and may replace it. Where there is no
	// shape, the graph's labels are the only record of the actions and triggers.
	if stored.OtherShape || !sameGraph(storedGraph, graph, !stored.HadShape) {
		return errShapeChanged
	}
	return nil
}

// sameGraph compares two graphs, in whatever order they list their parts.
func sameGraph(a, b Graph, withLabels bool) bool {
	parts := func(g Graph) (nodes map[Node]bool, edges map[Edge]bool) {
		nodes, edges = map[Node]bool{}, map[Edge]bool{}
		for i, node := range g.Nodes {
			if !withLabels {
				node.Action = ""
			}
			nodes[node] = i == 0
		}
		for _, edge := range g.Edges {
			if !withLabels {
				edge.Label = ""
			}
			edges[edge] = true
		}
		return nodes, edges
	}
	nodesA, edgesA := parts(a)
	nodesB, edgesB := parts(b)
	return maps.Equal(nodesA, nodesB) && maps.Equal(edgesA, edgesB)
}
