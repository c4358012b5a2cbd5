// Package diagram lays a saga's graph out in two columns: the way forward runs
// down the left, and the way back runs up the right. It gives coordinates, and
// leaves the drawing to a template.
package diagram

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/amends/amends/saga"
)

// Lengths are in CSS pixels. Text is measured by its count of characters, at
// widths that suit the stylesheet's sizes.
const (
	margin     = 8
	rowGap     = 44
	lineHeight = 16
	trackGap   = 20
	nameChar   = 8
	smallChar  = 6
	longest    = 30 // characters; a longer text is cut
)

// A Diagram is a graph with a place for everything.
type Diagram struct {
	Width, Height int
	Boxes         []*Box
	Arrows        []*Arrow
}

// A Box is a node in its place.
type Box struct {
	saga.Node
	X, Y, Width, Height int
	Title               string
	// Lines go under the title: the action, and the triggers that lead nowhere else.
	Lines []Line
	Mark  Mark

	row     int
	in, out []*Arrow // those that cross between the columns
}

// A Line is small text in a Box. Y counts from the top of that.
type Line struct {
	Text string
	Y    int
}

// Back reports whether the box is on the way back.
func (b *Box) Back() bool { return b.Status == saga.Compensating || b.Status == saga.Compensated }

// TextTop is how far down the text begins, to be in the middle of a tall box.
func (b *Box) TextTop() int { return (b.Height - b.textHeight()) / 2 }

func (b *Box) textHeight() int { return 38 + lineHeight*len(b.Lines) }

func (b *Box) addLine(text string) {
	b.Lines = append(b.Lines, Line{cut(text), 40 + lineHeight*len(b.Lines)})
}

// New lays a graph out.
func New(g saga.Graph) *Diagram {
	d := &Diagram{}
	named := map[string]*Box{}
	for _, n := range g.Nodes {
		b := &Box{Node: n, Title: cut(n.Name)}
		if n.Action != "" {
			b.addLine(n.Action)
		}
		named[n.Name] = b
		d.Boxes = append(d.Boxes, b)
	}
	for _, e := range g.Edges {
		d.connect(named[e.From], named[e.To], e.Label)
	}
	d.place(d.assignRows())
	return d
}

// connect adds an edge. Those with the same ends share an arrow.
func (d *Diagram) connect(from, to *Box, label string) {
	same := slices.IndexFunc(d.Arrows, func(a *Arrow) bool { return a.from == from && a.to == to })
	switch {
	case from == nil || to == nil:
	case from == to:
		from.addLine("↻ " + label)
	case same >= 0:
		d.Arrows[same].Full = strings.Trim(d.Arrows[same].Full+", "+label, ", ")
	default:
		a := &Arrow{from: from, to: to, Full: label}
		d.Arrows = append(d.Arrows, a)
		if a.crosses() {
			from.out = append(from.out, a)
			to.in = append(to.in, a)
		}
	}
}

// assignRows keeps the forward nodes in their order, with the ends last. A node
// on the way back goes beside the last one that turns to it, or as near below as
// there is room. It returns how many rows there are.
func (d *Diagram) assignRows() int {
	var forward, ends, back []*Box
	for _, b := range d.Boxes {
		switch {
		case b.Back():
			back = append(back, b)
		case b.Status.Finished():
			ends = append(ends, b)
		default:
			forward = append(forward, b)
		}
	}
	forward = append(forward, ends...)
	for i, b := range forward {
		b.row = i
	}
	for _, b := range back {
		for _, a := range b.in {
			b.row = max(b.row, a.from.row)
		}
	}
	distance := d.distancesToEnd()
	slices.SortStableFunc(back, func(a, b *Box) int { return cmp.Or(distance[a]-distance[b], a.row-b.row) })
	free := 0
	for _, b := range back {
		b.row = max(b.row, free)
		free = b.row + 1
	}
	return max(len(forward), free)
}

// distancesToEnd counts the arrows from each node on the way back to its end.
func (d *Diagram) distancesToEnd() map[*Box]int {
	distance := map[*Box]int{}
	queue := slices.DeleteFunc(slices.Clone(d.Boxes), func(b *Box) bool { return b.Status != saga.Compensated })
	for ; len(queue) > 0; queue = queue[1:] {
		for _, a := range d.Arrows {
			if a.to == queue[0] && a.from.Status == saga.Compensating && distance[a.from] == 0 {
				distance[a.from] = distance[a.to] + 1
				queue = append(queue, a.from)
			}
		}
	}
	return distance
}

// place sizes the boxes for their text and their arrows, and gives all their coordinates.
func (d *Diagram) place(rows int) {
	width, gap := 128, 64
	heights := make([]int, rows)
	for _, b := range d.Boxes {
		width = max(width, 48+nameChar*utf8.RuneCountInString(b.Title))
		for _, line := range b.Lines {
			width = max(width, 28+smallChar*utf8.RuneCountInString(line.Text))
		}
		heights[b.row] = max(heights[b.row], b.textHeight(), (lineHeight+2)*(len(b.in)+len(b.out)+1))
	}
	for _, a := range d.Arrows {
		a.Label = cut(a.Full)
		if a.crosses() {
			gap = max(gap, bendWidth+16+a.labelWidth())
		}
	}
	tops := make([]int, rows+1)
	tops[0] = margin
	for row, height := range heights {
		tops[row+1] = tops[row] + height + rowGap
	}

	left := margin + d.assignTracks(false, width)
	right := left
	for _, b := range d.Boxes {
		b.X, b.Y, b.Width, b.Height = left, tops[b.row], width, heights[b.row]
		if b.Back() {
			b.X += width + gap
		}
		right = max(right, b.X+width)
	}
	d.Width, d.Height = right+d.assignTracks(true, width)+margin, tops[rows]-rowGap+margin
	for _, a := range d.Arrows {
		a.route()
	}
}

func cut(text string) string {
	if runes := []rune(text); len(runes) > longest {
		return string(runes[:longest-1]) + "…"
	}
	return text
}
